"""Says what came of the told items: the share that was acted on, and how soon."""

from collections.abc import Mapping
from dataclasses import dataclass

from heartbeatd.base.text import counted, span
from heartbeatd.domain import DEALT_WITH

COUNTERS = ("followed", "acted", "acted_seconds", "unacted", DEALT_WITH)
MIN_UNACTED = 5
"""So many items must each have been left for a day before a source is named as never acted on."""


@dataclass(frozen=True)
class Acted:
    known: int
    """The told items of which the source has said whether they were acted on."""
    unknown: int
    items: int
    """Those that were answered, closed or cleared."""
    share: float | None
    mean_seconds: int | None
    never: bool
    dealt_with: int
    """Items that went to the digest, since the owner dealt with them while they waited."""

    @property
    def cell(self) -> str:
        if self.share is None:
            return "unknown" if self.unknown else "-"
        soon = "" if self.mean_seconds is None else f" in {span(self.mean_seconds)}"
        return f"{self.share:.0%}{soon}"

    @property
    def sentences(self) -> list[str]:
        soon = "" if self.mean_seconds is None else f", after {span(self.mean_seconds)} on average"
        sentences = {
            f"{self.items:,} of {counted(self.known, 'told item')} led to action{soon}.": self.known,
            f"What came of {counted(self.unknown, 'told item')} is unknown.": self.unknown,
            f"{counted(self.dealt_with, 'item')} went to the digest, already dealt with.": self.dealt_with,
        }
        return [sentence for sentence, count in sentences.items() if count]


def acted(total: Mapping[str, float]) -> Acted:
    known, items = round(total["followed"]), round(total["acted"])
    return Acted(
        known=known,
        unknown=max(round(total["at_once"] + total["late"] - total["unsent"]) - known, 0),
        items=items,
        share=round(items / known, 6) if known else None,
        mean_seconds=round(total["acted_seconds"] / items) if items else None,
        never=not (items or total[DEALT_WITH]) and total["unacted"] >= MIN_UNACTED,
        dealt_with=round(total[DEALT_WITH]),
    )
