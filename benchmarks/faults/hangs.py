"""Each kind of call hangs in turn, and the daemon's clocks skip to its deadline.

A skip would also fail every good call in flight, so one item travels at a time.
"""

import threading

from benchmarks.faults.life import PATIENCE
from benchmarks.faults.stage import KINDS, Stage, untouched
from heartbeatd.base.units import MINUTE
from tests.fakes.server import HANG

_TIMEOUT = 2 * MINUTE
"""A notification's deadline, which no key sets. The other calls are given the same."""
_GIVEN_UP = {
    "triage": {"event": "verdict", "verdict": "fail_open"},
    "agent": {"event": "agent_failing"},
    "notification": {"event": "notify_failing"},
}


def run(seed, size=1, kinds=KINDS):
    """`size` is the number of hangs in each kind of call over HTTP."""
    with Stage(seed, kinds) as stage:
        limit = {"timeout": _TIMEOUT}
        stage.configure(triage=limit, agent=limit, sources=dict.fromkeys(stage.worlds, limit))
        stage.begin()
        served = [kind for kind, made in stage.worlds.items() if made.server]
        said = {kind: _hang(stage, kind) for kind in [*served, *_GIVEN_UP] * size}
        result = stage.reckon()
        if told := stage.health_messages():
            result["faults"]["told_of_a_blip"] = told
        return result | {"said": said}


def _hang(stage, target):
    """Returns the reason that the daemon logs when it gives the call up."""
    hanging, since = threading.Event(), len(stage.daemon.events())

    def tap(kind, answer):
        response = answer()
        if kind != target or hanging.is_set():
            return response
        if calls := stage.ledger.calls.get(kind):
            calls[-1].spoiled = True
        hanging.set()
        return HANG

    stage.tap = tap
    if target in _GIVEN_UP:
        stage.publish(1, ["webhook"], mattering=1)
    assert hanging.wait(PATIENCE), f"no call to {target}"
    stage.pass_deadlines(_TIMEOUT)
    expected = _GIVEN_UP.get(target, {"event": "source_failing", "source": target})
    given_up = stage.daemon.wait_for(since=since, **expected)
    stage.tap = untouched
    if target not in _GIVEN_UP:
        stage.publish(1, [target], mattering=1)
    stage.pass_time(MINUTE)  # its backoff
    stage.settle()
    stage.await_rest()
    return given_up["why"]
