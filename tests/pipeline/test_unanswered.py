"""`unanswered_after` raises a question that the owner has left without a reply."""

from datetime import timedelta

import pytest

from heartbeatd.adapter import Transient
from heartbeatd.config.files import ConfigError
from tests.support.rig import BOSS, HAIKU

QUESTION = {"text": "Can we sign on Friday?", "thread": "deal", "to_me": True}


def raised(rig):
    return [item for item in rig.json("items") if item["subject"].startswith("No reply")]


@pytest.fixture
async def watching(rig):
    await rig.start(daemon={"keep": "1d"}, sources={"mail": {"unanswered_after": "2d", "every": "20m"}})
    return rig


async def test_a_thread_is_raised_once_and_triage_judges_it(watching):
    rig = watching
    rig.models()
    await rig.reload()
    question = rig.publish(sender=BOSS, **QUESTION)
    await rig.run("1d")
    rig.publish(**QUESTION)
    await rig.start()
    await rig.run("23h")
    assert raised(rig) == []
    await rig.run("2h")
    assert [(item["subject"], item["verdict"]) for item in raised(rig)] == [
        (f"No reply from you for 2d: {question.subject}", "triage")
    ]
    assert rig.calls(HAIKU)[-1].request["items"][0]["text"] == QUESTION["text"]
    await rig.run("9d")
    assert sum("No reply" in sent.title for sent in rig.sent) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"text": "Thanks, all done. See https://docs.example/?page=2"},
        {"text": "> Can we sign?\nSigned."},
        {"to_me": False},
        {"bulk": True},
        {"sender": "a@spam.example"},
    ],
)
async def test_what_asked_the_owner_nothing_is_not_raised(watching, change):
    await watching.reload(rules={"ignore": "*@spam.example"})
    watching.publish(**QUESTION | change)
    await watching.run("50h")
    assert raised(watching) == []


async def test_a_reply_settles_only_the_questions_before_it(watching):
    rig = watching
    rig.publish(**QUESTION | {"at": rig.clock.utc() + timedelta(days=9)})
    await rig.run("1h")
    rig.feeds["mail"].replies["deal"] = rig.clock.utc()
    await rig.run("10h")
    later = rig.publish(**QUESTION)
    await rig.run("50h")
    assert [later.subject in item["subject"] for item in raised(rig)] == [True]


async def test_a_failed_check_blocks_no_other_and_in_the_end_doubt_wakes(watching):
    await watching.reload(daemon={"keep": "9d"})
    watching.publish(**QUESTION), watching.publish(**QUESTION | {"thread": "other"})
    watching.feeds["mail"].replies["deal"] = Transient("away")
    await watching.run("50h")
    assert [item["thread"] for item in raised(watching)] == ["other"]
    assert watching.logged("source_failing")
    await watching.run("1d")
    assert [item["thread"] for item in raised(watching)] == ["deal", "other"]


async def test_a_source_that_cannot_see_replies_refuses_the_key(rig):
    with pytest.raises(ConfigError, match="unanswered_after: a command source cannot tell"):
        await rig.start(sources={"job": {"kind": "command", "command": "true", "unanswered_after": "1d"}})
