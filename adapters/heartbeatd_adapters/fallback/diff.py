"""The gate for whole content: a diff when it changes or, with `expect_empty`, any new output."""

import re
import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass, replace

from heartbeatd.adapter import MIB, Context, Item, NeedsOperator, scrub
from heartbeatd_adapters.fallback.content import Content, cut, digest
from heartbeatd_adapters.fallback.lines import describe_change
from heartbeatd_adapters.fallback.order import sorted_text, values_swapped
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.unreadable import marked

_MAX_KEPT = MIB
_QUOTED = 80
_JSON_ESCAPE = re.compile(r'\\([\\"nrt])')


@dataclass(frozen=True)
class Snapshot:
    view: str
    """A hash of the config keys that selected the content, and of its origin."""
    volatile: tuple[str, ...]
    expect_empty: bool
    digest: str
    """A hash of the text without its volatile parts."""
    packed: str | None
    """The compressed text, kept for the next diff and for edits to `volatile`. None if it is too large."""
    revision: str
    """The id of the last change, a hash chain from the baseline. Content that reverts gets a new id, and a
    retried poll gets the same id."""
    unordered: str = ""
    """A hash like `digest`, of the text with its lists sorted."""


def changed_text(
    content: Content, before: Snapshot | None, settings: FallbackSettings, context: Context, *, backfill: bool
) -> tuple[list[Item], Snapshot]:
    text = content.text()
    stable = without_volatile(text, settings.volatile)
    view, current = digest(settings.view(), content.origin), digest(stable)
    read_as = (view, settings.volatile, settings.expect_empty)
    if before and (before.view, before.volatile, before.expect_empty, before.digest) == (*read_as, current):
        return [], before if before.unordered else replace(before, unordered=_unordered(content, settings))

    revision = digest(before.revision if before else context.now().isoformat(), current)
    after = Snapshot(*read_as, current, _pack(text), revision, _unordered(content, settings))
    if before and settings.expect_empty and not before.expect_empty:
        before = None  # what stands has never been reported
    old = unpack(before, settings.volatile) if before else None
    if before and _is_same(before, old, text, stable, settings.volatile):
        return [], after
    if before and content.earlier and before.digest == _stable_digest(content.earlier.text(), settings):
        return [], after
    reordered = before and (before.volatile, before.unordered) == (after.volatile, after.unordered)
    if before and reordered and not (old and values_swapped(content, old, stable)):
        return [], before if before.view == view else after

    degraded = title = ""
    if settings.expect_empty or backfill:
        if not stable:
            return [], after
        subject, body = context.name, cut(text.strip("\n"))
        if settings.expect_empty:
            lines = stable.count("\n") + 1
            subject = f"{context.name} reported {lines:,} line{'s' * (lines > 1)}"
            title = _headline(context.name, body.split("\n"))
    elif before is None or is_reselected(before, after, content):
        return [], after
    elif old is None:
        subject, body = f"{context.name} changed", "It changed, but is too large to show how."
        degraded = "the earlier content was too large to keep"
    else:
        summary, body = describe_change(_lines(old), _lines(stable))
        subject = f"{context.name} changed: {summary}"
        added, removed = ([line[1:] for line in body.split("\n") if line[:1] == mark] for mark in "+-")
        title = _headline(f"{context.name} changed", added) or _headline(f"Gone from {context.name}", removed)
    item = Item(
        id=revision,
        subject=settings.title or subject,
        title=settings.title or title,
        text=body if isinstance(content.value, str) else _unescaped(body),
        url=content.url,
        thread=context.name,
        requested=True,
        degraded=degraded,
    )
    return [marked(item)], after


def _unordered(content: Content, settings: FallbackSettings) -> str:
    return _stable_digest(sorted_text(content), settings)


def _stable_digest(text: str, settings: FallbackSettings) -> str:
    return digest(without_volatile(text, settings.volatile))


def _unescaped(json: str) -> str:
    """Undo the escapes in lines of JSON, which would hide a keyword from the rules."""
    return _JSON_ESCAPE.sub(lambda escape: " " if escape[1].isalpha() else escape[1], json)


def _headline(opening: str, lines: list[str]) -> str:
    """Quote the first line that says something, and count the others."""
    said = [line.strip().removesuffix(",") for line in lines if any(map(str.isalnum, line))]
    more = f" (+{len(said) - 1:,} more)" * (len(said) > 1)
    return f"{opening}: {said[0][:_QUOTED]}{'…' * (len(said[0]) > _QUOTED)}{more}" if said else ""


def is_reselected(before: Snapshot, after: Snapshot, content: Content) -> bool:
    """Return whether another part of the content is now picked. A query's result is always taken whole."""
    return before.view != after.view and not content.origin


def _is_same(before: Snapshot, old: str | None, text: str, stable: str, volatile: tuple[str, ...]) -> bool:
    """Return whether the text is unchanged. After an edit to `volatile`, either version may decide so."""
    if before.volatile == volatile:
        return before.digest == digest(stable) or old == stable  # the old digest may cover a secret
    with suppress(NeedsOperator):  # an old pattern may have been dropped for being slow
        if before.digest == digest(without_volatile(text, before.volatile)):
            return True
    return old == stable


def without_volatile(text: str, volatile: tuple[str, ...]) -> str:
    """Remove volatile parts, blank lines and trailing spaces."""
    for number, pattern in enumerate(volatile, 1):
        import regex  # here, so that a source with no pattern never loads it

        seconds = 1 + len(text) / MIB
        try:
            text = regex.sub(pattern, "", text, flags=regex.MULTILINE, concurrent=True, timeout=seconds)
        except (TimeoutError, MemoryError):
            raise NeedsOperator(
                f"`volatile` pattern {number} takes too long on this content; make it simpler"
            ) from None
    return "\n".join(kept for line in text.split("\n") if (kept := line.rstrip()))


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _pack(text: str) -> str | None:
    packed = zlib.compress(text.encode())
    return b64encode(packed).decode() if len(packed) <= _MAX_KEPT else None


def unpack(snapshot: Snapshot, volatile: tuple[str, ...]) -> str | None:
    if snapshot.packed is None:
        return None
    return without_volatile(scrub(zlib.decompress(b64decode(snapshot.packed)).decode()), volatile)
