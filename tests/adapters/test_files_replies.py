"""`unanswered_after` on a Maildir."""

import mailbox
import os
from email.utils import format_datetime
from itertools import count

import pytest

_names = count()


def deliver(rig, folder, text, headers="References: <ask@acme.example>\n"):
    (rig.folder / folder).parent.mkdir(parents=True, exist_ok=True)
    mailbox.Maildir(rig.folder / folder)
    path = rig.folder / folder / "cur" / f"{next(_names)}:2,S"
    path.write_text(f"From: a@acme.example\nDate: {format_datetime(rig.clock.utc())}\n{headers}\n{text}\n")
    os.utime(path, (rig.clock.now(), rig.clock.now()))
    return path


async def ask(rig, inbox, **keys):
    deliver(rig, inbox, "Old.", "")
    table = {"kind": "files", "path": inbox, "every": "20m", "unanswered_after": "2h"} | keys
    await rig.start(sources={"mail": table})
    deliver(rig, inbox, "Can we sign?", "Message-ID: <ask@acme.example>\n")
    await rig.run("30m")


async def outcome(rig):
    """How often it was raised, and why the source fails if it does."""
    await rig.run("3h")
    failures = {entry["why"] for entry in rig.logged("source_failing")}
    return sum("No reply from you" in sent.text for sent in rig.sent), "".join(failures)


@pytest.mark.parametrize(
    ("inbox", "sent", "keys"),
    [
        ("Maildir", "Maildir/.Sent", {}),
        ("Maildir", "Maildir/.INBOX.Sent Items", {"path": "Maildir/cur", "glob": "*.eml"}),
        ("Mail/INBOX", "Mail/Sent", {}),
        ("Mail/INBOX", "Mail/[Gmail]/Sent Mail", {"path": "Mail"}),
        ("Maildir", "Maildir/.Gesendet", {"sent": "Maildir/.Gesendet"}),
    ],
)
async def test_a_reply_in_the_sent_folder_settles_it_and_is_no_item(rig, inbox, sent, keys):
    await ask(rig, inbox, **keys)
    deliver(rig, sent, "Yes.")
    assert await outcome(rig) == (0, "")
    assert len(rig.json("items")) == 1


async def test_what_is_not_the_owners_reply_settles_nothing(rig):
    deliver(rig, "Mail/Sent", "Before the question.")
    rig.skip("10m")
    await ask(rig, "Mail/INBOX")
    deliver(rig, "Mail/Sent", "It mentions ask@acme.example.", "References: <other@acme.example>\n")
    deliver(rig, "Mail/Sent", "I am away.", "In-Reply-To: <ask@acme.example>\nAuto-Submitted: auto-replied\n")
    deliver(rig, "Mail/Sent", "Away too.", "In-Reply-To: <ask@acme.example>\nX-Autoreply: yes\n")
    deliver(rig, "Mail/Drafts", "Not sent.")
    deliver(rig, "Mail/INBOX", "A colleague.")
    assert await outcome(rig) == (1, "")


@pytest.mark.parametrize(("keys", "message"), [({}, "no Sent folder"), ({"sent": "Sent"}, "correct `sent`")])
async def test_where_no_sent_mail_can_be_seen_nothing_is_claimed(rig, keys, message):
    await ask(rig, "Maildir", **keys)
    raised, why = await outcome(rig)
    assert (raised, message in why) == (0, True)
    mailbox.Maildir(rig.folder / "Sent")
    assert (await outcome(rig))[0] == 1


async def test_sent_mail_that_cannot_be_read_may_be_the_reply(rig):
    await ask(rig, "Maildir")
    reply = deliver(rig, "Maildir/.Sent", "Yes.")
    reply.symlink_to(reply.rename(rig.folder / "elsewhere"))
    os.utime(reply, (rig.clock.now(), rig.clock.now()), follow_symlinks=False)
    raised, why = await outcome(rig)
    assert (raised, "cannot read" in why) == (0, True)


@pytest.mark.parametrize(("folder", "share"), [("Maildir/.Sent", 1), ("Elsewhere", None)])
async def test_report_dates_a_reply_or_says_that_it_cannot_tell(rig, folder, share):
    deliver(rig, "Maildir", "Old.", ""), deliver(rig, folder, "Old.", "")
    await ask(rig, "Maildir", unanswered_after="9d")
    await rig.run("50m")
    deliver(rig, folder, "Yes.")
    await rig.run("3h")
    acted = rig.json("report")["acted"]
    assert [acted["share"], round((acted["mean_seconds"] or 0) / 3600)] == [share, share or 0]
    assert not rig.logged("source_failing")
