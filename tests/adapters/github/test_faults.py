"""Rate limits and failures."""

import logging
import random

import pytest

from heartbeatd.adapter import Failure, RetryAt, Transient
from tests.fakes.github import TOKEN, FakeGitHub
from tests.fakes.server import CUT_OFF, RESET, Response
from tests.support.driver import TRIES, sorted_texts
from tests.worlds.github import NOTIFIED

DOWN = Response("oops", 502)


async def test_running_out_of_requests_keeps_progress_and_waits_for_the_reset(github, source):
    bodies = github.burst(10)
    github.remaining = 9
    assert await source.poll()
    assert isinstance(source.problem, RetryAt)
    assert source.problem.at == github.reset
    assert 403 not in [status for _, status in github.statuses]
    await source.poll(after=3600)
    assert sorted_texts(source.items) == bodies


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (403, "You have exceeded a secondary rate limit", {"Retry-After": "120"}, 120),
        (403, "You have exceeded a secondary rate limit", {}, 60),
        (429, "Too many requests", {}, 60),
        (403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1"}, 60),
        (403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "9" * 13}, 3600),
    ],
)
async def test_a_rate_limit_stops_the_poll_at_once(github, source, status, message, headers, seconds):
    github.broken["."] = Response({"message": message}, status, headers)
    with pytest.raises(RetryAt) as limit:
        await source.poll()
    assert (limit.value.at - github.clock()).total_seconds() == seconds
    assert len(github.statuses) == 1


@pytest.mark.parametrize("keys", [NOTIFIED])
async def test_details_that_fail_are_waited_for_and_block_nothing(github, source):
    github.open_issue("other")
    github.open_issue("delayed", "boss")
    github.broken["/issues/3"] = DOWN
    assert sorted_texts(await source.poll()) == ["other"]
    assert isinstance(source.problem, Transient)
    github.broken.clear()
    await source.restart()
    assert [(item.text, item.sender) for item in await source.poll()] == [("delayed", "github:boss")]
    assert source.problem is None


@pytest.mark.parametrize("keys", [NOTIFIED])
async def test_details_that_keep_failing_are_done_without(github, source):
    github.burst(25)
    github.broken["^/repos/"] = DOWN
    assert await source.poll() == []
    for _ in range(2):
        await source.poll(after=900)
    assert [bool(item.degraded) for item in source.items] == [True] * 25
    assert source.problem is None


async def test_nothing_is_lost_when_a_fifth_of_the_calls_fail(github, source):
    chance = random.Random(1)
    answer = github.handle
    github.handle = lambda request: (
        chance.choice([DOWN, RESET, CUT_OFF]) if chance.random() < 0.2 else answer(request)
    )
    bodies = [f"news {n:02}" for n in range(30)]
    for body in bodies:
        if chance.random() < 0.5:
            github.open_issue(body, reason=chance.choice(["subscribed", None]))
        else:
            github.comment(chance.choice(github.issues), body)
        try:
            await source.poll()
        except Failure:
            await source.restart()
    github.handle = answer
    await source.poll()
    await source.poll()
    assert sorted_texts(source.items) == bodies


@pytest.mark.parametrize("way", ["subject", "link", "redirect"])
async def test_the_token_goes_to_no_other_server(github, source, way):
    with FakeGitHub(github.clock) as other:
        url = f"{other.api}/repos/acme/api/issues/1"
        if way == "subject":
            github.notify("Elsewhere", "Issue", "subscribed", url)
        elif way == "link":
            github.broken["/issues$"] = Response([], headers={"Link": f'<{url}>; rel="next"'})
        else:
            github.broken["/issues$"] = Response({}, 301, {"Location": url})
        items = await source.poll()
    assert other.requests == []
    assert "another server" in items[0].degraded if way == "subject" else "base_url" in str(source.problem)


@pytest.mark.parametrize(
    "reply",
    [
        Response({}, 202),
        Response({}, 307, {"Location": "/api/v3/user"}),
        Response({"message": "Hello"}),
        Response("null"),
        Response("[" * 100_000),
        Response([], headers={"X-RateLimit-Reset": "soon"}),
    ],
    ids=["202", "307", "object", "null", "deep", "header"],
)
async def test_an_odd_reply_is_a_problem_and_the_sdk_adds_no_tries(github, source, reply):
    github.broken["/issues$"] = reply
    await source.poll()
    assert isinstance(source.problem, Transient)
    assert github.calls_to("/repos/acme/api/issues") == TRIES


async def test_a_circle_of_redirects_ends(github, source):
    github.broken["/issues$"] = Response({}, 301, {"Location": f"{github.api}/back"})
    github.broken["/back$"] = Response({}, 301, {"Location": f"{github.api}/issues"})
    await source.poll()
    assert "circle" in str(source.problem)


async def test_the_sdk_logs_no_body(github, source, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, logger="github")
    github.open_issue("confidential")
    assert await source.poll()
    assert "confidential" not in caplog.text
    assert TOKEN not in caplog.text
