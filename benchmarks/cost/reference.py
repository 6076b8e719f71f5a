"""The two baselines, written apart from the product: they share no code and no price table with it.

The reference gate pays Haiku, at each poll that finds something, for a 1,500-token rubric, the items and 50
tokens of answer. If triage wakes or is unsure, and for 5% of the other polls, it pays Opus for the cold
prefix, the same items and an answer. The audits are taken at their expected cost, so they add no noise.
The ungated agent pays Opus at each such poll, and caches its prefix for an hour if that is cheaper.

An answer is 800 tokens. With `terse`, it is priced as heartbeatd's is: 40 tokens for each item that is
dismissed, and 800 if any is needed. Both return dollars for all the seats together. Each source is a seat.
"""

import math
from collections import defaultdict

HAIKU_IN, HAIKU_OUT, OPUS_IN, OPUS_OUT, OPUS_READ, OPUS_WRITE = 0.10, 0.50, 4, 20, 0.20, 8


def reference_gate(arrivals, *, prefix: int, every: float = 60, terse: bool = False) -> float:
    millionths = 0.0
    for found in _polls(arrivals, every).values():
        chance_of_a_wake = 1 if any(map(_wakes, found)) else 0.05
        millionths += (1500 + _tokens(found)) * HAIKU_IN + 50 * HAIKU_OUT
        millionths += chance_of_a_wake * (prefix * OPUS_IN + _turn(found, terse))
    return millionths / 1e6


def ungated_agent(arrivals, *, prefix: int, every: float = 60, terse: bool = False) -> float:
    polls, last_call, cached = _polls(arrivals, every), {}, 0.0
    for source, at in sorted(polls):
        cached += OPUS_READ if at - last_call.get(source, -math.inf) <= 3600 else OPUS_WRITE
        last_call[source] = at
    turns = sum(_turn(found, terse) for found in polls.values())
    return (prefix * min(cached, len(polls) * OPUS_IN) + turns) / 1e6


def _polls(arrivals, every: float) -> dict:
    polls = defaultdict(list)
    for arrival in arrivals:
        polls[arrival.source, math.ceil(arrival.at / every) * every].append(arrival)
    return polls


def _wakes(arrival) -> bool:
    wake, confidence = arrival.triage_said or (arrival.wake, 1)
    return wake or confidence < 0.7


def _tokens(found) -> float:
    return sum(len(one.item.subject + one.item.text) for one in found) / 4


def _turn(found, terse: bool) -> float:
    """Price an Opus call without its prefix, in millionths of a dollar."""
    needed = sum(one.wake for one in found)
    answer = 800 * bool(needed) + 40 * (len(found) - needed) if terse else 800
    return _tokens(found) * OPUS_IN + answer * OPUS_OUT
