"""Gate 1: turns a triage answer into a verdict. An uncertain answer wakes the agent."""

from dataclasses import replace
from random import Random

from heartbeatd.base.text import one_line
from heartbeatd.config.model import Seat, Source
from heartbeatd.domain import PERSONAL, Item, QueuedItem, Verdict
from heartbeatd.llm.protocol import TriageAnswer

BATCH = 20
TEXT_LIMIT = 2000
_BULK_IN_FULL = 0.05
"""The share of bulk mail that is reviewed in full, which shows what headlines miss."""


def builtin(item: Item) -> Verdict:
    if item.bulk and not item.requested:
        # Nothing has read its text, so it is listed even if a reviewer dismisses its headline.
        return Verdict("sleep", "triage", "bulk: from a list or a bot", in_digest=True)
    return Verdict("triage", "triage", PERSONAL)


def from_answer(answer: TriageAnswer, threshold: float) -> Verdict:
    why = one_line(answer.why, 200) or "triage gave no reason"
    said = Verdict("sleep", "triage", why, said_wake=answer.wake, confidence=answer.confidence)
    if answer.wake:
        return replace(said, name="triage", simple=not answer.hard and answer.confidence >= threshold)
    if answer.confidence < threshold:
        return replace(said, name="fail_open", why=f"triage is only {answer.confidence:.0%} sure: {why}")
    return said


def routed(
    verdict: Verdict, queued: QueuedItem, seat: Seat, source: Source | None, random: Random
) -> Verdict:
    """Decide who reads an item next: the reviewer or the digest for a sleep, and maybe the screen."""
    for_models = source is None or source.keys.agent
    if verdict.name != "sleep":
        return replace(verdict, screened=seat.screens and for_models and not queued.always_told)
    if not (for_models and random.random() < seat.review_rate):
        return replace(verdict, in_digest=True)
    bulk = queued.item.bulk
    return replace(
        verdict,
        name="audit",
        sample_rate=seat.review_rate,
        review="bulk" if bulk else "personal",
        headline=bulk and random.random() >= _BULK_IN_FULL,
    )
