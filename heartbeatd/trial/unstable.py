"""How whole content differed between two runs, and a `volatile` that the gate agrees would quiet it."""

from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass

import tomlkit

from heartbeatd.base.errors import Failure
from heartbeatd.base.secrets import scrub
from heartbeatd.base.text import cut, printable
from heartbeatd.trial.patterns import patterns_for
from heartbeatd_adapters.fallback.diff import Snapshot, unpack, without_volatile
from heartbeatd_adapters.fallback.lines import describe_change

_MAX_LINES = 200
_LONGEST_LINE = 2500


@dataclass(frozen=True)
class Unstable:
    summary: str
    lines: list[str] = field(default_factory=list)
    """Marked with - for the first run, and + for the second."""
    volatile: list[str] = field(default_factory=list)
    """The source's own patterns and the suggested ones. Empty if there is no suggestion."""
    toml: str = ""
    also_hides: int = 0
    """How many lines that did not differ would lose a part too."""


def compared_text(cursor: object) -> str | None:
    """None unless the source compares its whole content."""
    if not (snapshot := _snapshot_in(cursor)):
        return None
    text = unpack(snapshot, snapshot.volatile)
    return "(too large to show)" if text is None else text


def unstable_between(first: object, second: object) -> Unstable | None:
    before, after = _snapshot_in(first), _snapshot_in(second)
    if not before or not after or before.digest == after.digest:
        return None
    whole_old, whole_new = unpack(before, ()), unpack(after, ())
    if whole_old is None or whole_new is None:
        return Unstable("it is too large to show how")
    old, new = (scrub(unpack(each, each.volatile) or "").split("\n") for each in (before, after))
    summary, diff = describe_change(list(filter(None, old)), list(filter(None, new)))
    changed = [line for line in diff.split("\n") if line.startswith(("-", "+"))]
    lines = [printable(cut(line, _LONGEST_LINE)) for line in changed[:_MAX_LINES]]
    with suppress(Failure, TimeoutError):  # a pattern that is too slow is no suggestion
        for added in _suggestions(old, new):
            volatile = (*after.volatile, *added)
            left = without_volatile(whole_new, volatile)
            if left == without_volatile(whole_old, volatile) and (left or not after.expect_empty):
                hidden = _also_hidden(old, new, left)
                return Unstable(summary, lines, list(volatile), _as_toml(volatile), hidden)
    return Unstable(summary, lines)


def _suggestions(old: list[str], new: list[str]) -> list[list[str]]:
    """The patterns apart, and then as one, for when one removes what another looks for."""
    patterns = patterns_for(old, new)
    return [patterns, ["|".join(patterns)]] if patterns else []


def _also_hidden(old: list[str], new: list[str], left: str) -> int:
    untouched = set(scrub(left).split("\n"))
    return sum(one == other and one not in untouched for one, other in zip(old, new, strict=True))


def _snapshot_in(cursor: object) -> Snapshot | None:
    """Each source wraps the gate's memory in a cursor of its own."""
    if isinstance(cursor, Snapshot):
        return cursor
    parts = getattr(cursor, "__dict__", {}).values() if is_dataclass(cursor) else ()
    return next(filter(None, map(_snapshot_in, parts)), None)


def _as_toml(patterns: tuple[str, ...]) -> str:
    quoted = [tomlkit.string(p, literal=p.isprintable() and "'" not in p).as_string() for p in patterns]
    if len(quoted) == 1:
        return f"volatile = [{quoted[0]}]"
    return "\n".join(["volatile = [", *(f"    {each}," for each in quoted), "]"])
