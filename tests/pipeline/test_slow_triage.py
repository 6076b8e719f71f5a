"""Triage sizes its calls by the model's speed, and splits one that fails before it gives up."""

import pytest

from tests.fakes.openai import FakeOpenAI
from tests.fakes.server import HANG
from tests.support.rig import triage_verdict


def answered(items):
    return {"verdicts": list(map(triage_verdict, items))}


async def burst(rig, count):
    for _ in range(count):
        rig.publish("noise")
    await rig.run("10m")


@pytest.mark.parametrize(("seconds_each", "count", "sizes"), [(20, 8, [2] + [1] * 6), (0.1, 30, [2, 8, 20])])
async def test_a_model_of_unknown_speed_starts_small_and_gets_what_fits(rig, seconds_each, count, sizes):
    asked = []

    def answer(request, body):
        asked.append(len(request["items"]))
        rig.clock.time += seconds_each * asked[-1]
        return answered(request["items"])

    await rig.start(triage=rig.serve(FakeOpenAI(answer)).config())
    await burst(rig, count)
    assert [asked, rig.verdicts()] == [sizes, ["sleep"] * count]


async def test_a_batch_that_timed_out_is_split(rig):
    def answer(request, body):
        rig.skip("1s")
        return HANG if len(request["items"]) > 1 else answered(request["items"])

    rig.models(answer)
    await rig.start(triage={"timeout": "2s"})
    await burst(rig, 8)
    assert rig.verdicts() == ["sleep"] * 8


async def test_a_batch_that_came_back_incomplete_is_split(rig):
    rig.models(lambda request, body: answered(request["items"][:1]))
    await rig.start()
    await burst(rig, 8)
    assert rig.verdicts() == ["sleep"] * 8


async def test_an_item_that_gets_no_verdict_alone_fails_open_alone(rig):
    rig.models(lambda request, body: answered([item for item in request["items"] if item["id"] != "3"]))
    await rig.start(agent=None)
    await burst(rig, 8)
    assert sorted(rig.verdicts()) == ["fail_open"] + ["sleep"] * 7
