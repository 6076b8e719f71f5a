"""Promise 4: triage in doubt wakes the agent, and an agent that fails is bypassed."""

import json
from itertools import pairwise

import pytest

from tests.fakes.agents import FakeReceiver
from tests.fakes.messages import NO_CREDIT, OVERLOADED, Says, rate_limited
from tests.fakes.server import CUT_OFF, HANG, LOGIN_PAGE, RESET
from tests.support.rig import BOSS, HAIKU, OPUS, judge


def asleep(id, **changes):
    return {"id": id, "wake": False, "confidence": 0.99, "hard": False, "why": "noise"} | changes


def answering(model, reply):
    """`reply` is given the first item's id. The other model judges as usual."""
    return lambda request, body: (
        reply(request["items"][0]["id"]) if body["model"] == model else judge(request, body)
    )


DOUBTS = {
    "timeout": lambda id: HANG,
    "error": lambda id: OVERLOADED,
    "reset": lambda id: RESET,
    "html": lambda id: LOGIN_PAGE,
    "broken envelope": lambda id: CUT_OFF,
    "cut-off json": lambda id: json.dumps({"verdicts": [asleep(id)]})[:-4],
    "out of tokens": lambda id: Says({"verdicts": [asleep(id)]}, stop_reason="max_tokens"),
    "refusal": lambda id: Says({"verdicts": [asleep(id)]}, stop_reason="refusal"),
    "prose": lambda id: "Nothing to see here.",
    "no verdicts": lambda id: {"verdicts": []},
    "another id": lambda id: {"verdicts": [asleep("999")]},
    "id twice": lambda id: {"verdicts": [asleep(id, wake=True), asleep(id)]},
    "wake is text": lambda id: {"verdicts": [asleep(id, wake="no")]},
    "wake is a number": lambda id: {"verdicts": [asleep(id, wake=0)]},
    "low confidence": lambda id: {"verdicts": [asleep(id, confidence=0.69)]},
    "confidence out of range": lambda id: {"verdicts": [asleep(id, confidence=99)]},
    "confidence is not a number": lambda id: {"verdicts": [asleep(id, confidence=float("nan"))]},
    "long rate limit": lambda id: rate_limited(3600),
}


@pytest.mark.parametrize("doubt", DOUBTS)
async def test_triage_in_doubt_wakes_the_agent(rig, doubt):
    rig.models(answering(HAIKU, DOUBTS[doubt]))
    await rig.start(triage={"timeout": 0.05} if doubt == "timeout" else {})
    item = rig.publish()
    await rig.run("2m")
    assert rig.verdicts() == ["fail_open"]
    assert f"See to {item.subject}" in rig.sent[0].body


@pytest.mark.parametrize(
    "reply",
    [
        lambda id: {"verdicts": [asleep(id, confidence=0.7)]},
        lambda id: {"verdicts": [asleep(int(id), confidence=1, why="long " * 999)]},
        lambda id: f"Here:\n```json\n{json.dumps({'verdicts': [asleep(id)]})}\n```",
    ],
)
async def test_a_sure_verdict_sleeps(rig, reply):
    rig.models(answering(HAIKU, reply))
    await rig.start()
    rig.publish()
    await rig.run("1h")
    assert [rig.verdicts(), rig.calls(OPUS), rig.sent] == [["sleep"], [], []]


async def test_one_bad_verdict_wakes_only_its_item(rig):
    rig.models(answering(HAIKU, lambda id: {"verdicts": [asleep(id), asleep("2", wake="no")]}))
    await rig.start()
    rig.publish(), rig.publish()
    await rig.run("2m")
    assert rig.verdicts() == ["sleep", "fail_open"]


async def test_a_short_rate_limit_is_waited_out(rig):
    api = rig.models()
    await rig.start()
    api.faults.append(rate_limited(45))
    rig.publish("noise")
    await rig.run("3m")
    assert [rig.verdicts(), len(api.requests)] == [["sleep"], 2]


async def test_a_long_rate_limit_is_not_called_into(rig):
    api = rig.models()
    await rig.start(agent={"kind": "none"})
    api.faults.append(rate_limited(3600))
    for _ in range(3):
        rig.publish("noise")
        await rig.run("25m")
    assert len(api.requests) == 1
    rig.publish("noise")
    await rig.run("2m")
    assert rig.verdicts() == ["fail_open"] * 3 + ["sleep"]


@pytest.mark.parametrize(
    "reply",
    [
        lambda id: Says("", stop_reason="refusal"),
        lambda id: {"verdicts": []},
        lambda id: {"verdicts": [{"id": id, "needed": "no"}]},
        lambda id: "I looked, and all is well.",
    ],
    ids=["refusal", "omitted", "malformed", "prose"],
)
async def test_an_agent_without_an_answer_is_bypassed_at_once(rig, reply):
    rig.models(answering(OPUS, reply))
    await rig.start()
    item = rig.publish("the plain words", url="https://mail.example/1")
    await rig.run("90s")
    (sent,) = rig.sent
    assert item.subject in sent.title
    assert all(part in sent.body for part in ("since the agent", "the plain words", item.url))
    assert len(rig.calls(OPUS)) == 1


async def test_an_omitted_item_joins_the_wakes_one_notification(rig):
    rig.models(answering(OPUS, lambda id: {"verdicts": [{"id": id, "needed": True, "message": "Act."}]}))
    await rig.start()
    rig.publish(), rig.publish("left out")
    await rig.run("2m")
    (sent,) = rig.sent
    assert "Act." in sent.body
    assert "left out" in sent.body


async def test_an_agent_that_comes_back_in_time_is_not_bypassed(rig):
    api = rig.models()
    await rig.start(triage={"kind": "builtin"})
    api.outage = OVERLOADED
    item = rig.publish()
    await rig.run("14m")
    assert not rig.sent
    api.outage = None
    await rig.run("3m")
    assert [sent.body.splitlines()[0] for sent in rig.sent] == [f"See to {item.subject}"]


async def test_an_agent_that_stays_down_is_bypassed_in_one_message_per_period(rig):
    api = rig.models()
    await rig.start(triage={"kind": "builtin"})
    api.outage = OVERLOADED
    items = []
    for _ in range(40):
        items.append(rig.publish())
        await rig.run("2m")
    await rig.run("20m")
    assert [rig.times_told(item) for item in items] == [1] * 40
    times = [rig.feeds["mail"].polls[0], *(sent.at for sent in rig.sent)]
    assert {(later - earlier).total_seconds() // 60 for earlier, later in pairwise(times)} == {15, 16}
    assert "the agent is down" in rig.sent[0].body
    assert rig.sent[0].title.endswith(("(+7 more)", "(+8 more)"))  # by the jitter of the last poll


async def test_a_batch_that_the_agent_chokes_on_delays_no_other(rig):
    rig.models(lambda request, body: OVERLOADED if "poison" in str(request) else judge(request, body))
    await rig.start(triage={"kind": "builtin"})
    poison = rig.publish("poison")
    await rig.run("3m")
    other = rig.publish()
    await rig.run("2m")
    assert [rig.times_told(poison), rig.times_told(other)] == [0, 1]
    await rig.run("12m")
    assert rig.times_told(poison) == 1


async def test_an_empty_account_is_told_at_once_without_a_model(rig):
    api = rig.models()
    await rig.start()
    api.outage = NO_CREDIT
    item = rig.publish()
    await rig.run("2m")
    assert [sent.title for sent in rig.sent] == [
        f"heartbeatd: {part} is failing" for part in ("triage", "agent")
    ]
    assert "credit" in rig.sent[0].body
    await rig.run("15m")
    assert rig.times_told(item) == 1
    assert len(api.requests) < 9


async def test_the_agent_may_dismiss_all_but_a_vip(rig):
    rig.models()
    await rig.start()
    dull, vip = rig.publish("dull"), rig.publish("dull", sender=BOSS)
    await rig.run("2m")
    assert [rig.times_told(dull), rig.times_told(vip)] == [0, 1]


async def test_an_outside_agent_may_answer_in_prose_but_not_in_broken_json(rig):
    replies = ['{"verdicts": [{"id": "3", "nee', "Both can wait until Friday."]
    await rig.start(agent=rig.serve(FakeReceiver(lambda request: replies.pop())).config())
    rig.publish(url="https://mail.example/1"), rig.publish(url="https://mail.example/2")
    await rig.run("2m")
    rig.publish("the plain words")
    await rig.run("2m")
    prose, plain = (sent.body for sent in rig.sent)
    assert [prose.count(part) for part in ("until Friday", "example/1", "example/2")] == [1, 1, 1]
    assert "the plain words" in plain
    assert "verdicts" not in plain


async def test_an_agent_that_delivers_needs_no_notification(rig):
    await rig.start(agent={"kind": "command", "command": "cat > request.json", "delivers": True})
    item = rig.publish()
    await rig.run("1h")
    assert item.subject in (rig.folder / "request.json").read_text()
    assert not rig.sent


async def test_with_no_model_bulk_sleeps_and_the_rest_is_delivered_plain(rig):
    await rig.start()
    bulk, personal = rig.publish(bulk=True), rig.publish("the plain words")
    await rig.run("2m")
    assert [rig.times_told(bulk), rig.times_told(personal)] == [0, 1]
    assert "the plain words" in rig.sent[0].body
