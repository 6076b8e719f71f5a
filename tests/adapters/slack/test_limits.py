"""Slack's rate limits, alone and shared."""

from datetime import timedelta

import anyio
import pytest

from heartbeatd.adapter import RetryAt
from heartbeatd_adapters.slack.limits import PER_MINUTE
from tests.fakes.server import Response
from tests.fakes.slack import BOSS, HISTORY, PEER, Token, too_many
from tests.support.driver import Driver, texts


async def add_seat(start, slack, name, conversations, **keys):
    slack.tokens[f"xoxp-dummy-{name}"] = Token(f"U{name}")
    dms = [slack.dm(BOSS, owner=f"U{name}") for _ in range(conversations)]
    return await start(token=f"xoxp-dummy-{name}", channels=[], **keys), dms


async def test_a_429_pauses_the_method_and_then_the_unserved_go_first(world, slack, source):
    slack.post(world.dm, "news")
    slack.scripted[HISTORY] = [None, too_many(90)]
    await source.poll()
    assert source.problem.at == source.clock() + timedelta(seconds=90)
    calls = len(slack.calls(HISTORY))
    await source.restart()
    await source.poll()
    assert isinstance(source.problem, RetryAt)
    assert len(slack.calls(HISTORY)) == calls
    await source.poll(after=600)
    assert texts(source.items) == ["news"]


@pytest.mark.parametrize("method", ["search.messages", "users.conversations", "conversations.replies"])
def test_a_429_elsewhere_rests_that_method_alone_across_restarts(world, slack, clock, method):
    driver = Driver(world.table, folder=None, clock=clock, thorough=True)

    async def run(after):  # each on a loop of its own, which shares no allowance with the last
        async with driver:
            return texts(await driver.poll(after)), driver.problem

    parent = slack.post(world.ops, "old")
    clock.advance(seconds=1)
    anyio.run(run, 1)
    slack.post(world.ops, "reply", thread=parent)
    slack.scripted[method] = [too_many(900)]
    assert anyio.run(run, 1)[1] is None
    calls = len(slack.calls(method))
    slack.post(world.dm, "dm")
    assert anyio.run(run, 1) == (["dm"], None)
    assert len(slack.calls(method)) == calls
    anyio.run(run, 900)
    assert len(slack.calls(method)) > calls
    assert sorted(texts(driver.emitted)) == ["dm", "reply"]


@pytest.mark.parametrize(("apps", "held"), [(("acme", "acme"), True), (("", ""), False)])
async def test_a_429_holds_the_sources_of_one_app(slack, start, apps, held):
    first, _ = await add_seat(start, slack, "A", 1, app=apps[0])
    second, _ = await add_seat(start, slack, "B", 1, app=apps[1])
    slack.scripted[HISTORY] = [too_many(30)]
    await first.poll()
    await second.poll(after=1)
    assert isinstance(second.problem, RetryAt) == held
    assert len(slack.calls(HISTORY)) == (1 if held else 2)


async def test_two_sources_of_one_person_share_without_being_told(slack, start):
    first, second = await start(), await start()
    slack.scripted[HISTORY] = [too_many(30)]
    await first.poll()
    await second.poll(after=1)
    assert isinstance(second.problem, RetryAt)


async def test_a_big_seat_leaves_a_small_one_its_share(slack, start):
    slack.enforce_limits, slack.page_size = True, 200
    big, _ = await add_seat(start, slack, "A", 150, app="acme")
    small, (dm, *_) = await add_seat(start, slack, "B", 3, app="acme")
    slack.search_finds = False
    for minute in range(5):
        slack.post(dm, "news")
        calls = len(slack.calls(HISTORY))
        await big.poll()
        assert len(slack.calls(HISTORY)) - calls >= 25
        assert await small.poll(after=0) or minute == 0
    assert (len(small.items), slack.limited) == (5, 0)


async def test_more_seats_than_calls_take_turns(slack, start, clock):
    slack.enforce_limits = True
    seats = [await add_seat(start, slack, str(n), 1, app="acme") for n in range(70)]
    slack.search_finds = False
    for _, (dm,) in seats:
        slack.post(dm, "news")
    for _ in range(4 + 2):  # 70 listings at 20 a minute, and then 70 reads at 50 a minute
        clock.advance(minutes=1)
        for seat, _ in seats:
            await seat.poll(after=0)
    assert [len(seat.items) for seat, _ in seats] == [1] * 70
    assert slack.limited == 0


async def test_a_dormant_dm_in_a_big_workspace_is_found_by_search(slack, start):
    slack.enforce_limits, slack.page_size = True, 500
    seat, dms = await add_seat(start, slack, "A", 300)
    await seat.poll()
    slack.post(dms[-1], "long time no see")
    assert texts(await seat.poll()) == ["long time no see"]
    assert seat.problem is None


async def test_a_single_run_reads_everything_that_slack_lets_it(slack, start):
    slack.page_size, slack.search_finds = 200, False
    seat, dms = await add_seat(start, slack, "A", 60, thorough=True)
    for dm in dms:
        slack.post(dm, "news")
    assert (len(await seat.poll(after=1)), seat.problem) == (60, None)


async def test_single_runs_stop_at_a_429_and_go_on_from_there(slack, start):
    slack.enforce_limits, slack.page_size, slack.search_finds = True, 200, False
    slack.shortest_wait = 30
    seat, dms = await add_seat(start, slack, "A", 120, thorough=True)
    for dm in dms:
        slack.post(dm, "news")
    for _ in range(3):
        await seat.restart()
        await seat.poll()
        assert isinstance(seat.problem, RetryAt)
    assert (len(seat.items), slack.limited) == (120, 3)


async def test_a_distributed_app_is_slow_and_loses_nothing(world, slack, source):
    slack.slow, slack.from_oldest = True, False
    for n in range(8):
        slack.post(world.ops, str(n))
    slack.post(world.dm, "dm")
    for _ in range(15):
        await source.restart()
        await source.poll()
    assert sorted(texts(source.emitted)) == [*"01234567", "dm"]


async def test_a_repeat_is_drawn_from_the_allowance(slack, source):
    slack.scripted[HISTORY] = [Response("oops", 503), None] * 100
    for _ in range(60):
        slack.dm(PEER)
    slack.page_size = 100
    slack.requests.clear()
    began = source.clock()
    await source.poll(after=0)
    refilled = (source.clock() - began).total_seconds() * PER_MINUTE[HISTORY] / 60
    assert 40 < len(slack.calls(HISTORY)) <= PER_MINUTE[HISTORY] + refilled
