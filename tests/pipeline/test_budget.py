"""The ledger and the caps."""

import pytest

from heartbeatd.config.backends import BackendConfig
from tests.fakes.agents import FakeReceiver
from tests.fakes.messages import OVERLOADED
from tests.fakes.openai import FakeOpenAI
from tests.fakes.server import RESET
from tests.support.rig import BOSS, HAIKU, OPUS, triage_verdict


async def wakes(rig, count, **fields):
    items = []
    for _ in range(count):
        items.append(rig.publish(**fields))
        await rig.run("20m")
    return items


def spent(rig):
    return rig.json("status")["spend_today_usd"]


async def test_the_ledger_matches_the_bill(rig):
    api = rig.models()
    await rig.start()
    await wakes(rig, 3)
    assert spent(rig) == pytest.approx(api.bill, abs=1e-6)
    assert sum(rig.json("why", id)["cost_usd"] for id in (1, 2, 3)) == pytest.approx(api.bill)
    logged, call = rig.logged("wake")[0], rig.calls(OPUS)[0]
    assert [logged["model"], logged["input_tokens"]] == [OPUS, call.usage["input_tokens"]]
    assert logged["cost_usd"] == pytest.approx(call.cost, abs=1e-6)


async def test_the_daily_cap_is_hard_outlasts_a_restart_and_ends_at_local_midnight(rig):
    api = rig.models(output_tokens=2000)
    await rig.start(budget={"daily_usd": 0.3}, daemon={"timezone": "Asia/Dubai"})
    items = await wakes(rig, 8)
    await rig.start()
    items += await wakes(rig, 2)
    answered = len(rig.calls(OPUS))
    assert 0 < answered < 8
    assert api.bill <= 0.3
    assert [rig.times_told(item) for item in items] == [1] * 10
    assert "over budget" in rig.sent[-1].body
    assert len(rig.logged("budget_reached")) == 2
    await wakes(rig, 1, text="noise")
    assert [rig.verdicts()[-1], len(rig.calls(HAIKU))] == ["sleep", 11]
    await rig.run("4h30m")
    await wakes(rig, 1)
    assert len(rig.calls(OPUS)) == answered + 1


async def test_a_call_is_refused_on_its_worst_case(rig):
    api = rig.models()
    (rig.folder / "memory.md").write_text("word " * 40_000)  # really $0.20, and at worst $0.49
    await rig.start(budget={"daily_usd": 0.5}, agent={"context": "memory.md"})
    (item,) = await wakes(rig, 1, sender=BOSS)
    assert [api.requests, rig.times_told(item)] == [[], 1]


async def test_samples_never_cost_a_real_wake_its_agent(rig):
    rig.models()
    await rig.start(budget={"daily_usd": 0.12}, audit={"rate": 0.9999}, triage={"kind": "builtin"})
    await wakes(rig, 5, text="noise " * 1000, bulk=True)
    await wakes(rig, 1)
    assert [len(call.request["items"]) for call in rig.calls(OPUS)] == [1]
    assert rig.json("status")["queue"]["audit"] == 5


@pytest.mark.parametrize(("fault", "held"), [(OVERLOADED, False), (RESET, True)])
async def test_a_failed_call_counts_only_if_it_may_have_been_billed(rig, fault, held):
    api = rig.models()
    await rig.start()
    api.faults.append(fault)
    await wakes(rig, 1, sender=BOSS)
    assert (spent(rig) > api.bill + 0.05) == held


async def test_an_unpriced_agent_is_capped_in_calls_and_never_called_free(rig):
    agent = rig.serve(FakeReceiver(lambda request: "Seen."))
    await rig.start(agent=agent.config(), budget={"daily_calls": 2})
    items = await wakes(rig, 2)
    await rig.start()
    items += await wakes(rig, 2)
    assert [len(agent.runs), *map(rig.times_told, items)] == [2, 1, 1, 1, 1]
    assert rig.logged("wake")[0]["cost_usd"] is None
    assert "unpriced" in rig.cli("why", 1).out


async def test_an_outside_agents_own_report_is_recorded_and_capped(rig):
    def answer(request):
        verdicts = [{"id": item["id"], "needed": False} for item in request["items"]]
        return {"verdicts": verdicts, "cost_usd": 2.5, "model": "their-model"}

    agent = rig.serve(FakeReceiver(answer))
    await rig.start(agent=agent.config())
    await wakes(rig, 3)
    assert [len(agent.runs), spent(rig), rig.logged("wake")[0]["model"]] == [2, 5, "their-model"]


async def test_a_price_in_the_config_wins(rig):
    rig.models(output_tokens=1000)
    await rig.start(prices={OPUS: {"input": 0, "output": 100}})
    await wakes(rig, 1, sender=BOSS)
    assert spent(rig) == 0.1


async def test_the_total_cap_spans_the_seats(rig):
    api = rig.models(output_tokens=4000)
    await rig.start(
        budget={"total_daily_usd": 0.15},
        seats={"sales": {"notify": {"urls": ["test://sales"]}}},
        sources={"leads": {"kind": "scripted", "feed": "leads", "seat": "sales"}},
    )
    await wakes(rig, 1, sender=BOSS)
    (lead,) = await wakes(rig, 1, sender=BOSS, feed="leads")
    assert [len(api.calls), rig.times_told(lead, "test://sales")] == [1, 1]
    assert "total_daily_usd" in rig.logged("budget_reached")[0]["why"]


@pytest.mark.parametrize(
    ("hosted", "prices", "third"),
    [(True, {}, "fail_open"), (False, {}, "sleep"), (True, {"qwen3:8b": {"input": 1, "output": 1}}, "sleep")],
)
async def test_unpriced_triage_is_capped_in_calls_unless_it_is_local(rig, monkeypatch, hosted, prices, third):
    if hosted:  # the server is still on loopback
        monkeypatch.setattr(BackendConfig, "is_hosted", True)
    api = rig.serve(FakeOpenAI(lambda request, _: {"verdicts": list(map(triage_verdict, request["items"]))}))
    await rig.start(triage=api.config(), budget={"daily_triage_calls": 2, "daily_calls": 0}, prices=prices)
    await wakes(rig, 2, text="noise")
    assert rig.json("status")["unpriced_calls_today"] == (0 if prices else 2)
    assert ("Spent today: 2 unpriced calls" in rig.cli("status").out) == (not prices)
    await rig.start()
    await wakes(rig, 1, text="noise")
    await rig.run("12h")
    await wakes(rig, 1, text="noise")
    assert rig.verdicts() == ["sleep", "sleep", third, "sleep"]
