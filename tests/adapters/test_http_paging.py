"""Pages, the updated-since cursor and GraphQL's errors."""

from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import Failure, NeedsOperator, RetryAt, Transient
from tests.fakes import crm, linear
from tests.fakes.server import LOGIN_PAGE, Response
from tests.fakes.web import FakeWeb
from tests.recipes.tables import recipe
from tests.support.driver import Clock, Driver


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def watch(stack, tmp_path, clock):
    async def start(table, **options):
        own = {key: value for key, value in table.items() if key not in ("every", "rubric")}
        source = Driver({"kind": "http"} | own, folder=tmp_path, clock=clock, **options)
        await (await stack.enter_async_context(source)).poll()
        return source

    return start


@pytest.fixture
def web(stack):
    return stack.enter_context(FakeWeb())


@pytest.fixture
def deals(stack, clock):
    fake = stack.enter_context(crm.FakeCrm(clock))
    fake.table = recipe("crm", fake.url) | {"headers": {"x-api-token": crm.TOKEN}}
    return fake


@pytest.fixture
def issues(stack, clock):
    fake = stack.enter_context(linear.FakeLinear(clock))
    fake.table = recipe("linear", fake.url) | {"headers": {"Authorization": linear.KEY}}
    return fake


def threads(items):
    return sorted(item.thread for item in items)


class TestSince:
    async def test_each_revision_is_one_item_and_the_baseline_is_none(self, deals, watch, clock):
        for id in range(5):
            deals.save(id)
        source = await watch(deals.table)
        assert await source.poll() == []
        for status in ("won", "lost"):
            deals.save(3, status)
            saved = clock()
            (item,) = await source.poll()
            assert (item.thread, item.at, f"status: {status}" in item.text) == ("3", saved, True)
            await source.restart()
        await source.poll()
        assert len(source.emitted) == 2

    async def test_after_a_bulk_edit_quiet_polls_ask_once_and_write_nothing(self, deals, watch):
        source = await watch(deals.table)
        for id in range(9):
            deals.save(id)
        assert len(await source.poll()) == 9
        await source.poll(after=600)
        cursor, requests = source.stored_cursor, len(deals.requests)
        await source.poll()
        await source.poll(after=86_400)
        assert (source.stored_cursor, len(deals.requests)) == (cursor, requests + 2)

    async def test_a_row_that_appears_after_its_stamp_is_found(self, deals, watch, clock):
        source = await watch(deals.table)
        clock.advance(hours=1)
        deals.save(1)
        await source.poll()
        deals.save(2, at=clock() - timedelta(minutes=3))
        assert threads(await source.poll()) == ["2"]

    async def test_a_clock_that_runs_ahead_of_the_servers_skips_nothing(self, deals, watch, clock):
        source = await watch(deals.table)
        clock.advance(days=1)
        for id in range(3):
            deals.save(id, at=clock() - timedelta(hours=2))
            assert threads(await source.poll()) == [str(id)]

    async def test_a_stamp_in_the_future_skips_nothing(self, deals, watch, clock):
        source = await watch(deals.table)
        deals.save(1, at=clock() + timedelta(days=400))
        await source.poll()
        deals.save(2)
        assert threads(await source.poll()) == ["2"]

    async def test_a_failure_between_pages_that_come_newest_first_loses_nothing(self, issues, watch, clock):
        source = await watch(issues.table)
        for number in range(5):
            issues.save(number)
            clock.advance(hours=1)
        assert await source.poll_page()
        issues.faults.append(Response(status=502))
        with pytest.raises(Transient):
            await source.poll()
        issues.save(0, "Edited meanwhile, so now ahead of the page")
        await source.poll()
        await source.poll()
        assert threads(source.emitted) == [f"uuid-{number}" for number in range(5)]

    async def test_an_expired_page_token_starts_the_pages_again(self, deals, watch):
        source = await watch(deals.table)
        for id in range(5):
            deals.save(id)
        assert await source.poll_page()
        deals.cursors.clear()
        await source.poll(after=86_400)
        assert threads(source.emitted) == list("01234")

    async def test_backfill_starts_at_its_time(self, deals, watch, clock):
        for days in range(5):
            deals.save(days, at=clock() - timedelta(days=days))
        source = await watch(deals.table, backfill_since=clock() - timedelta(days=3))
        assert threads(source.items) == list("0123")

    async def test_a_mended_key_loses_nothing(self, deals, watch):
        source = await watch(deals.table | {"updated": "udpated"})
        deals.save(1)
        with pytest.raises(NeedsOperator, match='no row has a time in "udpated"'):
            await source.poll()
        await source.restart(
            {key: value for key, value in deals.table.items() if key not in ("every", "rubric")}
        )
        assert threads(await source.poll(after=86_400)) == ["1"]

    async def test_the_time_has_three_forms_and_a_bad_row_goes_on(self, web, watch, clock):
        web.serve([])
        table = {"url": f"{web.url}/?s={{since_s}}", "json": {"ms": "{since_ms}", "q": "at > {since}"}}
        source = await watch(table | {"id": "id", "updated": "at"})
        since, request = clock() - timedelta(minutes=5), web.requests[-1]
        assert request.param("s") == f"{since.timestamp():.0f}"
        assert request.json() == {"ms": f"{request.param('s')}000", "q": f"at > {since:%Y-%m-%dT%H:%M:%SZ}"}
        web.serve([{"id": 1, "at": clock().timestamp() * 1000}, {"id": 2, "at": "soon"}, "stray"])
        now = clock()
        assert [(item.at, bool(item.degraded)) for item in await source.poll()] == [
            (now, False),
            (None, False),
            (None, True),
        ]


class TestGraphQl:
    async def test_a_400_that_is_a_rate_limit_waits_until_its_reset_in_milliseconds(
        self, issues, watch, clock
    ):
        source, end = await watch(issues.table), clock() + timedelta(minutes=40)
        headers = {
            "X-RateLimit-Requests-Remaining": "0",
            "X-RateLimit-Requests-Reset": f"{end.timestamp() * 1000:.0f}",
            "X-RateLimit-Complexity-Remaining": "5000",
            "X-RateLimit-Complexity-Reset": f"{clock().timestamp() * 1000:.0f}",
        }
        issues.faults.append(linear.error("RATELIMITED", headers=headers))
        with pytest.raises(RetryAt) as failure:
            await source.poll()
        assert failure.value.at == end

    @pytest.mark.parametrize(
        ("reply", "kind", "message"),
        [
            (linear.error("AUTHENTICATION_ERROR"), NeedsOperator, "AUTHENTICATION_ERROR.*credential"),
            (linear.error("INTERNAL", 200, data={"issues": {"nodes": []}}), Transient, "INTERNAL"),
            (Response({"errors": [{"message": "dummy-private"}]}), Transient, "GraphQL error;"),
            (Response("dummy-private", 400), NeedsOperator, "check the query"),
            (LOGIN_PAGE, Transient, "login page"),
        ],
    )
    async def test_errors_are_never_an_empty_list(self, issues, watch, reply, kind, message):
        source = await watch(issues.table)
        issues.save(1)
        issues.faults.append(reply)
        with pytest.raises(kind, match=message) as failure:
            await source.poll()
        assert "dummy-private" not in str(failure.value)
        assert len(await source.poll()) == 1

    async def test_errors_are_no_diff_either(self, web, watch):
        web.serve({"data": {"errors": 1}, "errors": []})
        source = await watch({"url": web.url, "json": {"query": "{ errors }"}})
        web.faults.append(linear.error("INTERNAL", 200))
        with pytest.raises(Transient):
            await source.poll()
        assert await source.poll() == []


class TestWholeLists:
    @pytest.mark.parametrize("next_page", ["next", "header:link"])
    async def test_all_pages_make_one_list(self, web, watch, next_page):
        def serve(*ids):
            web.routes["/two"] = Response({"list": [{"id": id} for id in ids], "next": None})

        web.serve({"list": [{"id": 1}], "next": "/two"}, headers={"Link": f'<{web.url}/two>; rel="next"'})
        serve(2)
        source = await watch({"url": web.url, "rows": "list", "id": "id", "next_page": next_page})
        serve(2, 3)
        assert [item.text for item in await source.poll()] == ["id: 3"]

    async def test_where_sees_every_page(self, web, watch):
        web.faults += [Response({"list": [{"id": 1}], "next": 1}), Response({"list": [{"id": 2}]})]
        keys = {"rows": "list", "id": "id", "where": "id > 0", "min_rows": 2, "next_page": "next || `[]`"}
        source = await watch({"url": web.url, "json": {"offset": "{page}"}, **keys})
        assert len(source.items) == 1
        assert [request.json() for request in web.requests] == [{}, {"offset": 1}]

    @pytest.mark.parametrize(
        ("fields", "message"),
        [
            ({"next": "/"}, "repeat"),
            ({"nxet": "/two"}, 'has no "next"'),
            ({"next": True}, "token or address"),
            ({"next": "dummy-private"}, "put {page} in"),
        ],
    )
    async def test_a_wrong_next_page_is_an_error(self, web, watch, fields, message):
        web.serve({"list": [], **fields})
        with pytest.raises(Failure, match=message) as failure:
            await watch({"url": web.url, "rows": "list", "next_page": "next"})
        assert "dummy-private" not in str(failure.value)

    async def test_a_next_page_at_another_origin_is_not_asked(self, web, watch, stack):
        other = stack.enter_context(FakeWeb())
        web.serve({"list": [], "next": other.url})
        with pytest.raises(NeedsOperator, match="another origin"):
            await watch({"url": web.url, "rows": "list", "next_page": "next"})
        assert other.requests == []


@pytest.mark.parametrize(
    ("query", "keys", "message"),
    [
        ("?t={since}", {"id": "id"}, "needs `id` and `updated`"),
        ("", {"id": "id", "updated": "at"}, "`updated` needs"),
        ("?t={since}", {"id": "id", "updated": "at", "where": "a > 1"}, "cannot go with it"),
        ("?p={page}", {}, "needs `next_page`"),
        ("{page}", {"next_page": "next"}, "whole value"),
        ("", {"next_page": "a[?"}, "not a JMESPath"),
    ],
)
def test_wrong_keys_are_refused(tmp_path, query, keys, message):
    with pytest.raises(ValidationError, match=message):
        Driver({"kind": "http", "url": f"http://127.0.0.1/{query}", **keys}, folder=tmp_path)
