"""How a call is repeated within its poll."""

import threading
from datetime import timedelta
from unittest.mock import Mock

import anyio
import pytest

from heartbeatd.adapter import Lasting, NeedsOperator, Retrier, RetryAt, Transient, in_thread
from heartbeatd.base import retries
from tests.support.driver import TRIES, Clock

BLIP = Transient("a blip")


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(retries, "time", Mock(monotonic=lambda: clock().timestamp()))
    return clock


@pytest.fixture
def pauses():
    return []


@pytest.fixture
async def retrier(clock, pauses):
    async def sleep(seconds):
        pauses.append(seconds)
        clock.advance(seconds=seconds)

    retrier = Retrier(clock, sleep)
    retrier.begin()
    return retrier


@pytest.fixture(params=["async", "blocking"])
def call(request, retrier):
    if request.param == "blocking":
        return lambda attempt: in_thread(lambda: retrier.call_blocking(attempt))
    return lambda attempt: retrier.call(lambda: in_thread(attempt))


async def tries_until_it_fails(call, failure):
    attempt = Mock(side_effect=failure)
    with pytest.raises(type(failure)):
        await call(attempt)
    return attempt.call_count


async def test_blips_are_waited_out_with_short_growing_pauses(call, pauses):
    assert await call(Mock(side_effect=[BLIP, BLIP, BLIP, "reply"])) == "reply"
    assert 0 < pauses[0] <= pauses[1] <= pauses[2] <= 1


async def test_a_short_limit_is_waited_out_in_full(call, clock):
    end = clock() + timedelta(seconds=5)
    assert await call(Mock(side_effect=[RetryAt("limited", end), "reply"])) == "reply"
    assert clock() > end


async def test_what_no_pause_would_mend_is_raised_at_once(call, clock, pauses):
    long_limit = RetryAt("limited", clock() + timedelta(seconds=6))
    for failure in (long_limit, NeedsOperator("revoked"), Lasting("too large")):
        assert await tries_until_it_fails(call, failure) == 1
    assert pauses == []


async def test_a_service_that_is_down_gets_single_tries_until_the_poll_after_it_answers(call, retrier):
    assert [await tries_until_it_fails(call, BLIP) for _ in range(2)] == [TRIES, 1]
    retrier.begin()
    assert await tries_until_it_fails(call, BLIP) == 1
    await call(Mock())
    assert await tries_until_it_fails(call, BLIP) == 1
    retrier.begin()
    assert await tries_until_it_fails(call, BLIP) == TRIES


async def test_a_limiter_can_forbid_a_repeat(retrier):
    def call(attempt):
        return retrier.call(lambda: in_thread(attempt), may_repeat=lambda: False)

    assert await tries_until_it_fails(call, BLIP) == 1


@pytest.mark.parametrize(("deadline", "expected"), [(60, [10, 10, 20]), (3600, [20, 20, 1200, 1180])])
async def test_hangs_are_tried_again_and_end_before_the_deadline(call, retrier, clock, deadline, expected):
    waits = []

    def hang():
        waits.append(retrier.timeout())
        clock.advance(seconds=waits[-1] + 0.001)
        raise BLIP

    with anyio.fail_after(deadline):
        retrier.begin()
        assert retrier.has_time()
        with pytest.raises(Transient):
            await call(hang)
    assert not retrier.has_time()
    assert waits == pytest.approx(expected, abs=2)


async def test_a_slow_command_gets_through_among_quick_ones_for_as_long_as_it_is_slow(retrier, clock):
    def search():
        retrier.call_blocking(sign_in)
        wait = retrier.timeout()
        clock.advance(seconds=min(wait, 25))
        if wait < 25:
            raise BLIP

    for tries in (3, 1, 1):
        sign_in = Mock()
        retrier.begin()
        await in_thread(lambda: retrier.call_blocking(search))
        assert sign_in.call_count == tries
    for _ in range(2):
        retrier.begin()
    assert retrier.timeout() == 20


async def test_an_abandoned_thread_makes_no_more_calls(retrier):
    attempt, abandoned, ended = Mock(), threading.Event(), threading.Event()

    def work():
        try:
            anyio.from_thread.run_sync(scope.cancel)
            abandoned.wait()
            retrier.call_blocking(attempt)
        finally:
            ended.set()

    with anyio.CancelScope() as scope:
        await in_thread(work)
    abandoned.set()
    await in_thread(ended.wait)
    attempt.assert_not_called()
