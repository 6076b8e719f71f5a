"""Gate 2: decides which items share a wake, and what the agent's reply means for each."""

from collections.abc import Sequence

from heartbeatd.base.text import cut, printable
from heartbeatd.config.model import Source
from heartbeatd.domain import Decision, Outcome, QueuedItem
from heartbeatd.llm.backend import Reply
from heartbeatd.llm.protocol import AgentAnswer, answers, is_prose

BATCH = 50
TEXT_LIMIT = 6000
_BATCH_TEXT = 120_000


def one_call_of(waiting: Sequence[QueuedItem]) -> list[QueuedItem]:
    batch, size = [], 0
    for queued in waiting[:BATCH]:
        if size < _BATCH_TEXT:
            batch.append(queued)
            size += min(len(queued.item.text), TEXT_LIMIT)
    return batch


def brief(source: Source, batch: Sequence[QueuedItem]) -> dict[str, object]:
    """Return the owner's description of a source, for the user turn."""
    keys = source.keys
    requested = any(queued.item.requested for queued in batch if queued.source == source.name)
    purpose = keys.purpose or ("The person asked to hear of every change here." if requested else "")
    said = {"purpose": purpose, "rubric": keys.rubric, "rejected": keys.rejected}
    return {key: value for key, value in said.items() if value}


def bypassed(batch: Sequence[QueuedItem], reason: str) -> list[Outcome]:
    return [Outcome(queued, "bypassed", reason) for queued in batch]


def may_be_silenced(outcome: Outcome, batch: Sequence[QueuedItem]) -> bool:
    """Say whether another sender's text may have made the agent dismiss a keyword or threshold item."""
    queued = outcome.queued
    if outcome.decision != "dismissed" or outcome.told or not (queued.keyword or queued.item.requested):
        return False
    return not all(_same_sender(other, queued) for other in batch if other is not queued)


def _same_sender(other: QueuedItem, queued: QueuedItem) -> bool:
    """Say whether `other` is known to share a sender. One source's own reports need not name theirs."""
    known = (other.item.sender or other.item.requested) and not other.item.unverified
    return bool(known) and (other.source, other.item.sender) == (queued.source, queued.item.sender)


def read_reply(batch: Sequence[QueuedItem], reply: Reply, *, outside: bool) -> list[Outcome]:
    """Map the agent's reply to outcomes. With `outside`, the owner's own agent may answer in prose."""
    if reply.unusable:
        return bypassed(batch, f"the agent {reply.unusable}")
    if reply.handed_over:
        reason = "the agent delivered its answer" if reply.delivered else "its delivery is not confirmed"
        return [Outcome(queued, "handed_over", reason, reply.delivered) for queued in batch]
    verdicts = answers(reply.text, AgentAnswer)
    if verdicts is None and outside and is_prose(reply.text):
        return [Outcome(queued, "needed", _tidy(reply.text)) for queued in batch]
    if verdicts is None:
        return bypassed(batch, "the agent's answer is not the JSON that was asked for")
    outcomes = []
    for queued in batch:
        if verdict := verdicts.get(str(queued.id)):
            decision: Decision = "needed" if verdict.needed else "dismissed"
            outcomes.append(Outcome(queued, decision, _tidy(verdict.message or "")))
        else:
            outcomes += bypassed([queued], "the agent gave no valid verdict on it")
    return outcomes


def _tidy(message: str) -> str:
    return printable(cut(message.strip(), 8000))
