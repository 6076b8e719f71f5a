"""The daemon's clock is stepped an hour either way, while the services keep the true time."""

from itertools import cycle, islice

from benchmarks.faults.life import PATIENCE
from benchmarks.faults.stage import KINDS, Stage, untouched
from heartbeatd.base.units import HOUR
from tests.fakes.server import Response

_STEPS = (HOUR, -HOUR, -HOUR, HOUR)


def run(seed, size=12, kinds=KINDS):
    """`size` is the number of steps. Items must arrive after each, without waiting out the hour."""
    with Stage(seed, kinds) as stage:
        # A step must not pass for an outage of the agent: a second plain delivery rightly waits its turn.
        stage.configure(agent={"batch_wait": "0.3s", "cooldown": "0.5s", "fallback_after": "1d"})
        stage.begin()
        waits = []
        for step in islice(cycle(_STEPS), size):
            stage.trickle(len(kinds), stage.random.uniform(0.1, 1))
            _leave_a_retry_waiting(stage, ("notification", "agent")[len(waits) % 2])
            stage.step_daemon_clock(step)
            stage.trickle(len(kinds), 0.2)
            waits.append(stage.settle(PATIENCE / 2))
            if missing := stage.ledger.missing():
                return {"faults": {f"stalled after step {len(waits)} ({step:+})": dict(missing)}}
        return stage.reckon() | {
            "longest_wait_seconds": max(waits),
            "health_messages": stage.health_messages(),
        }


def _leave_a_retry_waiting(stage, failing):
    """Its backoff is then counted on the old clock."""
    event = "agent_failing" if failing == "agent" else "notify_failing"
    since = len(stage.daemon.events())
    stage.tap = lambda kind, answer: Response("", 503) if kind == failing else answer()
    stage.publish(1, ["webhook"], mattering=1)
    stage.daemon.wait_for(event, since)
    stage.tap = untouched
