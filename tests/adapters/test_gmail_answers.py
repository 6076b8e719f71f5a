"""What settles a question in Gmail, for `unanswered_after`."""

import pytest

from heartbeatd.adapter import Transient
from tests.fakes.gmail import FakeGmail, mail
from tests.fakes.google import OWNER, error
from tests.support.driver import TRIES, Clock, Driver
from tests.worlds import world

AWAY = mail("Back on Monday", sender=OWNER, headers=[("Auto-Submitted", "auto-replied")])


@pytest.fixture
def gmail():
    with FakeGmail(Clock()) as gmail:
        yield gmail


@pytest.fixture
async def source(gmail, tmp_path):
    source = Driver(gmail.source_table("gmail", tmp_path), folder=tmp_path, clock=gmail.clock)
    await source.poll()
    return source


@pytest.fixture
async def question(gmail, source):
    gmail.deliver("Here is my offer", labels=["SENT"], thread="deal")
    gmail.clock.advance(minutes=1)
    gmail.deliver("Can we sign?", thread="deal")
    (item,) = await source.poll()
    return item


CASES = {
    "a reply": (lambda g, id: g.deliver("Yes", labels=["SENT"], thread="deal"), True),
    "trashed": (lambda g, id: g.relabel(id, add=["TRASH"]), True),
    "marked as spam": (lambda g, id: g.relabel(id, add=["SPAM"]), True),
    "deleted": (lambda g, id: g.delete(id), True),
    "the thread deleted": (lambda g, id: g.messages.clear(), True),
    "only the earlier mail": (lambda g, id: None, False),
    "read and archived": (lambda g, id: g.relabel(id, remove=["INBOX", "UNREAD"]), False),
    "a draft": (lambda g, id: g.deliver("Yes", labels=["DRAFT"], thread="deal"), False),
    "out of office": (lambda g, id: g.deliver(AWAY, labels=["SENT"], thread="deal"), False),
    "a forged sender": (lambda g, id: g.deliver(mail("Yes", sender=OWNER), thread="deal"), False),
    "another thread": (lambda g, id: g.deliver("Yes", labels=["SENT"]), False),
}


@pytest.mark.parametrize(("happen", "answered"), CASES.values(), ids=CASES)
async def test_what_counts_as_an_answer(gmail, source, question, happen, answered):
    happen(gmail, question.id)
    assert await source._adapter.answered(question) is answered


async def test_a_note_to_oneself_waits_for_no_answer(gmail, source):
    gmail.deliver(mail("Book flights?", sender=OWNER), labels=["SENT", "INBOX"])
    (note,) = await source.poll()
    assert await source._adapter.answered(note)


async def test_an_outage_is_no_verdict_but_a_thread_that_cannot_be_read_is_raised(gmail, source, question):
    gmail.faults.extend([error(500, "backendError")] * TRIES + [error(400, "invalidArgument")])
    with pytest.raises(Transient):
        await source._adapter.answered(question)
    assert await source._adapter.answered(question) is False


async def test_only_the_thread_left_without_a_reply_is_raised_and_once(rig):
    seat = rig.serve(world("gmail", rig.folder, rig.clock.utc))
    await rig.start(sources={"mail": seat.table | {"unanswered_after": "2d", "every": "1h"}})
    seat.server.deliver(mail("Can we sign?", subject="Contract"))
    lunch = seat.server.deliver(mail("Are you free?", subject="Lunch"))
    await rig.run("1d")
    seat.server.deliver("Yes", labels=["SENT"], thread=lunch)
    await rig.start()
    await rig.run("3d")
    (raised,) = [sent.title for sent in rig.sent if "No reply" in sent.text]
    assert raised.endswith(": Contract")
