"""`kill -9` at random moments, and inside each kind of call or just after its answer."""

import signal
import threading
import time
from collections import Counter
from itertools import cycle, islice

from benchmarks.faults.life import PATIENCE, wait_until
from benchmarks.faults.stage import KINDS, ImapTap, Stage, untouched
from tests.fakes.server import HANG

MOMENTS = ("source", "triage", "agent", "two wakes", "notification", "random")
_ITEMS_A_KILL = 20
_VIP_SHARE = 0.1


def run(seed, size=500, kinds=KINDS):
    """`size` is the number of kills."""
    with Stage(seed, kinds) as stage:
        ImapTap(stage)
        stage.begin()
        kills = Counter(_kill(stage, moment) for moment in islice(cycle(MOMENTS), size))
        behind, result = stage.ledger.missing().total(), stage.reckon()
        wakes_by_life = Counter(call.life for call in stage.ledger.in_flight_at_kills("agent"))
        return result | {
            "kills": dict(kills),
            "kills_amid_several_wakes": sum(wakes_by_life[life] > 1 for life in range(size)),
            "behind_at_last_kill": behind,
        }


class _Ambush:
    """A tap that lets a few calls of one kind pass, and kills the daemon in the next.

    With `hold_one`, the call before that gets no answer, so that the kill finds two in flight.
    """

    def __init__(self, stage, kind, *, spared, hold_one=False):
        self.spared, self.struck = spared, False
        self._daemon, self._kind, self._hold_one = stage.daemon, kind, hold_one
        self._delay = stage.random.choice([0, stage.random.uniform(0, 0.02)])

    def __call__(self, kind, answer):
        response = answer()
        if kind != self._kind or self.struck:
            return response
        if self.spared > 0:
            self.spared -= 1
        elif self._hold_one:
            self._hold_one = False
            return HANG
        else:
            self.struck = True
            _kill_after(self._delay, self._daemon)  # a moment later, the answer may or may not be committed
        return response


def _kill(stage, moment):
    """Says at what moment it came, which is a random one if the call that it waited for was never made."""
    daemon, random = stage.daemon, stage.random
    stage.tap = ambush = _ambush(stage, moment)
    if moment == "random":  # which may be during start-up
        _kill_after(random.uniform(0, 1.5), daemon)
    for _ in range(_ITEMS_A_KILL):
        if random.random() < _VIP_SHARE:
            stage.publish_from_vip()
        else:
            stage.publish(1)
        time.sleep(0.03 * daemon.alive)
    for _ in range(PATIENCE):
        if wait_until(lambda: not daemon.alive, 1):
            break
        ambush.spared = 0  # and the call that it waits for needs something to carry
        stage.publish(1, ["webhook"], mattering=1)
        stage.publish_from_vip()
    assert daemon.alive or ambush.struck or moment == "random", f"it died by itself: {daemon.events()[-3:]}"
    stage.tap = untouched
    stage.start()
    return moment if ambush.struck else "random"


def _ambush(stage, moment):
    random = stage.random
    if moment == "source":
        served = [kind for kind, made in stage.worlds.items() if made.server or kind == "imap"]
        return _Ambush(stage, random.choice(served), spared=random.randrange(3))
    if moment == "two wakes":
        return _Ambush(stage, "agent", spared=random.randrange(2), hold_one=True)
    return _Ambush(stage, moment, spared=random.randrange(2))


def _kill_after(seconds, daemon):
    if seconds:
        threading.Timer(seconds, daemon.signal, [signal.SIGKILL]).start()
    else:
        daemon.signal(signal.SIGKILL)
