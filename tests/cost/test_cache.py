"""The planner in the real pipeline, judged by the fake API's own cache and bill."""

from dataclasses import replace
from random import Random

import pytest

from benchmarks.cost import sweep, targets, traffic
from heartbeatd.base.units import HOUR
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Block, Prompt, Usage
from heartbeatd.llm.cache import PromptCache, prefixes
from heartbeatd.llm.prices import Prices
from heartbeatd.store.connection import Store
from heartbeatd.store.database import open_in_memory
from tests.fakes.messages import OVERLOADED
from tests.support.rig import OPUS, PHONE


async def start(rig, *, seats=(), **agent):
    (rig.folder / "memory.md").write_text("m" * 40_000)
    rig.models()
    await rig.start(
        triage=None,
        agent={"shared_context" if seats else "context": "memory.md"} | agent,
        seats={name: {"notify": {"urls": PHONE}, "triage": {"about": name}} for name in seats},
        sources={s: {"kind": "scripted", "feed": s, "seat": s} for s in seats},
    )


async def wake(rig, times, every, feed="mail"):
    for _ in range(times):
        rig.publish(feed=feed)
        await rig.run(every)


def cache_use(rig):
    """A letter a call: plain, written for 5 minutes or 1 hour, read, or a ping."""

    def letter(call):
        written = call.usage["cache_creation"]
        if call.usage["cache_creation_input_tokens"]:
            return "5" if written["ephemeral_5m_input_tokens"] else "H"
        return "-" if not call.usage["cache_read_input_tokens"] else "r" if call.body["max_tokens"] else "p"

    return "".join(map(letter, rig.calls(OPUS)))


@pytest.mark.parametrize(("every", "expected"), [("3h", "-------"), ("2m", "-5rrrrr"), ("30m", "----Hrr")])
async def test_a_prefix_is_written_once_its_history_shows_that_it_pays(rig, every, expected):
    await start(rig, keep_warm=False)
    await wake(rig, 7, every)
    await rig.run("3h")
    assert cache_use(rig) == expected


async def test_the_history_outlives_a_restart(rig):
    await start(rig, keep_warm=True)
    await wake(rig, 5, "90m")
    await rig.start()
    await wake(rig, 1, "30m")
    assert cache_use(rig) == "----Hpr"


async def test_pings_stop_when_the_wakes_do(rig):
    await start(rig, keep_warm=True)
    await wake(rig, 6, "2h")
    await rig.reload(sources={"mail": {"every": "1h"}})
    await rig.run("4d")
    assert cache_use(rig) == "----Hppr" + "p" * (36 * 60 // 57)
    assert {call.usage["output_tokens"] for call in rig.api.calls[8:]} == {0}


async def test_one_ping_serves_all_who_share_the_prefix(rig):
    await start(rig, seats=("one", "two"), keep_warm=True)
    for feed in ("one", "two") * 3:
        await wake(rig, 1, "2h", feed)
    assert cache_use(rig) == "----Hpprpp"


async def test_a_failed_ping_is_tried_again_in_time(rig):
    await start(rig, keep_warm=True)
    await wake(rig, 4, "90m")
    await wake(rig, 1, "30m")
    faults, respond = [OVERLOADED], rig.api.respond
    rig.api.respond = lambda body: faults.pop() if faults else respond(body)
    await rig.run("1h")
    await wake(rig, 1, "5m")
    assert (faults, cache_use(rig)) == ([], "----Hpr")


@pytest.mark.parametrize(("every", "keep_warm"), [("2m", False), ("30m", False), ("2h", True)])
async def test_a_cache_that_never_gives_back_is_dropped(rig, every, keep_warm):
    await start(rig, keep_warm=keep_warm)
    respond = rig.api.respond
    rig.api.respond = lambda body: rig.api._cache.clear() or respond(body)
    await wake(rig, 30, every)
    assert len(cache_use(rig).replace("-", "")) == 3


async def test_calls_that_set_out_together_are_not_taken_for_misses():
    cache, prices = PromptCache(Store(open_in_memory())), Prices()
    prompt = Prompt(model=OPUS, system=(Block("m" * 40_000),), request="", key="", schema=None, max_tokens=1)
    found = prefixes(BackendConfig(kind="anthropic"), prompt)

    async def mark(at):
        return await cache.marked(prompt, found, prices, at, keep_warm=False)

    cache.observe(await mark(1000), found, Usage(input=10_000), 1000)
    for at, sent in [(at, await mark(at)) for at in range(1001, 1006)]:
        cache.observe(sent, found, Usage(cache_write_5m=10_000), at)
    assert await mark(1030) == replace(prompt, system=(replace(prompt.system[0], cache="5m"),))


def test_a_month_with_triage_that_errs_misses_nothing_for_under_a_third_of_the_reference_gate():
    month = targets.month(targets.ROWS["errs"], seed=0)
    assert month.result.missed == 0 < month.result.late == month.result.reference_gate.missed
    assert month.result.late_delay_s.longest < 2 * HOUR
    assert month.figure < 0.3 * month.baselines[0]


@pytest.mark.parametrize("triage", [traffic.PERFECT, traffic.ERRS])
def test_keeping_warm_does_not_lose_where_it_barely_could_win(triage):
    months = [traffic.weekdays(Random(seed), 0.5) for seed in range(2)]
    assert sweep.cell(months, 150_000, triage).holds()
