"""Suggests rules from the owner's repeated corrections, without applying them."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from sqlite3 import Connection
from typing import TYPE_CHECKING, Literal

from heartbeatd.store import feedback

if TYPE_CHECKING:
    from heartbeatd.config.model import Config

MISSES_FOR_A_VIP = 2
NOISE_TO_IGNORE = 3
"""The noise labels needed for an ignore rule. It is more than for a VIP, since a wrong one loses items."""

_ONE_SENDER = re.compile(r"""[^\s*,;<>"\\]+[@:][^\s*,;<>"\\]+""")
"""Matches a literal address. Senders choose their address, and a `*` in a rule would match many."""


@dataclass(frozen=True)
class Suggestion:
    seat: str
    source: str
    rule: Literal["vips", "ignore"]
    sender: str
    corrections: int

    @property
    def advice(self) -> str:
        table = "rules" if self.seat == "default" else f"seats.{self.seat}.rules"
        label = "wanted, but kept from you" if self.rule == "vips" else "noise"
        return f'Add "{self.sender}" to {table}.{self.rule}: {self.corrections:,} of its items were {label}.'


def suggest(db: Connection, seats: Collection[str]) -> list[Suggestion]:
    """Suggest rules, most corrected sender first. One contrary label rules a sender out."""
    found = []
    for its in feedback.by_sender(db, seats):
        if not _ONE_SENDER.fullmatch(its.sender):
            continue
        if its.missed >= MISSES_FOR_A_VIP and not its.unwanted:
            found.append(Suggestion(its.seat, its.source, "vips", its.sender, its.missed))
        elif its.needless >= NOISE_TO_IGNORE and not its.wanted:
            found.append(Suggestion(its.seat, its.source, "ignore", its.sender, its.needless))
    return sorted(found, key=lambda suggestion: -suggestion.corrections)


def still_open(suggestions: Iterable[Suggestion], config: "Config") -> Iterator[Suggestion]:
    """Drop the suggestions that the config already follows, or that a VIP rule would override."""
    from heartbeatd.domain import Item
    from heartbeatd.gates.rules import apply_rules

    def changes_something(suggestion: Suggestion) -> bool:
        if not (source := config.sources.get(suggestion.source)):
            return False
        verdict = apply_rules(Item(id="", sender=suggestion.sender), source)
        return not (verdict and (verdict.vip or verdict.name == suggestion.rule))

    return filter(changes_something, suggestions)
