"""`unanswered_after` on an IMAP account."""

import pytest

from tests.fakes.imap import OWNER, FakeImap

REPLY = {
    "From": OWNER,
    "To": "colleague@acme.example",
    "References": "<root@acme.example> <ask@acme.example>",
}


@pytest.fixture
def server(rig):
    return rig.serve(FakeImap(rig.clock.utc))


async def ask(rig, server, *folders, **keys):
    for folder in folders:
        server.owner.create_folder(folder)
    table = server.table | {"every": "20m", "unanswered_after": "2h"} | keys
    await rig.start(sources={"mail": table})
    server.deliver("Can we sign?", Message_ID="<ask@acme.example>", References="<root@acme.example>")
    await rig.run("30m")


async def outcome(rig):
    """How often it was raised, and why the source fails if it does."""
    await rig.run("3h")
    failures = {entry["why"] for entry in rig.logged("source_failing")}
    return sum("No reply from you" in sent.text for sent in rig.sent), "".join(failures)


@pytest.mark.parametrize("folder", ["Sent Items", "INBOX.Sent", "INBOX"])
async def test_a_reply_in_a_sent_folder_or_beside_the_question_settles_it(rig, server, folder):
    await ask(rig, server, "INBOX.Sent", "Sent Items")
    server.deliver("Yes.", folder, **REPLY)
    assert await outcome(rig) == (0, "")


@pytest.mark.parametrize("keys", [{}, {"sent": "Gesendet"}])
async def test_a_sent_folder_is_known_by_its_flag_or_by_the_key(rig, server, keys):
    if not keys:
        server.rewrite = lambda data: data.replace(b') "/" Gesendet', b' \\Sent) "/" Gesendet')
    await ask(rig, server, "Gesendet", **keys)
    server.deliver("Yes.", "Gesendet", **REPLY)
    assert await outcome(rig) == (0, "")


async def test_what_is_not_the_owners_reply_settles_nothing(rig, server):
    server.owner.create_folder("Sent")
    server.deliver("Before the question.", "Sent", **REPLY)
    rig.skip("10m")
    await ask(rig, server)
    server.deliver("Another matter.", "Sent", **REPLY | {"References": "<other@acme.example>"})
    server.deliver("I am away.", "Sent", **REPLY, Auto_Submitted="auto-replied")
    server.deliver("A draft.", "Sent", **REPLY, flags=[r"\Draft"])
    server.deliver("A colleague.", **REPLY | {"From": f'"{OWNER}" <other@acme.example>'})
    server.deliver("Forged.", **REPLY, Authentication_Results="mx.acme.example; dmarc=fail")
    assert await outcome(rig) == (1, "")


async def test_where_no_sent_mail_can_be_seen_nothing_is_claimed(rig, server):
    server.deliver("A note to myself.", From=OWNER)
    await ask(rig, server)
    raised, why = await outcome(rig)
    assert (raised, "no sent mail can be seen" in why) == (0, True)
    server.deliver("Kept in the inbox.", From=OWNER, To="other@acme.example")
    assert (await outcome(rig))[0] == 1


async def test_questions_that_fall_due_together_share_a_connection(rig, server):
    await ask(rig, server, "Sent")
    for _ in range(9):
        server.deliver("And this?")
    await rig.stop()
    rig.skip("3h")
    server.commands.clear()
    assert await rig.once()
    assert server.commands.count("CONNECT") == 2
    assert sum(item["subject"].startswith("No reply") for item in rig.json("items")) == 10


@pytest.mark.parametrize(("folder", "share"), [("Sent Items", 1), ("Drafts", None)])
async def test_report_dates_a_reply_or_says_that_it_cannot_tell(rig, server, folder, share):
    await ask(rig, server, folder, unanswered_after="9d")
    await rig.run("50m")
    server.deliver("Yes.", folder, **REPLY)
    await rig.run("3h")
    acted = rig.json("report")["acted"]
    assert [acted["share"], round((acted["mean_seconds"] or 0) / 3600)] == [share, share or 0]
    assert not rig.logged("source_failing")


@pytest.mark.parametrize(
    ("folder", "headers", "told"),
    [("Sent", {}, False), ("INBOX", {}, True), ("Sent", {"X_Autoreply": "yes"}, True)],
    ids=["a reply", "from the owner's address, maybe forged", "an automatic reply"],
)
async def test_only_sent_mail_that_the_owner_wrote_holds_an_item_back(rig, server, folder, headers, told):
    rig.write_config(notify={"digest": "18:00", "quiet_hours": "11:00-15:00"})
    await ask(rig, server, "Sent", unanswered_after="9d")
    server.deliver("Yes.", folder, **REPLY, **headers)
    await rig.run("3h")
    assert any("Can we sign?" in sent.text for sent in rig.sent) == told
