"""Decides what the owner's labels mean for a new item, and which of them a model is shown."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from heartbeatd.base.likeness import template
from heartbeatd.config.model import Source
from heartbeatd.domain import OWNER, Item, Lesson, QueuedItem, Verdict
from heartbeatd.gates.rules import passes_noise

_SHOWN = 5
_RELEVANT = 0.5
"""The least score that is shown. Half of the subjects' words in common reach it."""


def deciding(lessons: Iterable[Lesson]) -> Lesson | None:
    """Return the label that decides for a kind, given its labels newest first.

    The newest `noise` or `missed` decides, but a later `useful` cancels a `noise`.
    """
    wanted = False
    for lesson in lessons:
        if lesson.label != "useful":
            return None if wanted and lesson.label == "noise" else lesson
        wanted = True
    return None


def apply_label(lesson: Lesson, item: Item, source: Source) -> Verdict | None:
    """Return the verdict on an item that no rule decided, or None to leave it to triage."""
    who = "you" if lesson.made_by == OWNER else "your agent"
    why = f"like item {lesson.item}, which {who} marked {lesson.label}"
    if lesson.label == "missed":
        # It may have been the agent that dismissed the first. A forger must not get past the agent, though.
        return Verdict("rule", "feedback", why, always_told=not item.unverified)
    return None if passes_noise(item, source) else Verdict("sleep", "feedback", why, in_digest=True)


def most_relevant(
    lessons: Iterable[Lesson], batch: Sequence[QueuedItem], may_show: Callable[[Lesson], bool]
) -> list[Lesson]:
    """Pick the few labels nearest to any item of a batch, one for each kind. `lessons` are newest first."""
    items = [(queued.item, _words(queued.item.subject)) for queued in batch]
    kinds: dict[tuple[str, str | None], tuple[float, Lesson]] = {}
    for lesson in lessons:
        if (kind := (lesson.list_id or lesson.sender, lesson.likeness)) not in kinds:
            words = _words(lesson.subject)
            kinds[kind] = max(_score(lesson, words, *item) for item in items), lesson
    ranked = sorted(kinds.values(), key=lambda scored: -scored[0])
    return list(
        islice((lesson for score, lesson in ranked if score >= _RELEVANT and may_show(lesson)), _SHOWN)
    )


def _score(lesson: Lesson, its_words: set[str], item: Item, words: set[str]) -> float:
    same_sender = bool(lesson.sender) and lesson.sender == item.sender.casefold()
    same_list = bool(lesson.list_id) and lesson.list_id == item.list_id
    return (same_sender or same_list) + len(its_words & words) / max(len(its_words | words), 1)


def _words(subject: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]{3,}", template(subject)))
