"""Renders notifications as one plain-text message that reads well on a phone."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from heartbeatd.base.text import counted, one_line
from heartbeatd.domain import Line, Notification

_IN_FULL = 5
_IN_BRIEF = 20
# Chat services interpret these in any text as a disguised link or a mention of the whole channel.
_LIVE_MARKUP = re.compile(
    r"(?<=\])(?=\()|(?<=<)(?=[!@#/a-z])|(?<!\w@)(?<=@)(?=(?:everyone|here|all|channel)\b)", re.IGNORECASE
)


class Message(NamedTuple):
    title: str
    body: str


def render(notes: Sequence[Notification], *, excerpts: bool = True, public_url: str | None = None) -> Message:
    lines = [line for note in notes for line in note.lines]
    alone = len(notes) == len(lines) == 1 and not notes[0].title
    parts: list[str] = []
    last_opening = ""
    for note in notes:
        opening = "\n".join(filter(None, (note.title if len(notes) > 1 else "", note.preface)))
        if opening != last_opening:
            parts.append(_inert(opening))
        last_opening = opening
        shown = (line._replace(excerpt=_excerpt(line, len(lines)) if excerpts else "") for line in note.lines)
        entries = [_entry(line, alone, public_url) for line in shown]
        parts += ["\n".join(entries)] if note.kind == "digest" else entries
    body = "\n\n".join(filter(None, parts))
    return Message(_inert(_title(notes, lines)), f"{body}\n\n{notes[0].ref}".strip())


def size(note: Notification) -> int:
    return len(render([note]).body)


def _title(notes: Sequence[Notification], lines: Sequence[Line]) -> str:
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


def _excerpt(line: Line, among: int) -> str:
    """Return an excerpt, shorter as the list grows. Without a link it is all that the owner sees."""
    if among <= _IN_FULL:
        return line.excerpt
    return "" if line.url and among > _IN_BRIEF else one_line(line.excerpt, 120)


def _entry(line: Line, alone: bool, public_url: str | None) -> str:
    late = f" ({line.late})" if line.late else ""
    rows = [
        line.late if alone else f"• {line.headline}{late}",
        line.message or line.excerpt,
        line.why and f"Why: {line.why}",
    ]
    page = f"Details: {public_url.rstrip('/')}/items/{line.item}" if public_url and line.item else ""
    return "\n".join(filter(None, [*map(_inert, rows), line.url, page]))


def _inert(text: str) -> str:
    return _LIVE_MARKUP.sub("\N{ZERO WIDTH SPACE}", text)
