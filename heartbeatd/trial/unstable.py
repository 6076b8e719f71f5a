"""Shows how a source's content differed between two runs, and suggests `volatile` patterns to hide that."""

from contextlib import suppress
from dataclasses import dataclass, field

import tomlkit

from heartbeatd.adapter import ComparedText
from heartbeatd.base.errors import Failure
from heartbeatd.base.secrets import scrub
from heartbeatd.base.text import cut, printable
from heartbeatd.trial.patterns import patterns_for

_MAX_LINES = 200
_LONGEST_LINE = 2500


@dataclass(frozen=True)
class Unstable:
    summary: str
    lines: list[str] = field(default_factory=list)
    """The lines that differ, marked with - for the first run, and + for the second."""
    volatile: list[str] = field(default_factory=list)
    """The source's own patterns and the suggested ones. Empty if there is no suggestion."""
    toml: str = ""
    also_hides: int = 0
    """How many lines that did not differ would lose a part too."""


def unstable_between(before: ComparedText | None, after: ComparedText | None) -> Unstable | None:
    """Describe how the content of two runs differs, or return None if it does not."""
    if not before or not after or before.digest == after.digest:
        return None
    old_text, new_text = before.without(before.volatile), after.without(after.volatile)
    if old_text is None or new_text is None:
        return Unstable("it is too large to show how")
    old, new = scrub(old_text).split("\n"), scrub(new_text).split("\n")
    summary, diff = after.diff(list(filter(None, old)), list(filter(None, new)))
    changed = [line for line in diff.split("\n") if line.startswith(("-", "+"))]
    lines = [printable(cut(line, _LONGEST_LINE)) for line in changed[:_MAX_LINES]]
    with suppress(Failure, TimeoutError):  # a pattern that is too slow is no suggestion
        for added in _suggestions(old, new):
            volatile = (*after.volatile, *added)
            left = after.without(volatile) or ""
            if left == before.without(volatile) and (left or not after.expect_empty):
                hidden = _also_hidden(old, new, left)
                return Unstable(summary, lines, list(volatile), _as_toml(volatile), hidden)
    return Unstable(summary, lines)


def _suggestions(old: list[str], new: list[str]) -> list[list[str]]:
    """Suggest the patterns apart and then joined, since one may remove what another looks for."""
    patterns = patterns_for(old, new)
    return [patterns, ["|".join(patterns)]] if patterns else []


def _also_hidden(old: list[str], new: list[str], left: str) -> int:
    untouched = set(scrub(left).split("\n"))
    return sum(one == other and one not in untouched for one, other in zip(old, new, strict=True))


def _as_toml(patterns: tuple[str, ...]) -> str:
    quoted = [tomlkit.string(p, literal=p.isprintable() and "'" not in p).as_string() for p in patterns]
    if len(quoted) == 1:
        return f"volatile = [{quoted[0]}]"
    return "\n".join(["volatile = [", *(f"    {each}," for each in quoted), "]"])
