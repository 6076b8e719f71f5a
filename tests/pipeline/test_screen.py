"""The screen spares an agent that can act, and only ever defers an item."""

import pytest

from tests.fakes.agents import FakeReceiver
from tests.fakes.messages import OVERLOADED, Says
from tests.support.rig import BOSS, OPUS, judge


@pytest.fixture
def agent(rig):
    agent, api = rig.serve(FakeReceiver(lambda request: "Done.")), rig.models()
    rig.tables |= {"agent": agent.config(), "audit": api.config(screen=True)}
    return agent


def turns(agent):
    return [[item["text"] for item in run["items"]] for run in agent.runs]


async def test_what_the_screen_does_not_need_waits_for_the_next_wake(rig, agent):
    await rig.start()
    rig.publish("dull"), rig.publish("maybe dull")
    await rig.run("3h")
    assert not agent.runs
    rig.publish("news")
    await rig.run("90s")
    assert turns(agent) == [["dull", "maybe dull", "news"]]


async def test_what_the_screen_is_wrong_about_arrives_after_the_wait_even_across_a_restart(rig, agent):
    await rig.start()
    item = rig.publish("dull")
    await rig.run("11h")
    assert await rig.once()
    await rig.start()
    assert not agent.runs
    await rig.run("62m")
    assert [turns(agent), rig.times_told(item)] == [[["dull"]], 1]
    assert "caught late" in rig.sent[0].body


@pytest.mark.parametrize("fault", [OVERLOADED, Says("", stop_reason="refusal"), {"verdicts": []}, "No."])
async def test_a_failure_or_an_omission_wakes_at_once(rig, agent, fault):
    rig.api.answer = lambda request, body: fault if body["model"] == OPUS else judge(request, body)
    await rig.start()
    rig.publish("dull")
    await rig.run("90s")
    assert turns(agent) == [["dull"]]


@pytest.mark.parametrize("fields", [{"sender": BOSS}, {"subject": "outage"}, {"severe": True}])
async def test_a_rule_hit_is_not_screened(rig, agent, fields):
    await rig.start(rules={"keywords": ["outage"]})
    rig.publish("dull", **fields)
    await rig.run("90s")
    assert [turns(agent), rig.api.calls] == [[["dull"]], []]


async def test_a_sleep_reaches_the_agent_only_if_the_reviewer_needs_it_and_never_beside_a_wake(rig, agent):
    await rig.start(audit={"wait": 0})
    rig.publish("noise"), rig.publish("noise that matters"), rig.publish("news")
    await rig.run("1h")
    assert sorted(turns(agent)) == [["news"], ["noise that matters"]]


async def test_the_screen_has_its_own_context_and_never_the_agents(rig, agent):
    for name in ("screen", "agent"):
        (rig.folder / f"{name}.md").write_text(f"{name}-context")
    await rig.start(audit={"context": ["screen.md"]}, agent={"context": ["agent.md"]})
    rig.publish("news")
    await rig.run("2m")
    (call,) = rig.calls(OPUS)
    assert "screen-context" in str(call.body) and "agent-context" not in str(call.body)


async def test_a_deferred_item_still_waits_for_its_threads_cooldown(rig, agent):
    await rig.start(audit={"wait": 0})
    rig.publish("news", thread="t")
    await rig.run("2m")
    rig.publish("dull", thread="t"), rig.publish("more news")
    await rig.run("15m")
    assert turns(agent) == [["news"], ["more news"], ["dull"]]


@pytest.mark.parametrize("by_hand", [True, False])
async def test_a_hand_wake_or_turning_the_screen_off_releases_what_it_deferred(rig, agent, by_hand):
    await rig.start()
    rig.publish("dull")
    await rig.run("5m")
    if by_hand:
        rig.cli("wake")
    await rig.reload(audit={"screen": by_hand})
    assert turns(agent) == [["dull"]]


async def test_why_and_status_say_what_an_item_waits_for(rig, agent):
    await rig.start()
    rig.publish("dull"), rig.publish("noise")
    await rig.run("65s")
    assert "for the screen" in rig.cli("why", 1).out and "next review" in rig.cli("why", 2).out
    assert rig.json("status")["screen"] == {"pending": 1, "deferred": 0}
    await rig.run("1m")
    assert "the screen deferred it" in rig.cli("why", 1).out
    assert "1 deferred" in rig.cli("status").out
