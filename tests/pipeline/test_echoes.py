"""Our own notifications start no loop, and what a person adds to one is heard."""

import textwrap
from dataclasses import replace
from datetime import timedelta

import pytest

from heartbeatd.mail import read_mail
from tests.support.rig import BOSS

FORTUNES = ["Think before you print", "Walk to work", "Drink water", "Lock your screen", "Be kind", "Rest"]
GATEWAYS = {
    "footer": lambda sent, n: (sent.title, f"{sent.body}\n--\nScanned by the mail gateway"),
    "tag and banner": lambda sent, n: (f"[EXTERNAL] {sent.title}", f"Beware of outside mail.\n{sent.body}"),
    "stamp": lambda sent, n: (f"[#{n}] {sent.title}", f"{sent.body}\nScan a{n}f at https://av.example/{n}"),
    "chat": lambda sent, n: ("#alerts", f"*{sent.title}*\n{sent.body}\nheartbeatd"),
    "forward": lambda sent, n: (f"FW: {sent.title}", f"Forwarded by a rule\n{sent.body}"),
}


async def loop_back(rig, gateway, *, rounds=8, wait="10m", **fields):
    """Return every new message to the watched source, and say how many messages there were."""
    first = returned = len(rig.sent)
    for _ in range(rounds):
        await rig.run(wait)
        for number, sent in enumerate(rig.sent[returned:], returned):
            subject, text = gateway(sent, number)
            rig.publish(text, subject=subject, **{"sender": BOSS} | fields)
        returned = len(rig.sent)
    return returned - first


async def told(rig, text="Can you sign today, yes or no?"):
    rig.publish(text, sender=BOSS, sender_name="Pat", subject="Re: Contract", url="https://mail.example/1")
    await rig.run("2m")
    return rig.sent[-1]


@pytest.mark.parametrize(
    "changed",
    [str, lambda body: body.replace(" ", "\n"), lambda body: body.replace("//mail.", "//safe.example/?u=")],
    ids=["whole", "wrapped", "links rewritten"],
)
async def test_a_bare_echo_is_dropped_before_the_rules(rig, changed):
    await rig.start()
    sent = await told(rig)
    await rig.start()
    rig.publish(changed(sent.body), subject=sent.title, sender=BOSS)
    await rig.run("1h")
    assert [rig.verdicts(), len(rig.sent)] == [["rule", "ignore"], 1]


@pytest.mark.parametrize("subject", ["{}", "Re: {}", "[EXTERNAL] {}"])
@pytest.mark.parametrize("new", ["Call me now.", "yes", "Contract", "👍", "https://mail.example/2", "5"])
async def test_any_new_text_is_heard(rig, subject, new):
    await rig.start()
    sent = await told(rig)
    rig.publish(f"{new}\n{textwrap.indent(sent.body, '> ')}", subject=subject.format(sent.title), sender=BOSS)
    await rig.run("2m")
    assert [rig.verdicts(), len(rig.sent)] == [["rule", "rule"], 2]


async def test_a_person_may_reply_to_every_notification_in_the_same_words(rig):
    await rig.start()
    rig.publish(sender=BOSS)
    assert await loop_back(rig, lambda sent, n: (f"Re: {sent.title}", f"Well?\n{sent.body}")) == 8


async def test_a_person_may_forward_many_notifications_with_the_same_note(rig):
    await rig.start()
    for _ in range(5):
        sent = await told(rig)
        rig.publish(f"Call me.\n{sent.body}", subject=f"Fwd: {sent.title}", sender=BOSS)
        await rig.run("20m")
    assert rig.verdicts() == ["rule"] * 10


@pytest.mark.parametrize("gateway", GATEWAYS.values(), ids=GATEWAYS)
async def test_a_gateways_wrapper_is_heard_once(rig, gateway):
    await rig.start()
    rig.publish(sender=BOSS)
    assert await loop_back(rig, gateway) == 2
    await rig.start()
    rig.publish("other news")
    assert await loop_back(rig, gateway) == 1
    subject, text = gateway(rig.sent[-1], 0)
    rig.publish(f"Call me.\n{text}", subject=subject, sender=BOSS)
    await rig.run("2m")
    assert "Call me." in rig.sent[-1].body


async def test_a_title_that_reads_as_a_reply_starts_no_loop(rig):
    await rig.start()
    rig.publish(sender=BOSS, sender_name="Re")
    assert await loop_back(rig, GATEWAYS["footer"], sender_name="Re") == 2


async def test_a_reply_that_adds_nothing_starts_no_loop(rig):
    await rig.start()
    rig.publish(sender=BOSS)
    assert await loop_back(rig, lambda sent, n: (f"Re: {sent.title}", sent.body)) == 1


async def test_a_wrapper_that_never_repeats_still_ends(rig):
    await rig.start()
    rig.publish(sender=BOSS)
    assert await loop_back(rig, lambda sent, n: (sent.title, f"{sent.body}\n{FORTUNES[n]}")) == 4


@pytest.mark.parametrize("bulk", [True, False])
async def test_a_digest_does_not_list_itself_for_ever(rig, bulk):
    rig.models()
    await rig.start(notify={"digest": "08:00"})
    rig.publish("noise")

    def gateway(sent, number):
        return f"[ext] {sent.title}", f"Relayed noise:\n{sent.body}"

    assert await loop_back(rig, gateway, rounds=4, wait="1d", sender="relay@acme.example", bulk=bulk) == 2


async def test_each_post_of_a_long_message_is_known(rig):
    await rig.start(notify={"urls": ["ntfy://127.0.0.1:1/topic?mode=private&email=me@acme.example"]})
    for number in range(200):
        rig.publish(sender=f"person-{number}@acme.example")
    await rig.run("1h")
    posts = list(rig.sent)
    assert any(post.title.endswith(("(2/2)", "(2/3)")) for post in posts)
    for post in posts:
        rig.publish(post.body, subject=post.title, sender=BOSS)
    await rig.run("1h")
    assert rig.sent == posts


BOUNCE = """From: MAILER-DAEMON@acme.example
Subject: Undelivered Mail Returned to Sender
Content-Type: multipart/report; report-type=delivery-status; boundary=b

--b

Your message {number} could not be delivered.
--b
Content-Type: message/delivery-status

Action: failed
--b
Content-Type: message/rfc822

Subject: {title}

{body}
--b--
"""
HEADERS_ONLY = BOUNCE.replace("message/rfc822", "text/rfc822-headers").replace("{body}", "")
RESPONDER = """From: desk@acme.example
Subject: Re: {title}
In-Reply-To: <{number}@acme.example>

Thank you. Your ticket is {number}.

"""


@pytest.mark.parametrize(
    ("mail", "delay", "messages"),
    [
        (BOUNCE, 120, 2),
        (HEADERS_ONLY, 120, 2),
        (RESPONDER + "{body}", 2, 2),
        (RESPONDER + "On 1 March 2027 at 12:00, <me@acme.example> wrote:\n{quote}", 2, 2),
        (RESPONDER + "{body}", 120, 11),
    ],
    ids=["bounce", "bounce of headers", "responder", "responder that quotes", "slow responder"],
)
async def test_mail_that_answers_every_notification_does_not_loop(rig, mail, delay, messages):
    await rig.start()
    rig.publish(sender=BOSS)
    for number in range(14):
        await rig.run("20m")
        for sent in rig.sent[number:]:
            quote = textwrap.indent(sent.body, "> ", bool)
            raw = mail.format(number=number, title=sent.title, body=sent.body, quote=quote)
            item = read_mail(raw.encode(), id=str(number))
            rig.feeds["mail"].items.append(replace(item, at=sent.at + timedelta(seconds=delay)))
    assert len(rig.sent) == messages


async def test_every_bounce_of_the_owners_own_mail_is_told(rig):
    await rig.start()
    for number in range(6):
        raw = HEADERS_ONLY.format(number=number, title="Lease")
        rig.feeds["mail"].items.append(read_mail(raw.encode(), id=str(number)))
        await rig.run("20m")
    assert len(rig.sent) == 6
