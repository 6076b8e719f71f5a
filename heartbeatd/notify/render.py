"""Renders notifications as plain text that reads well on a phone, and fits the service that carries it."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from heartbeatd.base.likeness import template
from heartbeatd.base.text import counted, cut, one_line
from heartbeatd.domain import Line, Notification, Priority
from heartbeatd.notify.services import Extras, Level

_IN_FULL = 5
_IN_BRIEF = 20
_WHOLE = 10_000
_SHORT_POST = 400
_SHORT_NOTE = 80
_ROOM_TO_SPARE_ONE = 1000
# Chat services interpret these in any text as a disguised link or a mention of the whole channel.
_LIVE_MARKUP = re.compile(
    r"(?<=\])(?=\()|(?<=<)(?=[!@#/a-z])|(?<!\w@)(?<=@)(?=(?:everyone|here|all|channel)\b)", re.IGNORECASE
)


class Post(NamedTuple):
    title: str
    body: str


class Capacity(NamedTuple):
    """How much one post to a service holds."""

    limit: int = 24_000
    size: Callable[[str], int] = len
    """Measures text as the service counts it, once it is encoded and escaped."""
    includes_title: bool = False


class _Detail(NamedTuple):
    """How much is said of each item."""

    excerpt: int = _WHOLE
    message: int = _WHOLE
    by_subject: float = math.inf
    """So many items with one sender and one subject, apart from its numbers, share a line."""
    by_sender: float = math.inf
    links: bool = True


class _Block(NamedTuple):
    text: str
    items: int = 0
    gap: str = "\n\n"


_DETAILS = (
    _Detail(),
    _Detail(120),
    _Detail(120, 2000, by_subject=20),
    _Detail(60, 600, by_subject=5),
    _Detail(0, 200, by_subject=2),
    _Detail(0, 0, 2, by_sender=50),
    _Detail(0, 0, 2, by_sender=10, links=False),
    _Detail(0, 0, 2, by_sender=2, links=False),
)
_SPARED = _Detail(120, 600)
"""The least that is said of the first few pressing items, whatever storm shares their message."""


def render(
    notes: Sequence[Notification],
    capacity: Capacity = Capacity(),  # noqa: B008 (immutable)
    max_posts: int = 1,
    *,
    excerpts: bool = True,
    public_url: str | None = None,
    pages: Mapping[int, str] | None = None,
    ref: str = "",
) -> list[Post]:
    """Return the fullest form that fits in `max_posts`. If none does, say how many items are left out.

    Shorter excerpts are preferred to a second post. `pages` has a link for each item, and each post ends in
    `ref`, if there is one. Without `excerpts`, nothing of an item's text is shown.
    """
    notes = _titled(notes) if excerpts else notes
    title, footer = _inert(title_of(notes)), ref and f"\n\n{ref}"
    room = capacity.limit - capacity.size(footer)
    if capacity.includes_title:
        title = _start(title, room * 2 // 5, capacity.size)
        # Apprise may add markup around it.
        room -= capacity.size(f"{title} (1/3)\r\n") + len("<b></b><br />")
    where = f"{public_url.rstrip('/')}/items" if public_url else ""
    where = where if 0 < capacity.size(where) < room // 4 else "heartbeatd items"
    blocks, longest = [], max((len(line.message) for note in notes for line in note.lines), default=0)
    for detail, posts in ((_DETAILS[0], 1), (_DETAILS[1], 1), *((one, max_posts) for one in _DETAILS)):
        blocks = list(_blocks(notes, detail, pages or {}, excerpts, room))
        is_abridged = longest > detail.message or any(block.items > 1 for block in blocks)
        pointer = [_Block(_more(0, where), gap="\n")] * is_abridged
        bodies, left = _packed(blocks + pointer, room, capacity.size, posts)
        if not left:
            break
    else:
        room -= capacity.size(_more(sum(block.items for block in blocks), where))
        bodies, left = _packed(blocks, room, capacity.size, max_posts)
        bodies[-1] += _more(sum(block.items for block in left), where) if any(n.lines for n in notes) else "…"
    numbers = [f" ({n}/{len(bodies)})" * (len(bodies) > 1) for n in range(1, len(bodies) + 1)]
    return [Post(title + n, (body + footer).strip()) for n, body in zip(numbers, bodies, strict=True)]


def short_forms(notes: Sequence[Notification], capacity: Capacity, ref: str) -> list[Post]:
    """Return what to try on a service that refuses a message. The last form has no word from outside."""
    small = capacity._replace(limit=min(capacity.limit, _SHORT_POST))
    short = render(notes, small, excerpts=False, ref=ref)
    ids = [line.item for note in notes for line in note.lines if line.item]
    what = counted(len(ids), "item") if ids else counted(len(notes), "notice")
    see = f"why {ids[0]}" if len(ids) == 1 else "items" if ids else "status"
    body = f"The full text was refused. See: heartbeatd {see}\n\n{ref}".strip()
    return [*short, Post(f"heartbeatd: {what}", body)]


def extras_of(notes: Sequence[Notification]) -> Extras:
    """Return the level of a message's loudest part, and the link if all its items share one."""
    levels = set(map(_level, notes))
    urls = {line.url for note in notes for line in note.lines}
    level: Level = "high" if "high" in levels else "normal" if "normal" in levels else "low"
    return Extras(level, urls.pop() if len(urls) == 1 and all(note.lines for note in notes) else "")


def _level(note: Notification) -> Level:
    if note.low or note.kind == "digest":
        return "low"
    if {note.priority, *(line.priority for line in note.lines)} & {Priority.URGENT, Priority.VIP}:
        return "high"
    is_catch_up = note.lines and all(line.late and not line.caught_late for line in note.lines)
    return "low" if is_catch_up and note.priority != Priority.RELEASED else "normal"


def _titled(notes: Sequence[Notification]) -> list[Notification]:
    return [
        replace(note, lines=[line._replace(headline=line.title or line.headline) for line in note.lines])
        for note in notes
    ]


def _more(items: int, where: str) -> str:
    return f"\nand {items:,} more: {where}" if items else f"\nMore: {where}"


def title_of(notes: Sequence[Notification]) -> str:
    """Return a message's title, from the headlines as they are stored, which may be logged."""
    if len(notes) == 1 and notes[0].title:
        return notes[0].title
    wakes = [line for note in notes if not note.title for line in note.lines]
    if not wakes:
        return f"heartbeatd: {counted(len(notes), 'notice')}"
    catch_up = "Catch-up: " if all(line.late for line in wakes) else ""
    if all(line.caught_late for line in wakes):
        catch_up = "Caught late: "
    more = f" (+{len(wakes) - 1} more)" if wakes[1:] else ""
    return f"{catch_up}{one_line(wakes[0].headline, 120)}{more}"


def _blocks(
    notes: Sequence[Notification], detail: _Detail, pages: Mapping[int, str], excerpts: bool, room: int
) -> Iterator[_Block]:
    """Yield the message's paragraphs. What comes first is what survives a cut, so a digest comes last."""
    parts = [
        replace(note, priority=max(priority, note.priority * bool(note.title)), lines=list(lines))
        for note in notes
        for priority, lines in (groupby(note.lines, lambda line: line.priority) if note.lines else [(0, ())])
    ]
    parts.sort(key=lambda note: (-note.priority, note.kind != "health", note.kind == "digest"))
    lines = [line for note in parts for line in note.lines]
    alone = len(notes) == len(lines) == 1 and not notes[0].title
    spared = {
        id(line)
        for line in lines[: min(room // _ROOM_TO_SPARE_ONE, _IN_FULL)]
        if line.priority >= Priority.URGENT
    }
    groups, last_opening = _groups([line for line in lines if id(line) not in spared], detail), ""
    for note in parts:
        preface = cut(note.preface, max(detail.message, 500 if note.kind == "health" else 200))
        opening = "\n".join(filter(None, (note.title if len(notes) > 1 else "", preface)))
        if opening and opening != last_opening:
            yield _Block(_inert(opening))
        last_opening = opening
        for number, line in enumerate(note.lines):
            group, gap = groups.get(id(line), [line]), "\n" if number and note.kind == "digest" else "\n\n"
            if len(group) == 1:
                own = _SPARED if id(line) in spared and detail.message <= _SPARED.message else detail
                shown = line._replace(
                    excerpt=_excerpt(line, len(lines), own.excerpt * excerpts),
                    message=cut(line.message, own.message) if own.message else "",
                    why=line.why if own.excerpt else "",
                    watches=cut(line.watches, max(own.message, _SHORT_NOTE)),
                    url=line.url if own.links and len(line.url) <= room else "",
                )
                entry = _entry(shown, alone, pages.get(line.item or 0, "") if own.message else "")
                yield _Block(entry, 1, gap if own.message else "\n")
            elif line is group[0]:
                first = _inert(f"• {line.headline}{_tags(line._replace(late=''))}")
                yield _Block(f"{first} (+{len(group) - 1:,} like it)", len(group), gap)


def _groups(lines: Sequence[Line], detail: _Detail) -> dict[int, list[Line]]:
    """Return, by the `id` of each line, the lines that are shown as one with it."""
    groups = {id(line): [line] for line in lines}
    keys: list[tuple[float, Callable[[Line], Hashable]]] = [
        (detail.by_subject, lambda line: (line.sender, template(line.headline))),
        (detail.by_sender, lambda line: line.sender or line.headline),
    ]
    for least, key in keys:
        alike: dict[Hashable, list[Line]] = {}
        for line in lines if least <= len(lines) else ():
            alike.setdefault((line.priority, line.watches, key(line)), []).append(line)
        groups |= {id(line): group for group in alike.values() if len(group) >= least for line in group}
    return groups


def _excerpt(line: Line, among: int, limit: int) -> str:
    """Return an excerpt, shorter as the list grows. Without a link it is all that the owner sees."""
    if not limit or (line.url and among > _IN_BRIEF):
        return ""
    if among <= _IN_FULL and limit == _WHOLE:
        return line.excerpt
    return one_line("; ".join(filter(str.strip, line.excerpt.splitlines())), min(limit, 120))


def _entry(line: Line, alone: bool, page: str) -> str:
    """Write one item. One that is alone has its headline in the title, so its own words come first."""
    is_repeat = not alone and line.title.endswith(f": {line.excerpt}")
    rows = [
        line.message or ("" if is_repeat else line.excerpt),
        line.why and f"Why: {line.why}",
        line.watches,
    ]
    rows = [*rows, _tags(line).strip(" ()")] if alone else [f"• {line.headline}{_tags(line)}", *rows]
    return "\n".join(filter(None, [*map(_inert, rows), line.url, page and f"Details: {page}"]))


def _tags(line: Line) -> str:
    """Return the number that `why` takes, and the item's age if it is late, in brackets."""
    tags = ", ".join(filter(None, (f"#{line.item}" if line.item else "", line.late)))
    return tags and f" ({tags})"


def _packed(
    blocks: Sequence[_Block], room: int, size: Callable[[str], int], max_posts: int
) -> tuple[list[str], Sequence[_Block]]:
    """Fill up to `max_posts` bodies, and return them with the blocks that are left."""
    bodies, used = [""], 0
    for number, block in enumerate(blocks):
        text = block.text
        while text:
            gap = block.gap if bodies[-1] else ""
            if used + (needed := size(gap + text)) <= room:
                bodies[-1], used, text = bodies[-1] + gap + text, used + needed, ""
                continue
            if not bodies[-1]:  # it is longer than a whole post
                bodies[-1] = _start(text, room, size)
                text = text[len(bodies[-1]) :].lstrip()
            if len(bodies) == max_posts:
                return bodies, blocks[number:]
            bodies, used = [*bodies, ""], 0
    return bodies, ()


def _start(text: str, room: int, size: Callable[[str], int]) -> str:
    """Return as much of the text as fits, ending at a space if one is near or a link would be cut."""
    end = bisect_right(range(len(text) + 1), room, key=lambda n: size(text[:n])) - 1
    space = max(text.rfind("\n", 0, end + 1), text.rfind(" ", 0, end + 1)) if end < len(text) else -1
    is_clean = space >= end * 3 // 4 or text.startswith("http", space + 1)
    return text[: space if space > 0 and is_clean else max(end, 1)]


def _inert(text: str) -> str:
    return _LIVE_MARKUP.sub("\N{ZERO WIDTH SPACE}", text)
