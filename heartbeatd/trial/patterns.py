"""Builds narrow regular expressions for what differs between two texts: a label, then a kind of value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

import regex

_MAX_PATTERNS = 8
_MAX_PLACES = 20_000
_LABEL_TOKENS = 8
_LONGEST_CONTEXT = 80
_SECONDS = 2

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_DATE = rf"""(?:{_WEEKDAY},?\ )?
    (?: \d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}} | \d\d?[ /-]{_MONTH}[ /-]\d{{4}}
      | {_MONTH}\ +\d\d?(?:,?\ \d{{4}})? )"""
_CLOCK = r"""\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? (?:\s?[AaPp][Mm]\b)?
    (?: Z | \ ?[+-]\d\d:?\d\d | \ (?:UTC|[A-Z]{2,3}T)\b )?"""
# A time takes its date with it, which would change at midnight.
_TOKEN = regex.compile(
    rf"""(?P<time> \b(?:{_DATE}|{_WEEKDAY})(?:[T:]|,?\ +|,?\ at\ ){_CLOCK}(?:\ \d{{4}}\b)? | \b{_CLOCK} )
      | (?P<id> \b\p{{AHex}}{{8}}(?:-\p{{AHex}}{{4}}){{3}}-\p{{AHex}}{{12}}\b
              | \b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{{6,}}\b
              | (?<![\w+/-])(?=[\w+/-]*\d)(?=[\w+/-]*[a-z])(?=[\w+/-]*[A-Z])[\w+/-]{{16,}}=* )
      | (?P<number> (?:(?<![\w-])-)? (?: \d{{1,3}}(?:,\d{{3}})+(?!\d) | \d+ ) (?:\.\d+)* )
      | (?P<word> \w+ ) | (?P<space> \s+ ) | (?P<sign> . )""",
    regex.VERBOSE,
)
_EPOCH = r"\d{10,}"
_VALUES = ("time", "id", "number")
_CLASSES = (r"[0-9a-f]+", r"[0-9a-f-]+", r"\w+", r"[\w+/=-]+", r"\S+")


class _Token(NamedTuple):
    kind: str
    text: str


class _Place(NamedTuple):
    """A run of tokens that differs, in a line of the second text."""

    line: int
    tokens: list[_Token]
    start: int
    end: int
    value: str
    """A pattern for both of its values."""
    is_prose: bool

    @property
    def column(self) -> int:
        return len(_text(self.tokens[: self.start]))


def patterns_for(old: list[str], new: list[str]) -> list[str]:
    """Return patterns for the differences, or none if lines came, went or moved, or too much differs."""
    if len(old) != len(new) or Counter(old) == Counter(new):
        return []
    changed = [line for line in range(len(new)) if old[line] != new[line]]
    places: list[_Place] = []
    for line in changed:
        places += _places(line, _tokens(old[line]), _tokens(new[line]))
        if len(places) > _MAX_PLACES:
            return []
    scrolled = not {old[line] for line in changed}.isdisjoint(new[line] for line in changed)
    if scrolled and any(place.is_prose for place in places):
        return []

    wanted = {(place.line, place.column): place for place in places}
    patterns, covered = list[str](), set[tuple[int, int]]()
    for spot, place in wanted.items():
        if spot in covered:
            continue
        matches = {pattern: _spots(pattern, new) for pattern in _candidates(place)}
        fitting = [pattern for pattern, spots in matches.items() if spot in spots]
        if not fitting or len(patterns) == _MAX_PATTERNS:
            return []
        patterns.append(min(fitting, key=lambda pattern: len(matches[pattern] - wanted.keys())))
        covered |= matches[patterns[-1]]
    return patterns


def _tokens(line: str) -> list[_Token]:
    return [_Token(str(found.lastgroup), found[0]) for found in _TOKEN.finditer(line, timeout=_SECONDS)]


def _places(line: int, old: list[_Token], new: list[_Token]) -> Iterator[_Place]:
    """Work from the right, so that no pattern removes what a later one looks behind for."""
    shift = len(old) - len(new)
    for start, end in reversed(_differing(old, new)):
        # In a table, the padding gives way as the value grows.
        if start and _is_padding(new[start - 1]):
            start -= 1
        before, after = old[start : end + shift], new[start:end]
        is_prose = not any(token.kind in _VALUES for token in before + after)
        yield _Place(line, new, start, end, _value(before, after), is_prose)


def _differing(old: list[_Token], new: list[_Token]) -> list[tuple[int, int]]:
    """Find the spans of `new`: each run that differs if the tokens line up, else one that covers all."""
    pairs = list(zip(old, new, strict=False))
    lined_up = all(one == other or "sign" not in (one.kind, other.kind) for one, other in pairs)
    if len(old) == len(new) and lined_up:
        differs = [one != other for one, other in pairs]
        runs = [list(run) for unlike, run in groupby(range(len(new)), differs.__getitem__) if unlike]
        return [(run[0], run[-1] + 1) for run in runs]
    start = _shared(old, new)
    end = len(new) - _shared(old[start:][::-1], new[start:][::-1])
    while start and new[start - 1].kind not in ("space", "sign"):
        start -= 1
    while end < len(new) and new[end].kind not in ("space", "sign"):
        end += 1
    return [(start, end)]


def _value(old: list[_Token], new: list[_Token]) -> str:
    """Return the narrowest pattern that is likely to fit the next value too."""
    texts = _text(old), _text(new)
    shapes = [_shape(each) for each in (new, old) if not any(t.kind in ("word", "id") for t in each)]
    blanks = r"\s+" if texts[1][:1].isspace() else ""
    choices = (*filter(None, shapes), *(blanks + each for each in _CLASSES))
    return next((choice for choice in choices if all(regex.fullmatch(choice, text) for text in texts)), ".*")


def _candidates(place: _Place) -> Iterator[str]:
    """List candidate patterns, from the shortest label to the whole line."""
    left, right = place.tokens[: place.start], place.tokens[place.end :]
    label, trail = _label(left[::-1])[::-1], _label(right)
    named, followed = (any(token.kind == "word" for token in each) for each in (label, trail))
    if not (named or followed) and (place.is_prose or place.value == ".*"):
        return  # with no label, it would hide whole lines
    ahead = r"(?=\s*$)"
    if right:
        ahead = f"(?={_shape(trail)})" if trail else ""
    if named:
        needs_an_end = place.value == ".*" and right
        yield _behind(_shape(label), whole=label == left) + place.value + (ahead if needs_an_end else "")
    if len(_text(left)) <= _LONGEST_CONTEXT:
        for context in (_shape(left), _escaped(_text(left))):
            yield _behind(context, whole=True) + place.value + ahead
    else:
        yield _behind(_shape(label), whole=False) + place.value + ahead


def _label(outward: list[_Token]) -> list[_Token]:
    """Find the label: the nearest words, and what lies between them and the value."""
    words = [at for at, token in enumerate(outward[: 2 * _LABEL_TOKENS]) if token.kind == "word"]
    if not words:
        return list(takewhile(lambda token: token.kind not in _VALUES, outward[:_LABEL_TOKENS]))
    phrase = takewhile(lambda token: token.kind not in _VALUES, outward[words[0] :][:_LABEL_TOKENS])
    label = outward[: words[0]] + list(phrase)
    while len(label) < len(outward) and label[-1].kind != "word":
        label.pop()
    return label


def _behind(context: str, *, whole: bool) -> str:
    return f"(?<={'^' * whole}{context})" if context else "^" * whole


def _shape(tokens: Sequence[_Token]) -> str:
    """Build a pattern that matches words literally, and values by their kind."""

    def shape(token: _Token) -> str:
        if token.kind == "id":
            return r"[\w+/=-]+"
        if token.kind == "number" and regex.fullmatch(_EPOCH, token.text):
            return _EPOCH
        if token.kind == "number":
            marks = "".join(mark for mark in ",." if mark in token.text)
            return "-?" * token.text.startswith("-") + (rf"[\d{marks}]+" if marks else r"\d+")
        if token.kind == "time":
            parts = regex.findall(r"\d+|[A-Za-z]+|\s+|.", token.text)
            return "".join(map(_time_shape, parts))
        return r"\s+" if _is_padding(token) else _escaped(token.text)

    return "".join(map(shape, tokens))


def _time_shape(part: str) -> str:
    if part.isalpha():
        return part if len(part) == 1 else r"\w+"
    return r"\d+" if part.isdigit() else r"\s+" if part.isspace() else _escaped(part)


def _escaped(text: str) -> str:
    """Escape text only where a pattern needs it, and write control characters as codes."""
    text = regex.sub(r"[][\\.^$*+?{}()|]", r"\\\g<0>", text)
    return "".join(c if c.isprintable() and c != "'" else _code(ord(c)) for c in text)


def _code(point: int) -> str:
    return f"\\x{point:02x}" if point < 256 else f"\\U{point:08x}"


def _spots(pattern: str, lines: list[str]) -> set[tuple[int, int]]:
    find = regex.compile(pattern).finditer
    return {(at, found.start()) for at, line in enumerate(lines) for found in find(line, timeout=_SECONDS)}


def _is_padding(token: _Token) -> bool:
    return token.kind == "space" and len(token.text) > 1


def _shared(old: list[_Token], new: list[_Token]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))


def _text(tokens: Sequence[_Token]) -> str:
    return "".join(token.text for token in tokens)
