"""Gate 1: turns a triage answer into a verdict. An uncertain answer wakes the agent."""

from dataclasses import replace
from random import Random

from heartbeatd.base.text import one_line
from heartbeatd.config.model import Seat, Source
from heartbeatd.domain import Item, Verdict
from heartbeatd.llm.protocol import TriageAnswer

BATCH = 20
TEXT_LIMIT = 2000


def builtin(item: Item) -> Verdict:
    if item.bulk and not item.requested:
        return Verdict("sleep", "triage", "bulk: from a list or a bot")
    return Verdict("triage", "triage", "not from a list or a bot")


def from_answer(answer: TriageAnswer | None, threshold: float) -> Verdict:
    if answer is None:
        return Verdict("fail_open", "triage", "triage gave no valid verdict on it")
    why = one_line(answer.why, 200) or "triage gave no reason"
    said = Verdict("sleep", "triage", why, said_wake=answer.wake, confidence=answer.confidence)
    if answer.wake:
        return replace(said, name="triage", simple=not answer.hard and answer.confidence >= threshold)
    if answer.confidence < threshold:
        return replace(said, name="fail_open", why=f"triage is only {answer.confidence:.0%} sure: {why}")
    return said


def sampled(verdict: Verdict, seat: Seat, source: Source | None, random: Random) -> Verdict:
    """Decide whether to audit a sleeping item. All have the same chance, so the miss rate is unbiased."""
    auditable = seat.auditor and (source is None or source.keys.agent)
    if verdict.name == "sleep" and auditable and random.random() < seat.audit.rate:
        return replace(verdict, name="audit", sample_rate=seat.audit.rate)
    return verdict
