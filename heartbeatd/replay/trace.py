"""The input of a backtest: items with their arrival times and labels."""

from dataclasses import dataclass

from heartbeatd.domain import Item


class ReplayError(Exception):
    """The backtest cannot go on. The message says why."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Arrival:
    item: Item
    at: float
    source: str = ""
    wake: bool | None = None
    """Its label: whether the owner needed to hear of it."""
    hard: bool = True
    triage_said: tuple[bool, float] | None = None
    """The `wake` and `confidence` that a model gave it when it really came."""
    reviewer_said: bool | None = None
    """Whether the reviewer or the screen needs it. By default, they agree with the label."""


@dataclass(frozen=True)
class Trace:
    arrivals: list[Arrival]
    caveats: tuple[str, ...] = ()
    """What had to be assumed or left out, as sentences."""
