"""Cursors and paging."""

from datetime import timedelta

import pytest

from heartbeatd.adapter import Context
from heartbeatd_adapters.github import GitHub
from tests.fakes.server import Response
from tests.support.driver import Clock, Driver, sorted_texts
from tests.worlds.github import NOTIFIED, WATCHED

both_routes = pytest.mark.parametrize("keys", [NOTIFIED, WATCHED], ids=["notified", "watched"])


async def test_a_quiet_poll_is_free_even_after_a_restart(github, source):
    await source.restart()
    await source.poll()
    await source.poll()
    assert [status for path, status in github.statuses if path != "/user"] == [304] * 12


@pytest.mark.parametrize("thorough", [False, True])
async def test_quiet_polls_and_sweeps_return_the_same_cursor(github, driver, thorough):
    for _ in range(7):
        github.comment(github.open_issue("old"), "old")
        github.run("failure")
        github.publish_release(github.draft_release("v1"))
    context = Context(name="gh", now=github.clock, backfill_since=None, thorough=thorough, unseen=None)
    adapter = GitHub(driver().settings, context)
    changes = await adapter.changes(None)
    while changes.more:
        changes = await adapter.changes(changes.cursor)
    for _ in range(3):
        github.clock.advance(minutes=20)
        quiet = await adapter.changes(changes.cursor)
        assert quiet.cursor is changes.cursor
        assert quiet.items == []


async def test_a_baseline_is_cheap_and_lets_nothing_old_through_later(github, driver):
    for _ in range(20):
        github.clock.advance(minutes=1)
        comment = github.comment(issue := github.open_issue("old"), "old @owner")
        github.run("failure")
    source = driver()
    await source.poll()
    assert len(github.requests) <= 12
    github.edit(comment, "old @owner, edited")
    github.comment(issue, "new")
    github.comment(github.issues[-2], "new too")
    github.run("success")
    await source.poll(after=3600)
    assert set(sorted_texts(source.emitted)) == {"new", "new too"}


@both_routes
async def test_news_in_the_very_second_of_the_last_poll(github, driver):
    issues = [github.open_issue("old") for _ in range(5)]
    source = driver(thorough=True)
    await source.poll(after=0)
    for body in ("first", "second"):
        github.comment(issues[0], body)
        assert sorted_texts(await source.poll(after=0)) == [body]


async def test_backfill_reaches_only_as_far_as_asked(github, driver):
    issue = github.open_issue("too old")
    github.clock.advance(minutes=10)
    source = driver(backfill_since=github.clock())
    github.comment(issue, "recent")
    assert sorted_texts(await source.poll()) == ["recent"]


@both_routes
async def test_a_change_to_a_record_on_a_later_page_is_seen(github, source):
    github.burst(8)
    await source.poll()
    github.close(github.issues[0])
    assert sorted_texts(await source.poll()) == ["The issue was closed."]


@both_routes
async def test_a_backlog_comes_in_pages_that_survive_restarts(github, source):
    bodies = github.burst(160)
    pages = 0
    while await source.poll_page():
        pages += 1
        await source.restart()
    assert pages
    assert sorted_texts(source.emitted) == bodies
    assert len(source.stored_cursor) < 4000


@both_routes
async def test_a_record_that_jumps_to_the_top_during_a_walk_is_taken_whole(github, source):
    bodies = github.burst(160)
    assert await source.poll_page()
    github.comment(github.issues[1], "bump")
    await source.poll()
    await source.poll()
    assert sorted_texts(source.items) == ["bump", *bodies]


@pytest.mark.parametrize("keys", [WATCHED])
async def test_a_busy_hour_keeps_the_cursor_small_and_is_not_read_twice(github, source):
    for n in range(250):
        github.open_issue(str(n))
        github.clock.advance(seconds=1)
    await source.poll()
    github.open_issue("one more")
    await source.poll()
    assert len(source.emitted) == 251
    assert len(source.stored_cursor) < 7000


@both_routes
async def test_a_record_that_shows_up_late_is_seen(github, source):
    earlier = github.now()
    github.burst(2)
    await source.poll()
    late = github.open_issue("late")
    late.update(created_at=earlier, updated_at=earlier)
    github.threads[-1]["updated_at"] = earlier
    assert sorted_texts(await source.poll()) == ["late"]


@both_routes
@pytest.mark.parametrize("minutes", [-60, 60])
async def test_our_clock_may_be_an_hour_off(github, world, keys, tmp_path, minutes):
    source = Driver(world.table | keys, folder=tmp_path, clock=(ours := Clock()))
    ours.time = github.clock() + timedelta(minutes=minutes)
    await source.poll(after=0)
    issue = github.open_issue("first")
    github.clock.advance(hours=5)
    github.comment(issue, "second")
    assert sorted_texts(await source.poll(after=5 * 3600)) == ["first", "second"]


async def test_an_expired_page_link_restarts_the_walk(github, source):
    bodies = github.burst(8, reason=None)
    github.broken["^/repositories/"] = Response({"message": "Invalid cursor"}, 422)
    await source.poll()
    assert source.problem
    github.broken.clear()
    await source.poll()
    assert sorted_texts(source.items) == bodies


async def test_a_sweep_finds_a_slow_run_that_fails_on_a_later_page(github, source):
    slow = github.run(None)
    for _ in range(6):
        github.clock.advance(hours=1)
        github.run("success")
    await source.poll()
    slow.update(conclusion="timed_out", updated_at=github.now())
    assert await source.poll() == []
    assert len(await source.poll(after=1800)) == 1


@pytest.mark.parametrize("keys", [NOTIFIED])
async def test_notifications_are_now_and_then_fetched_without_an_etag(github, source):
    conditional = []
    for _ in range(4):
        await source.poll(after=900)
        conditional.append("If-None-Match" in github.requests[-1].headers)
    assert conditional == [True, False, True, False]


@pytest.mark.parametrize(("thorough", "asked"), [(False, 2), (True, 6)])
async def test_the_poll_interval_holds_back_notifications_alone(github, driver, thorough, asked):
    github.poll_interval = 180
    source = driver(thorough=thorough)
    for _ in range(6):
        await source.poll()
    assert github.calls_to("/notifications") == asked
    assert github.calls_to("/repos/acme/api/issues") == 6
