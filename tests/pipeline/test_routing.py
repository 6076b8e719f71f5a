"""Wakes go to the cheapest model that will do."""

import pytest

from tests.fakes.messages import OVERLOADED, Says
from tests.support.rig import BOSS, HAIKU, OPUS, judge

SONNET = "claude-sonnet-5-5"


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
async def test_only_easy_wakes_go_to_the_simple_model(rig, items, model):
    api = rig.models()
    await rig.start(agent={"simple_model": SONNET}, audit={"rate": None})
    rig.publish("noise")
    await rig.run("2m")
    for fields in items:
        rig.publish(**fields)
    await rig.run("2m")
    (call,) = [call for call in api.calls if call.model != HAIKU]
    assert [call.model, len(call.request["items"])] == [model, len(items)]


@pytest.mark.parametrize("fault", [OVERLOADED, Says("", stop_reason="refusal"), {"verdicts": []}])
async def test_what_the_simple_model_cannot_answer_goes_on_to_the_model(rig, fault):
    rig.models(lambda request, body: fault if body["model"] == SONNET else judge(request, body))
    await rig.start(agent={"simple_model": SONNET})
    item = rig.publish("easy")
    await rig.run("2m")
    assert len(rig.calls(OPUS)) == 1
    assert [sent.body.splitlines()[0] for sent in rig.sent] == [f"See to {item.subject}"]
