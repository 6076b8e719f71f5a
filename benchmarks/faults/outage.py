"""What the disk and lock runs share: the database takes no write for a while, as items keep coming."""

from benchmarks.faults.stage import Stage

_TOLD_AFTER = 70
"""Seconds of an outage by which the owner must have heard of it."""


def survive(seed, seconds, kinds, obstacle, prepare=lambda stage: None):
    with Stage(seed, kinds) as stage:
        prepare(stage)
        stage.begin()
        stage.trickle(2 * len(kinds), 0.5)
        with obstacle(stage):
            stage.trickle(max(round(seconds), len(kinds)), seconds)
            held = stage.ledger.missing().total()
        recovered = stage.settle()
        result, told = stage.reckon(), stage.health_messages()
        if not held:
            result["faults"]["no_outage"] = True
        if len(told) > 1 or (seconds >= _TOLD_AFTER and not told):
            result["faults"]["told"] = len(told)
        return result | {"held_up": held, "recovered_seconds": recovered, "health_messages": told}
