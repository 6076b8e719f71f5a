"""A handover is not a delivery."""

import pytest

from tests.fakes.agents import DESTINATION, FakeHermes, FakeOpenClaw
from tests.fakes.server import RESET
from tests.support.rig import BOSS

DIGEST = {"digest": "08:00"}
FAILED = {"status": "error", "replyDisposition": "empty"}


@pytest.fixture(params=["hermes", "openclaw", "older openclaw", "command"])
def unconfirmed(request, rig):
    if request.param == "command":
        return {"kind": "command", "command": ["true"], "delivers": True}
    if request.param == "hermes":
        return rig.serve(FakeHermes(rig.clock.utc)).config()
    claw = rig.serve(FakeOpenClaw())
    if request.param == "openclaw":
        return claw.config()
    claw.completion = None
    return claw.config(**DESTINATION)


@pytest.fixture
def claw(rig):
    return rig.serve(FakeOpenClaw())


async def test_what_must_arrive_also_goes_to_the_phone_and_the_rest_to_the_digest(rig, unconfirmed):
    sources = {"pager": {"kind": "scripted", "feed": "pager", "urgent": True}}
    await rig.start(agent=unconfirmed, notify=DIGEST, sources=sources, rules={"keywords": ["outage"]})
    vital = [rig.publish(sender=BOSS), rig.publish(severe=True), rig.publish(feed="pager")]
    rest, asleep = [rig.publish(), rig.publish("an outage")], rig.publish(bulk=True)
    await rig.run("3m")
    assert [rig.times_told(item) for item in vital + rest] == [1, 1, 1, 0, 0]
    assert "cannot confirm" in rig.sent[0].body
    await rig.run("2d")
    assert [rig.times_told(item) for item in (*vital, *rest, asleep)] == [1] * 6
    assert rig.sent[-1].title == "heartbeatd digest: 2 items handed over, 1 item slept"
    assert all(f"Handed over: {item.sender}: {item.subject}" in rig.sent[-1].body for item in rest)


async def test_an_item_woken_by_hand_arrives_though_the_agent_is_silent(rig, unconfirmed):
    await rig.start(agent=unconfirmed, notify=DIGEST)
    item = rig.publish(bulk=True)
    await rig.run("2m")
    await rig.stop()
    assert rig.cli("wake", 1).status == 0
    await rig.start()
    assert rig.times_told(item) == 1
    await rig.run("2d")
    assert len(rig.sent) == 1


async def test_a_confirmed_delivery_is_neither_repeated_nor_listed(rig, claw):
    await rig.start(agent=claw.config(**DESTINATION), notify=DIGEST, rules={"keywords": ["outage"]})
    items = [rig.publish(bulk=True), rig.publish(sender=BOSS), rig.publish(), rig.publish("an outage")]
    await rig.run("3m")
    await rig.stop()
    rig.cli("wake", 1)
    await rig.start()
    await rig.run("2d")
    assert all(item.subject in str(claw.runs) for item in items)
    assert not rig.sent


async def test_a_delivery_that_openclaw_suppressed_is_not_confirmed(rig, claw):
    claw.completion |= {"delivered": False, "deliverySuppressionReason": "heartbeat"}
    await rig.start(agent=claw.config(**DESTINATION))
    item = rig.publish(sender=BOSS)
    await rig.run("2m")
    assert rig.times_told(item) == 1


@pytest.mark.parametrize("status", ["error", "skipped"])
async def test_a_reported_failure_is_run_again_and_a_lost_reply_is_not(rig, claw, status):
    working, claw.completion = claw.completion, FAILED | {"status": status}
    await rig.start(agent=claw.config(**DESTINATION))
    rig.publish(sender=BOSS)
    while not claw.runs:
        await rig.run("1s")
    claw.completion, receive = working, claw.receive
    claw.receive = lambda request: receive(request) and RESET
    await rig.run("1m")
    claw.receive = receive
    await rig.start()
    await rig.run("1h")
    first, *later = (request.headers["Idempotency-Key"] for request in claw.requests)
    assert len(later) > 2 and len(set(later)) == 1 and first not in later
    assert (len(claw.runs), rig.sent, rig.json("why", 1)["outcome"]) == (2, [], "handed_over")
