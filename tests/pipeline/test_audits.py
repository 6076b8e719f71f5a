"""Sampled sleeps are judged again, and wakes go to the cheapest model that will do."""

import pytest

from tests.fakes.agents import FakeReceiver
from tests.fakes.messages import OVERLOADED, Says
from tests.support.rig import BOSS, HAIKU, OPUS, judge

NEARLY_ALL = {"rate": 0.9999}
SONNET = "claude-sonnet-5-5"


def texts(call):
    return [item["text"] for item in call.request["items"]]


async def test_one_sleep_in_twenty_is_sampled_and_no_ignored_item(rig):
    rig.models()
    await rig.start(audit={"rate": None}, triage={"kind": "builtin"}, rules={"ignore": ["*@spam.example"]})
    for _ in range(2000):
        rig.publish("noise", bulk=True), rig.publish("spam", sender="a@spam.example")
    await rig.run("4d")
    assert rig.verdicts().count("audit") == pytest.approx(100, abs=30)
    assert [text for call in rig.calls(OPUS) for text in texts(call)] == ["noise"] * rig.verdicts().count(
        "audit"
    )


async def test_samples_ride_on_the_next_wake_and_a_miss_is_delivered(rig):
    rig.models()
    await rig.start(audit=NEARLY_ALL)
    noise, missed = rig.publish("noise"), rig.publish("noise that matters")
    await rig.run("1d")
    assert not rig.calls(OPUS)
    news = rig.publish("news")
    await rig.run("2m")
    (call,) = rig.calls(OPUS)
    assert texts(call) == ["noise", "noise that matters", "news"]
    assert len({tuple(item) for item in call.request["items"]}) == 1
    assert [len(rig.sent), *map(rig.times_told, (noise, missed, news))] == [1, 0, 1, 1]
    assert [entry["subject"] for entry in rig.logged("audit_miss")] == [missed.subject]


async def test_samples_that_have_waited_go_together(rig):
    rig.models()
    await rig.start(audit=NEARLY_ALL)
    for _ in range(3):
        rig.publish("noise")
        await rig.run("23h")
    assert await rig.once()
    assert not rig.calls(OPUS)
    await rig.start()
    await rig.run("4h")
    assert [texts(call) for call in rig.calls(OPUS)] == [["noise"] * 3]
    assert not rig.sent


async def test_observe_mode_judges_everything_at_once(rig):
    rig.models()
    await rig.once(audit={"rate": 1.0})
    missed = rig.publish("noise that matters")
    await rig.once()
    assert [rig.verdicts(), rig.times_told(missed)] == [["audit"], 1]


async def test_an_agent_that_can_act_never_audits(rig):
    agent = rig.serve(FakeReceiver(lambda request: "Done."))
    await rig.start(agent=agent.config(), audit={"rate": 1.0})
    rig.publish("noise", bulk=True), rig.publish("news")
    await rig.run("4d")
    assert rig.verdicts() == ["sleep", "triage"]
    api = rig.models()
    rig.tables |= {"triage": {}, "agent": agent.config()}
    await rig.start(audit=api.config())
    missed = rig.publish("noise that matters", bulk=True)
    rig.publish("news")
    await rig.run("2m")
    assert [item["text"] for run in agent.runs for item in run["items"]] == ["news", "news"]
    assert [texts(api.calls[0]), rig.times_told(missed)] == [["noise that matters"], 1]


async def test_samples_outlast_an_outage_and_are_never_delivered_plain(rig):
    api = rig.models()
    await rig.start(audit=NEARLY_ALL, triage={"kind": "builtin"})
    api.outage = OVERLOADED
    noise, news = rig.publish("noise", bulk=True), rig.publish("news")
    await rig.run("4d")
    assert [rig.times_told(noise), rig.times_told(news)] == [0, 1]
    api.outage = None
    await rig.run("2h")
    assert [texts(call) for call in api.calls] == [["noise"]]


async def test_a_refused_audit_is_neither_hit_nor_miss(rig):
    rig.models(lambda *_: Says("", stop_reason="refusal"))
    await rig.start(audit={"rate": 1.0}, triage={"kind": "builtin"})
    rig.publish("noise", bulk=True)
    await rig.run("1d")
    assert [len(rig.api.calls), rig.sent, rig.json("why", 1)["outcome"]] == [1, [], "unjudged"]


@pytest.mark.parametrize(
    ("items", "model"),
    [
        ([{"text": "easy"}], SONNET),
        ([{"text": "hard"}], OPUS),
        ([{"text": "easy"}, {"text": "hard"}], OPUS),
        ([{"text": "easy", "sender": BOSS}], OPUS),
        ([{"text": "maybe easy"}], OPUS),
    ],
)
async def test_only_easy_wakes_go_to_the_simple_model_and_no_sample_promotes_one(rig, items, model):
    api = rig.models()
    await rig.start(agent={"simple_model": SONNET}, audit=NEARLY_ALL)
    rig.publish("noise")
    await rig.run("2m")
    for fields in items:
        rig.publish(**fields)
    await rig.run("2m")
    (call,) = [call for call in api.calls if call.model != HAIKU]
    assert [call.model, "noise" in texts(call)] == [model, model == OPUS]


@pytest.mark.parametrize("fault", [OVERLOADED, Says("", stop_reason="refusal"), {"verdicts": []}])
async def test_what_the_simple_model_cannot_answer_goes_on_to_the_model(rig, fault):
    rig.models(lambda request, body: fault if body["model"] == SONNET else judge(request, body))
    await rig.start(agent={"simple_model": SONNET})
    item = rig.publish("easy")
    await rig.run("2m")
    assert len(rig.calls(OPUS)) == 1
    assert [sent.body.splitlines()[0] for sent in rig.sent] == [f"See to {item.subject}"]
