"""Computes confidence intervals for rates, and formats percentages."""

from math import hypot, sqrt

MIN_AUDITS = 20
"""The minimum audits for a miss rate. With fewer, a clean record still allows one miss in six."""

_Z = 1.959964


def wilson(hits: float, total: float) -> tuple[float, float]:
    """The 95% Wilson score interval of `hits / total`. With nothing counted, it is 0 to 1."""
    if not total:
        return 0.0, 1.0
    centre, weight = hits + _Z**2 / 2, total + _Z**2
    spread = _Z * sqrt(hits * (total - hits) / total + _Z**2 / 4)
    return (centre - spread) / weight if hits else 0.0, (centre + spread) / weight if hits < total else 1.0


def predict(rate: float, sample: float, count: float) -> tuple[float, float, float]:
    """Predict the hits among `count` more items from a sample's rate, with a 95% prediction interval."""
    expected, chance = rate * count, _Z * sqrt(count * rate * max(1 - rate, 0))
    below, above = (hypot(count * (end - rate), chance) for end in wilson(min(rate, 1) * sample, sample))
    return expected, max(expected - below, 0), min(expected + above, count)


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.001 else f"{share:.1%}"
