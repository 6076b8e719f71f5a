"""What every adapter promises the core."""

from collections import Counter
from importlib.metadata import distribution
from itertools import cycle

import anyio
import pytest

from heartbeatd.adapter import Failure, NeedsOperator, RetryAt
from tests.fakes.server import CUT_OFF, HANG, LOGIN_PAGE, RESET, Response
from tests.support.driver import EVERYTHING, TRIES, Clock, Driver, failure_of
from tests.worlds import world as make_world

PUSHED = {"webhook"}
KINDS = sorted(distribution("heartbeatd").entry_points.select(group="heartbeatd.adapters").names - PUSHED)
SERVED = [kind for kind in KINDS if kind not in ("command", "files", "imap", "sql")]
every_kind = pytest.mark.parametrize("kind", KINDS)
served_kinds = pytest.mark.parametrize("kind", SERVED)
kinds_of_many_calls = pytest.mark.parametrize(
    "kind", ["calendar", "drive", "github", "gmail", "outlook", "slack"]
)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def world(kind, tmp_path, clock):
    with make_world(kind, tmp_path, clock) as world:
        world.publish("old-news")
        clock.advance(hours=2)
        yield world


@pytest.fixture
async def source(world, tmp_path, clock):
    async with Driver(world.table, folder=tmp_path, clock=clock) as source:
        await source.poll()
        clock.advance(seconds=5)
        yield source


def times_told(items, marker):
    return sum(marker in item.text for item in items)


@every_kind
async def test_the_baseline_and_quiet_polls_emit_nothing(source):
    await source.poll()
    await source.poll(after=2 * 86400)
    assert source.emitted == []
    assert source.problem is None


@every_kind
async def test_backfill_emits_what_is_there(world, tmp_path, clock):
    async with Driver(world.table, folder=tmp_path, clock=clock, backfill_since=EVERYTHING) as source:
        assert times_told(await source.poll(), "old-news") == 1


@every_kind
async def test_news_arrives_once_across_restarts(world, source):
    world.publish("first-news")
    (item,) = await source.poll()
    assert "first-news" in item.text
    assert "first-news" not in item.subject
    assert item.at is None or item.at.tzinfo
    await source.restart()
    world.publish("second-news")
    assert times_told(await source.poll(), "second-news") == 1
    assert await source.poll() == []
    assert len(source.items) == 2


@every_kind
async def test_every_page_is_read(world, source):
    markers = [f"burst-{n:02}" for n in range(23)]
    for marker in markers:
        world.publish(marker)
    items = await source.poll()
    assert [times_told(items, marker) for marker in markers] == [1] * len(markers)


@every_kind
async def test_a_poll_whose_commit_was_lost_gives_the_same_ids(world, source):
    committed = source.stored_cursor
    world.publish("news")
    await source.poll()
    source.stored_cursor = committed
    await source.restart()
    assert await source.poll() == []


@every_kind
async def test_what_only_the_owner_can_mend_says_so_and_loses_nothing(world, source):
    world.publish("news")
    world.revoke()
    assert isinstance(await failure_of(source), NeedsOperator)
    world.restore()
    await source.poll()
    assert times_told(source.items, "news") == 1


@served_kinds
@pytest.mark.parametrize(
    "outage", [Response("oops", 503), LOGIN_PAGE, CUT_OFF, RESET], ids=["503", "html", "cut-off", "reset"]
)
async def test_an_outage_is_a_failure_and_loses_nothing(world, source, outage):
    world.publish("news")
    world.server.outage = outage
    assert isinstance(await failure_of(source), Failure)
    world.server.outage = None
    await source.poll()
    assert [times_told(source.items, "news"), len(source.items)] == [1, 1]


@kinds_of_many_calls
async def test_one_poll_brings_everything_though_every_other_call_fails(world, source):
    brief_limit = Response("slow down", 429, {"Retry-After": "1"})
    faults = [Response("oops", 503), LOGIN_PAGE, CUT_OFF, RESET, brief_limit]
    turns, answer = cycle(turn for fault in faults for turn in (fault, None)), world.server.handle
    world.server.handle = lambda request: next(turns) or answer(request)
    for n in range(5):
        world.publish(f"news-{n}")
    assert (len(await source.poll()), source.problem) == (5, None)


@kinds_of_many_calls
async def test_a_service_that_is_down_is_not_hammered(world, source):
    world.server.outage = Response("oops", 503)
    world.server.requests.clear()
    assert isinstance(await failure_of(source), Failure)
    calls = Counter((request.path, str(request.query)) for request in world.server.requests)
    assert calls.total() - len(calls) == TRIES - 1


@served_kinds
async def test_a_rate_limit_names_its_end(world, source, clock):
    world.server.outage = Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": "900"})
    failure = await failure_of(source)
    assert isinstance(failure, RetryAt)
    assert (failure.at - clock()).total_seconds() >= 900


@served_kinds
async def test_a_hung_service_leaves_the_loop_free(world, source):
    world.server.outage = HANG
    calls = len(world.server.requests)
    ended = []

    async def poll():
        ended.append(await failure_of(source))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(poll)
        while len(world.server.requests) == calls and not ended:  # noqa: ASYNC110 (a thread counts them)
            await anyio.sleep(0.001)
        tasks.cancel_scope.cancel()
    assert not ended


@served_kinds
async def test_a_source_only_reads(world, source):
    world.publish("news")
    await source.poll()
    writes = {request.path for request in world.server.requests if request.method != "GET"}
    assert writes <= {"/token", "/api/auth.test", "/consumers/oauth2/v2.0/token"}
