"""Builds a digest's lines. It only reads, so building one marks nothing as told.

Dismissed rule hits, handovers and items that were dealt with are all listed. The sleeps get what is left of
a phone's screen: a line for each thread, people before bulk. What does not fit is counted, and a last line
says where to see it.
"""

import math
import re
import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import accumulate, zip_longest
from sqlite3 import Connection
from typing import NamedTuple, get_args
from urllib.parse import urlencode

from heartbeatd.base.likeness import template
from heartbeatd.base.text import counted, one_line, without_reply_prefix
from heartbeatd.domain import ROUTINE_REASONS, Line
from heartbeatd.reports.period import local, zone_of
from heartbeatd.store import digests
from heartbeatd.store.digests import Entry, Section

ROWS, COLUMNS = 32, 45
"""The text that fits on a phone's screen."""
_MIN_ROWS = 14
"""What the sleeps get even when rule hits and handovers have filled the screen."""
_FULL, _BRIEF = 200, 2 * COLUMNS - 10
"""The lengths of a line. A brief one wraps to two rows."""
_NAME = 28
_TAG = re.compile(r"^\[([^\]]+)\] ?")
_LIST_NAME = re.compile(r".*/.*|(?![0-9a-f]{8})(?=[^.]*[a-z])[^.]+")
"""A repository, or the first label of a list's id. A newsletter's is often a serial number, and no name."""

Thread = list[Entry]
"""A conversation or a run of repeats, oldest first."""


class Digest(NamedTuple):
    summary: str
    """Such as "1 rule hit dismissed, 90 items slept"."""
    lines: list[Line]


def build_digests(
    db: Connection, seat: str, since: float, until: float, public_url: str | None = None
) -> dict[str, Digest]:
    """Return a digest of this period for each route that has something to list."""
    routes = _grouped(digests.entries(db, seat, since, until), lambda entry: entry.route)
    return {entries[0].route: digest_of(db, seat, entries, public_url) for entries in routes}


def digest_of(
    db: Connection, seat: str, entries: Sequence[Entry], public_url: str | None, most: int | None = None
) -> Digest:
    """Return the digest of these items. `most` limits the lines of each section that is listed in full."""

    def pointer(text: str, entries: Sequence[Entry], **filters: str) -> Line:
        """Return a line that says where to see these items."""
        filters |= {"seat": seat} if seat != "default" else {}
        if public_url:
            return Line(f"{text}:", url=f"{public_url.rstrip('/')}/items?{urlencode(filters)}")
        start = local(min(entry.seen_at for entry in entries), zone_of(db))
        options = " ".join(f"--{name} {shlex.quote(value)}" for name, value in filters.items())
        return Line(f"{text}: heartbeatd items {options} --since {start:%Y-%m-%dT%H:%M} -n 0")

    sections = {name: [entry for entry in entries if entry.section == name] for name in get_args(Section)}
    slept, muted = sections["slept"], sections["muted"]
    opening = []
    for name in ("dismissed", "handed over", "dealt with"):
        lines = _each(its := sections[name])
        opening += lines[:most]
        if most and lines[most:]:
            opening.append(pointer(f"All {len(its):,} {name}", its, outcome=name.replace(" ", "_")))
    closing = [pointer(f"{len(muted):,} muted", muted, outcome="muted")] if muted else []
    room = max(ROWS - _rows(opening + closing), _MIN_ROWS)
    sleeps = _sleeps(slept, room, pointer(f"All {len(slept):,}", slept, verdict="sleep")) if slept else []
    counts = (
        f"{counted(len(its), 'rule hit' if name == 'dismissed' else 'item')} {name}"
        for name, its in sections.items()
        if its
    )
    return Digest(", ".join(counts), opening + sleeps + closing)


def _each(entries: Sequence[Entry]) -> list[Line]:
    """List every item by its number. Only those that would read the same share a line."""
    lines = []
    for same in _grouped(entries, lambda entry: (entry.name, entry.subject, entry.url, entry.why)):
        first, numbers = same[0], ", ".join(f"#{entry.id}" for entry in same)
        headline = f"{first.section.capitalize()}: {_headline(first.name, first.subject, _FULL)} ({numbers})"
        says_why = first.section == "dismissed" and first.why not in ROUTINE_REASONS
        lines.append(Line(headline, why=first.why if says_why else "", url=first.url))
    return lines


def _sleeps(entries: Sequence[Entry], room: int, pointer: Line) -> list[Line]:
    """Return the fullest listing that fits in `room` rows. It ends in `pointer` if it counts any item."""
    personal = [entry for entry in entries if not entry.bulk]
    people = _threads(personal, lambda e: _topic(e).casefold() or e.name)
    if len(_fitting(people, room, _FULL)) < len(people):  # two invoices are no repeat while both fit
        people = _threads(personal, _personal_kind)
    origins = _grouped((e for e in entries if e.bulk), lambda e: e.list_id or (e.source, e.sender))
    lists = [
        sorted(_threads(its, lambda e: template(_topic(e))), key=len, reverse=True)
        for its in sorted(origins, key=len, reverse=True)
    ]
    for width, for_threads in [(_FULL, room), *((_BRIEF, rows) for rows in range(room, 0, -1))]:
        lines, shown = _listing(people, lists, for_threads, width)
        lines += [pointer] * (shown < len(entries))
        if _rows(lines) <= room and (width == _BRIEF or shown == len(people) + sum(map(len, lists))):
            break
    return lines


def _listing(
    people: list[Thread], lists: list[list[Thread]], room: int, width: int
) -> tuple[list[Line], int]:
    """Give `room` rows to threads and count the rest. Return the lines, and how many threads they show."""
    # Every list gets its busiest thread before any gets a second.
    bulk = [
        thread for turn in zip_longest(*(its[:room] for its in lists[:room])) for thread in filter(None, turn)
    ]
    reserved = _rows(_line(thread, width) for thread in _fitting(bulk, room // 3, width))
    shown_people = _fitting(people, room - reserved, width)
    lines = [_line(thread, width) for thread in shown_people]
    shown_bulk = {thread[0].id for thread in _fitting(bulk, room - _rows(lines), width)}
    if others := [entry.name for thread in people[len(shown_people) :] for entry in thread]:
        lines.append(_tally("more from people", Counter(others), _BRIEF + COLUMNS))
    unshown = Counter[str]()
    for threads in lists:
        shown = [thread for thread in threads[:room] if thread[0].id in shown_bulk]
        more = sum(map(len, threads[len(shown) :]))
        lines += [_line(thread, width, more * (thread is shown[-1])) for thread in shown]
        if not shown:
            unshown[_who(threads[0])] += more
    if unshown:
        lines.append(_tally("more in bulk", unshown, _BRIEF))
    return lines, len(shown_people) + len(shown_bulk)


def _threads(entries: Sequence[Entry], likeness: Callable[[Entry], Hashable]) -> list[Thread]:
    """Group items by thread, and join the threads whose first items are alike."""
    threads = _grouped(entries, lambda entry: (entry.source, entry.thread or entry.id))
    firsts = {entry.id: thread[0] for thread in threads for entry in thread}
    return _grouped(entries, lambda entry: likeness(firsts[entry.id]))


def _personal_kind(entry: Entry) -> Hashable:
    """Join people who write on one topic. Subjects that differ in a number join only for one sender."""
    topic = _topic(entry)
    return topic.casefold() if topic and not re.search(r"\d", topic) else (entry.name, template(topic))


def _fitting(threads: Sequence[Thread], room: int, width: int) -> Sequence[Thread]:
    """Return the first threads, as many as have their lines fit in `room` rows."""
    used = accumulate(_rows([_line(thread, width)]) for thread in threads[:room])
    return threads[: sum(rows <= room for rows in used)]


def _rows(lines: Iterable[Line]) -> int:
    """Estimate the rows that lines take. A link counts as three at most, or one could keep the rest out."""
    parts = (part for line in lines for part in (f"• {line.headline}", line.why, line.url[: 3 * COLUMNS]))
    return sum(math.ceil(len(part) / COLUMNS) for part in parts)


def _line(thread: Thread, width: int, more: int = 0) -> Line:
    """Describe a thread by its latest item. `more` counts the rest of its list."""
    last, count = thread[-1], f"{len(thread):,} items, " if thread[1:] else ""
    ending = f" ({count}#{last.id})" + f" +{more:,} more" * bool(more)
    return Line(_headline(_who(thread), _topic(last), width - len(ending)) + ending, url=last.url)


def _who(thread: Thread) -> str:
    """Name a thread's list, or else its latest sender with a count of the others."""
    last = thread[-1]
    if last.bulk and (name := _LIST_NAME.match(last.list_id)):
        return name[0]
    others = len({entry.name for entry in thread}) - 1
    return f"{one_line(last.name, _NAME - 4)} +{others}" if others else last.name


def _topic(entry: Entry) -> str:
    """Return the subject without "Re:", and without a tag that only names its list."""
    subject = without_reply_prefix(one_line(entry.subject, _FULL))
    if entry.bulk and (tag := _TAG.match(subject)) and tag[1].casefold() in entry.list_id.casefold():
        return without_reply_prefix(subject[tag.end() :])
    return subject


def _headline(who: str, subject: str, width: int) -> str:
    return one_line(": ".join(filter(None, (one_line(who, max(_NAME, width // 3)), subject))), width)


def _tally(what: str, names: Counter[str], width: int) -> Line:
    """Count items, and name as many of their senders as fit, the most frequent first."""
    parts = (one_line(name, _NAME) + f" ({n:,})" * (n > 1) for name, n in names.most_common(width))
    text = f"{names.total():,} {what}: {', '.join(parts)}"
    return Line(text if len(text) <= width else text[: width - 1].rpartition(", ")[0] + ", …")


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    groups: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return list(groups.values())
