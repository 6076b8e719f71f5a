"""What settles a question in Slack, for `unanswered_after`."""

from contextlib import suppress

import pytest

from heartbeatd.adapter import NeedsOperator, RetryAt, Transient
from tests.fakes.server import Response
from tests.fakes.slack import OWNER, PEER
from tests.worlds.slack import World

QUESTION = f"<@{OWNER}> can we sign?"
PLACES = ("dm", "dm thread", "channel", "channel thread")


@pytest.fixture
async def question(world, slack, source):
    slack.post(world.dm, QUESTION)
    (item,) = await source.poll()
    return item


RESPONSES = {
    "nothing": (lambda s, c, ts, thread: None, ()),
    "a reply in the thread": (lambda s, c, ts, thread: s.post(c, "yes", OWNER, thread), PLACES),
    "a reaction": (lambda s, c, ts, thread: s.react(c, ts), PLACES),
    "a later message": (lambda s, c, ts, thread: s.post(c, "yes", OWNER), ("dm", "dm thread", "channel")),
    "a reaction to a later message": (lambda s, c, ts, thread: s.react(c, s.post(c, "so?")), PLACES[:2]),
    "a reply in a later thread": (
        lambda s, c, ts, thread: s.post(c, "yes", OWNER, s.post(c, "so?"), subtype="thread_broadcast"),
        PLACES[:2],
    ),
    "a quiet reply in a later thread": (
        lambda s, c, ts, thread: s.post(c, "yes", OWNER, s.post(c, "so?")),
        PLACES[:2],
    ),
    "another's reaction": (lambda s, c, ts, thread: s.react(c, ts, PEER), ()),
    "a join": (lambda s, c, ts, thread: s.post(c, "joined", OWNER, subtype="channel_join"), ()),
    "deleted": (lambda s, c, ts, thread: s.channels[c].messages.clear(), PLACES),
    "the conversation left": (lambda s, c, ts, thread: s.channels.pop(c), PLACES),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("respond", "settles"), RESPONSES.values(), ids=RESPONSES)
async def test_what_counts_as_an_answer(world, slack, source, place, respond, settles):
    channel = world.dm if "dm" in place else world.ops
    earlier = slack.post(channel, "Here is my offer", OWNER)
    parent = earlier if "thread" in place else None
    ts = slack.post(channel, QUESTION, thread=parent)
    (item,) = await source.poll()
    for _ in range(4):  # so that the answer is on a later page
        slack.post(channel, "chatter", PEER)
        slack.post(channel, "chatter", PEER, parent or ts)
    respond(slack, channel, ts, parent or ts)
    assert await source._adapter.answered(item) is (place in settles)


@pytest.mark.parametrize(
    ("reply", "failure"),
    [
        (Response("oops", 503), Transient),
        (Response({"ok": True}), Transient),
        (Response({"ok": False, "error": "token_revoked"}), NeedsOperator),
    ],
)
async def test_a_failure_is_no_verdict(slack, source, question, reply, failure):
    slack.outage = reply
    with pytest.raises(failure):
        await source._adapter.answered(question)


async def test_a_conversation_that_slack_will_not_show_is_raised(world, slack, source, question):
    slack.channels[world.dm].error = "access_denied"
    assert await source._adapter.answered(question) is False


async def test_a_429_holds_the_method_for_checks_and_polls_alike(slack, source, question):
    slack.requests.clear()
    slack.scripted["conversations.history"] = [Response("", 429, {"Retry-After": "600"})]
    for _ in range(2):
        with pytest.raises(RetryAt) as raised:
            await source._adapter.answered(question)
        assert (raised.value.at - slack.clock()).total_seconds() == 600
    await source.poll()
    assert len(slack.calls("conversations.history")) == 1


async def test_polls_that_could_use_every_call_leave_some_for_checks(slack, source, question):
    slack.enforce_limits, slack.page_size = True, 500
    for _ in range(120):
        slack.dm(PEER)
    verdicts = []
    for _ in range(4):
        await source.restart()
        await source.poll(after=120)
        with suppress(RetryAt):
            verdicts.append(await source._adapter.answered(question))
    assert (verdicts, slack.limited) == ([False] * 3, 0)


async def test_only_the_question_left_without_a_response_is_raised_and_once(rig):
    world = rig.serve(World(rig.folder, rig.clock.utc))
    slack = world.server
    await rig.start(sources={"mail": None, "slack": world.table | {"unanswered_after": "4h", "every": "10m"}})
    slack.post(world.dm, "Can we sign?")
    slack.post(world.dm, "Hello?")
    seen = slack.post(world.ops, QUESTION)
    await rig.run("1h")
    slack.react(world.ops, seen)
    await rig.start()
    await rig.run("9h")
    (raised,) = [sent for sent in rig.sent if "No reply" in sent.text]
    assert raised.title.endswith(": DM")
    assert not rig.logged("source_failing")
