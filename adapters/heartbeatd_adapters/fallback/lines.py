"""Builds a readable diff of two lists of lines, at a bounded cost."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher
from itertools import zip_longest

from heartbeatd_adapters.fallback.content import cut

BETWEEN_HUNKS = "…"
_CONTEXT_LINES = 2
_CONTEXT_CHARACTERS = 120
_LONGEST_LINE = 2000
_MAX_STEPS = 500_000


def describe_change(old: list[str], new: list[str]) -> tuple[str, str]:
    """A count of the changed lines, and those lines marked with - and +."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    start, end = max(0, start - _CONTEXT_LINES), max(0, end - _CONTEXT_LINES)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    before, after = Counter(old), Counter(new)
    net = list(_replaced(list((before - after).elements()), list((after - before).elements())))
    try:
        lines = list(_in_place(old, new))
    except _TooCostly:  # this way gives no context, but takes linear time
        lines = net
    if not net:
        return "lines moved", cut("\n".join(["The same lines came in another order.", *lines]))
    marks, moved = Counter(line[0] for line in lines), ""
    if marks["+"] + marks["-"] > 2 * len(net):  # most of the diff is moves, which would bury the rest
        marks, moved = Counter(line[0] for line in net), ", others moved"
        lines = [*(f"{'Added' if line[0] == '+' else 'Removed'}:{line[1:]}" for line in net), *lines]
    added = f"{marks['+']:,} line{'' if marks['+'] == 1 else 's'} added"
    return f"{added}, {marks['-']:,} removed{moved}", cut("\n".join(lines))


class _TooCostly(Exception):
    pass


_Trail = tuple[Match, "_Trail"] | None


class _FewestEdits(SequenceMatcher[str]):
    """Aligns by Myers's algorithm. difflib's own can take cubic time, and misaligns repetitive JSON."""

    a: list[str]
    b: list[str]

    def get_matching_blocks(self) -> list[Match]:
        old, new = self.a, self.b
        furthest: dict[int, tuple[int, _Trail]] = {1: (0, None)}  # by diagonal: old index less new index
        steps_left = _MAX_STEPS + len(old)
        edits = 0
        while True:
            for diagonal in range(-edits, edits + 1, 2):
                inserting = furthest.get(diagonal + 1, (-1, None))
                deleting = furthest.get(diagonal - 1, (-1, None))
                start, trail = inserting if inserting[0] > deleting[0] else (deleting[0] + 1, deleting[1])
                end = start
                while end < len(old) and end - diagonal < len(new) and old[end] == new[end - diagonal]:
                    end += 1
                if end > start:
                    trail = Match(start, start - diagonal, end - start), trail
                if end >= len(old) and end - diagonal >= len(new):
                    blocks = [Match(len(old), len(new), 0)]
                    while trail:
                        block, trail = trail
                        blocks.append(block)
                    return blocks[::-1]
                furthest[diagonal] = end, trail
                steps_left -= 1 + end - start
                if steps_left < 0:
                    raise _TooCostly
            edits += 1


def _in_place(old: list[str], new: list[str]) -> Iterator[str]:
    for number, hunk in enumerate(_FewestEdits(None, old, new).get_grouped_opcodes(_CONTEXT_LINES)):
        if number:
            yield BETWEEN_HUNKS
        for kind, old_start, old_end, new_start, new_end in hunk:
            if kind == "equal":
                yield from (f"  {cut(line, _CONTEXT_CHARACTERS)}" for line in old[old_start:old_end])
            else:
                yield from _replaced(old[old_start:old_end], new[new_start:new_end])


def _replaced(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield removed and added lines. Long runs alternate, so a truncated diff still shows additions."""
    if len(old) <= 10:
        yield from (_shown("-", line, other) for line, other in zip_longest(old, new, fillvalue="") if line)
        yield from (_shown("+", line, other) for line, other in zip_longest(new, old, fillvalue="") if line)
        return
    for start in range(0, max(len(old), len(new)), 10):
        yield from _replaced(old[start : start + 10], new[start : start + 10])


def _shown(mark: str, line: str, other: str) -> str:
    """Format a diff line. A very long one starts just before it differs from `other`."""
    if len(line) > _LONGEST_LINE and (skip := _shared_start(line, other) - _CONTEXT_CHARACTERS) > 0:
        line = f"…{line[skip:]}"
    return f"{mark} {cut(line, _LONGEST_LINE)}"


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
