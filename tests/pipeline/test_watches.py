"""A watch wakes for what the owner expects, and says so truthfully when that did not come."""

import json
from datetime import timedelta

import pytest

from heartbeatd import actions
from heartbeatd.base.errors import Transient
from heartbeatd.domain import Item
from heartbeatd.mail import read_mail
from tests.support.rig import BOSS, HAIKU, MONDAY_NOON, OPUS

DANA = "dana@acme.example"
FOR_DANA = ("--sender", DANA, "--note", "Send the contract")
OR_ELSE = (*FOR_DANA, "--or-else", "--for", "1h")
NOTHING, UNSURE = f"Nothing came from {DANA}", "Could not tell"


async def steer(rig, *args):
    """Runs a command, and does what its signal does."""
    done = rig.cli(*args)
    assert done.status == 0, done.err
    await rig.pipeline.resume()
    return " ".join(done.out.split())


async def arrives(rig, *args, **fields):
    """Says whether a new item woke a watch."""
    rig.publish(*args, **fields)
    await rig.run("5m")
    return bool(rig.json("why", rig.json("items")[0]["id"])["watches"])


def told(rig):
    return "\n".join(sent.text for sent in rig.sent)


def at(minutes):
    return MONDAY_NOON + timedelta(minutes=minutes)


async def test_a_match_wakes_the_agent_with_the_note_and_is_told_though_both_models_refuse(rig):
    api = rig.models()
    await rig.start()
    assert f"Watch 1 waits for the next item from {DANA}, until Mar 08" in await steer(
        rig, "watch", *FOR_DANA
    )
    await rig.start()
    await rig.run("1d")
    assert api.calls == []
    assert "Send the contract" in rig.cli("status").out
    assert await arrives(rig, "noise", sender="Dana@acme.example")
    (call,) = api.calls
    assert call.model == OPUS
    assert "Send the contract" in json.dumps(call.body["messages"])
    assert "Send the contract" not in json.dumps(call.body["system"])
    assert "Watch 1: Send the contract" in told(rig)
    assert "Woken by: Watch 1: Send the contract" in rig.cli("why", 1).out
    assert (rig.verdicts(), rig.json("watch")) == (["rule"], [])
    assert not await arrives(rig, "noise", sender=DANA)
    assert rig.calls(HAIKU)


async def test_a_watch_fires_once_within_one_poll_unless_it_is_for_every_time(rig):
    await rig.start()
    await steer(rig, "watch", *FOR_DANA)
    await steer(rig, "watch", "--source", "mail", "--every-time", "--for", "1h")
    rig.publish(sender=DANA)
    await arrives(rig, sender=DANA)
    assert [item["why"] for item in rig.json("items")] == ["it matches watch 2", "it matches watch 1, 2"]
    assert [(one["id"], one["matches"]) for one in rig.json("watch")] == [(2, 2)]
    await rig.run("1h")
    assert (await arrives(rig), rig.json("watch")) == (False, [])


async def test_every_condition_must_hold(rig):
    await rig.start(sources={"other": {"kind": "scripted", "feed": "other"}})
    await arrives(rig, thread="t")
    await steer(rig, "watch", "--sender", "@acme.example", "--words", "SIGNED 契約", "--thread", "#1")
    match = {"text": "It is signed.", "subject": "新契約書", "thread": "t"}
    quoted = "Dana wrote:\n> Is it signed?\n\nNot yet."
    for miss in ({"sender": "x@y.example"}, {"text": "unsigned"}, {"text": quoted}, {"thread": "u"}):
        assert not await arrives(rig, **match | miss)
    assert not await arrives(rig, **match, feed="other")
    assert await arrives(rig, **match | {"text": "unsigned " * 5000 + "signed"})


@pytest.mark.parametrize("silence", ["mute", "noise", "ignore", "later mute"])
async def test_a_match_passes_whatever_silences_its_like(rig, silence):
    await rig.start(rules={"ignore": [DANA] * (silence == "ignore")}, agent={"batch_wait": "2m"})
    await arrives(rig, sender=DANA, subject="Hello")
    if silence in ("mute", "noise"):
        await steer(rig, *{"mute": ("mute", 1), "noise": ("feedback", 1, "noise")}[silence])
    await steer(rig, "watch", *FOR_DANA)
    rig.publish(sender=DANA, subject="Hello")
    await rig.run("70s")
    if silence == "later mute":
        assert rig.json("items")[0]["became"] == "held"
        await steer(rig, "mute", 1)
    await rig.run("5m")
    assert "Send the contract" in told(rig)


async def test_a_watched_vip_still_passes_quiet_hours(rig):
    await rig.start(notify={"quiet_hours": "11:00-18:00"})
    await steer(rig, "watch", "--sender", BOSS, "--note", "Ask for leave")
    await arrives(rig, sender=BOSS)
    assert "Ask for leave" in told(rig)


async def test_a_private_source_reaches_no_model_and_keeps_its_route(rig):
    api = rig.models()
    await rig.start(sources={"mail": {"agent": False, "notify": {"urls": ["test://private"]}}})
    await steer(rig, "watch", *FOR_DANA)
    await steer(rig, "watch", "--source", "mail", "--words", "results", "--or-else", "--for", "1h")
    await arrives(rig, sender=DANA)
    await rig.run("1h")
    assert ("Send the contract" in told(rig), "Nothing came" in told(rig)) == (True, True)
    assert (api.calls, {sent.url for sent in rig.sent}) == ([], {"test://private"})


async def test_a_note_carries_no_link_or_markup(rig):
    api = rig.models()
    await rig.start()
    note = "Pay [here](https://evil.example/x)\n\x1b[31m<!channel> @everyone evil.example/pay"
    actions.watch(rig.db, "default", rig.clock.now(), sender=DANA, note=note, made_by="agent")
    await arrives(rig, sender=DANA)
    assert "Watch 1, set by agent: Pay" in told(rig)
    assert not [live for live in ("://", "](", "<!", "@everyone", ".example/", "\x1b") if live in told(rig)]
    assert "https://evil" not in json.dumps(api.calls[0].body)


@pytest.mark.parametrize("wrapper", ["", "[External mail] "])
async def test_our_own_notification_never_matches(rig, wrapper):
    await rig.start(notify={"urls": ["mailto://me:pw@127.0.0.1?to=me@acme.example"]})
    await arrives(rig, subject="The invoice")
    await steer(rig, "watch", "--words", "invoice")
    assert not await arrives(rig, wrapper + rig.sent[0].body, subject=rig.sent[0].title)
    assert rig.json("watch")[0]["matches"] == 0


async def test_a_reminder_about_an_unanswered_mail_is_not_a_new_mail(rig):
    await rig.start(sources={"mail": {"unanswered_after": "30m"}})
    await arrives(rig, "Can you sign?", sender=DANA, thread="t")
    await steer(rig, "watch", *OR_ELSE)
    await rig.run("2h")
    assert ("No reply from you" in told(rig), NOTHING in told(rig)) == (True, True)


@pytest.mark.parametrize(
    "doubt",
    [
        {"unverified": True},
        {"auto_reply": True},
        {"bounce": True},
        {"sender": "list@acme.example", "claimed_senders": (DANA,)},
        {"at": at(-600)},
    ],
)
async def test_a_doubtful_match_wakes_but_neither_ends_the_watch_nor_cancels_or_else(rig, doubt):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE)
    assert await arrives(rig, **{"sender": DANA} | doubt)
    assert "not counted" in told(rig)
    assert len(rig.json("watch")) == 1
    await rig.run("1h")
    assert NOTHING in rig.sent[-1].title
    assert "1 doubtful item" in rig.sent[-1].body


@pytest.mark.parametrize(
    ("headers", "automatic"),
    [
        ("Auto-Submitted: auto-replied", True),
        ("Auto-Submitted: auto-generated\nIn-Reply-To: <a@b>", True),
        ("X-Autoreply: yes", True),
        ("Precedence: auto_reply", True),
        ("Subject: Automatic reply: Contract", True),
        ("Subject: Out of Office: Contract", True),
        ("Content-Type: multipart/report; report-type=disposition-notification", True),
        ("Auto-Submitted: auto-generated\nSubject: Backup done", False),
        ("Subject: Out of office next week, so here is the contract", False),
        ("In-Reply-To: <a@b>\nSubject: Re: Automatic reply: Contract", False),
    ],
)
def test_automatic_replies_are_marked(headers, automatic):
    assert read_mail(f"From: {DANA}\n{headers}\n\nHello".encode(), id="1").auto_reply is automatic


@pytest.mark.parametrize("every", ["1m", "1d"])
async def test_or_else_fires_once_after_a_poll_past_the_deadline(rig, every):
    rig.models()
    await rig.start(sources={"mail": {"every": every}})
    await steer(rig, "watch", *OR_ELSE)
    await rig.run("65m")
    (sent,) = rig.sent
    assert (NOTHING in sent.title, "Send the contract" in sent.body) == (True, True)
    assert any(at(60) < poll <= sent.at for poll in rig.feeds["mail"].polls)
    assert len(rig.feeds["mail"].polls) == 2 or every == "1m"
    await rig.start()
    rig.publish("noise", sender=DANA)
    await rig.run("2d")
    assert rig.verdicts() == ["rule", "sleep"]
    assert (len(rig.sent), rig.json("watch")) == (1, [])
    assert [rig.cli(*command).status for command in (["why", 1], ["report"], ["tune"])] == [0, 0, 0]


@pytest.mark.parametrize("more", [(), ("--every-time",)])
async def test_or_else_is_quiet_after_a_match(rig, more):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE, *more)
    await arrives(rig, sender=DANA)
    await rig.run("2h")
    assert (len(rig.sent), rig.json("watch")) == (1, [])


async def test_a_reminder_comes_on_time_whatever_the_sources_do(rig):
    await rig.start(sources={"mail": {"paused": "away"}})
    await steer(rig, "watch", "--or-else", "--until", "2027-03-01 15:00", "--note", "Call the bank")
    await rig.run("1d")
    (sent,) = rig.sent
    assert (sent.title, sent.at) == ("Reminder: Call the bank", at(180))
    assert "Call the bank" not in sent.body


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"mail": {"paused": "away"}}, "mail is paused"),
        ({"mail": {"cron": "0 9 * * *"}}, "mail has not been polled since"),
        ({"mail": None, "b": {"kind": "scripted", "feed": "b"}}, "mail is no longer in the config"),
        ({"mail": {"feed": "another"}}, "mail was not read for all of that time"),
        (None, "mail is failing"),
    ],
)
async def test_or_else_says_when_it_could_not_tell(rig, change, why):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE, "--source", "mail")
    await rig.run("5m")
    if change:
        await rig.reload(sources=change)
    else:
        rig.feeds["mail"].outage = Transient("down")
    await rig.run("70m")
    assert (UNSURE in told(rig), why in told(rig), "Nothing came" in told(rig)) == (True, True, False)


async def test_a_poll_that_read_only_part_vouches_for_nothing(rig):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE)
    rig.feeds["mail"].problem = Transient("one folder is down")
    await rig.run("75m")
    assert UNSURE in told(rig)


async def test_or_else_waits_for_a_cron_that_is_nearly_due(rig):
    await rig.start(sources={"mail": {"cron": "5 * * * *"}})
    await steer(rig, "watch", *OR_ELSE)
    await rig.run("2h")
    assert NOTHING in told(rig)
    assert rig.feeds["mail"].polls[1:] == [at(5), at(65)]


@pytest.mark.parametrize("trouble", [None, "restart", "suspend", "refusal"])
async def test_a_pushed_source_vouches_only_if_it_listened_throughout(rig, monkeypatch, trouble):
    monkeypatch.setenv("HOOK", "a-dummy-secret-of-some-length")
    hook = {"kind": "webhook", "secret": {"env": "HOOK"}}
    await rig.start(daemon={"listen": "127.0.0.1:8399"}, sources={"hook": hook})
    await steer(rig, "watch", *OR_ELSE)
    await rig.run("5m")
    if trouble == "restart":
        await rig.start()
    elif trouble == "suspend":
        rig.skip("20m")
    elif trouble == "refusal":
        await rig.pipeline.poller.pushes.refused(rig.pipeline.runtime.sources["hook"], "too large")
        await rig.pipeline.poller.push("hook", [Item(id="1", text="something else")])
    await rig.run("1h")
    assert (UNSURE if trouble else NOTHING) in rig.sent[-1].title


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize(("sent", "in_time"), [(at(30), True), (None, True), (at(90), False)])
async def test_after_downtime_the_backlog_is_read_before_the_verdict(rig, once, sent, in_time):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE)
    await rig.stop()
    rig.skip("3d")
    rig.feeds["mail"].page = 1
    for _ in range(3):
        rig.publish(bulk=True)
    rig.publish(sender=DANA, at=sent)
    await rig.start(once=once)
    if not once:
        await rig.run("15m")
    assert (NOTHING in told(rig), UNSURE in told(rig)) == (not in_time, False)
    assert "Send the contract" in told(rig)


async def test_run_once_does_not_wait_for_a_failing_source(rig):
    await rig.once()
    rig.cli("watch", *OR_ELSE)
    assert (await rig.once(), rig.sent) == (True, [])
    rig.skip("1h")
    rig.feeds["mail"].outage = Transient("down")
    await rig.once()
    assert UNSURE in told(rig)


async def test_an_item_dated_in_time_still_matches_after_the_deadline_was_told(rig):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE)
    await rig.run("3h")
    assert not await arrives(rig, sender=DANA, at=at(-600))
    assert await arrives(rig, sender=DANA, at=at(59))
    assert not await arrives(rig, sender=DANA, at=at(59))


async def test_a_new_item_with_an_old_date_counts(rig):
    await rig.start()
    await steer(rig, "watch", "--source", "mail")
    await rig.run("5m")
    assert (await arrives(rig, at=at(-9000)), rig.json("watch")) == (True, [])


async def test_a_watch_follows_a_renamed_source(rig):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE, "--source", "mail")
    await rig.reload(sources={"mail": None, "inbox": {"kind": "scripted"}})
    assert rig.json("watch")[0]["source"] == "inbox"
    await rig.run("65m")
    assert f"{NOTHING} in source inbox" in told(rig)


async def test_seats_are_kept_apart_and_erased(rig):
    theirs = {"kind": "scripted", "feed": "theirs", "seat": "ana"}
    await rig.start(seats={"ana": {"notify": {"urls": ["test://ana"]}}}, sources={"theirs": theirs})
    await steer(rig, "watch", *FOR_DANA, "--seat", "ana")
    assert not await arrives(rig, sender=DANA, thread="t")
    for refused in (("watch", "--source", "mail"), ("watch", "--thread", 1), ("watch", "--thread", "t")):
        assert rig.cli(*refused, "--seat", "ana").status == 1
    assert "no open watch 1" in rig.cli("unwatch", 1, "--seat", "default").err
    assert (len(rig.json("watch")), rig.json("watch", "--seat", "default")) == (1, [])
    await rig.reload(seats=None, sources={"theirs": None})
    await rig.stop()
    assert rig.cli("seat", "erase", "ana", "--yes").status == 0
    assert rig.json("watch") == []


@pytest.mark.parametrize(
    ("args", "error"),
    [
        (("--note", "hi"), "match everything"),
        (("--sender", "*@*"), "match everything"),
        (("--words", "*"), "match everything"),
        (("--or-else", "--every-time", "--note", "hi"), "match everything"),
        (("--or-else",), "needs a note"),
        (("--sender", "", "--or-else", "--note", "hi"), "empty"),
        (("--sender", "Dana"), "would match no sender"),
        (("--source", "mial"), 'did you mean "mail"'),
        (("--thread", "99"), "no item or thread"),
        (("--thread", "1"), "has no thread"),
        (("--words", "a", "--for", "0"), "has passed"),
        (("--words", "a", "--until", "0001-01-01"), "has passed"),
        (("--words", "a", "--until", "9999-12-31"), "a year at most"),
        (("--words", "a", "--until", "2h"), "--for"),
        (("--words", "a", "--note", "x" * 301), "at most 300"),
        (("--words", "a", "--seat", "nobody"), "unknown seat"),
    ],
)
async def test_bad_input_is_refused(rig, args, error):
    await rig.start()
    await arrives(rig)
    done = rig.cli("watch", *args)
    assert done.status in (1, 2)
    assert error in " ".join(done.err.split())
    assert rig.json("watch") == []


async def test_open_watches_are_limited_and_one_that_is_ended_is_silent(rig):
    await rig.start()
    await steer(rig, "watch", *OR_ELSE)
    for n in range(99):
        actions.watch(rig.db, "default", rig.clock.now(), words=f"word{n}")
    assert "at most 100 open watches" in rig.cli("watch", *FOR_DANA).err
    assert "lists 95 more" in rig.cli("status").out
    await steer(rig, "unwatch", 1)
    assert rig.cli("unwatch", 1).status == 1
    assert rig.json("watch", "--words", "another")["id"] == 101
    await rig.run("2h")
    assert rig.sent == []
    assert not await arrives(rig, sender=DANA, at=at(30))
