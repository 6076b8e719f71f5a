"""The gate for a condition: one item when rows start to match `where`, and none while they flap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from heartbeatd.adapter import Changes, Context, Item, NeedsOperator, Reading
from heartbeatd_adapters.fallback.content import (
    MAX_ITEM_TEXT,
    Content,
    Row,
    cut,
    decoded,
    digest,
    field_text,
    storable,
)
from heartbeatd_adapters.fallback.ids import aliases
from heartbeatd_adapters.fallback.judge import judge, nearest
from heartbeatd_adapters.fallback.rows import holds_any, rows_of, sample_of
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.standing import all_clear, is_due
from heartbeatd_adapters.fallback.unreadable import marked
from heartbeatd_adapters.fallback.wording import filled, label, listing, row_line

_PROBLEM = "where"
_SAMPLE_ROWS = 10
_JOURNAL_ROWS = 3
_TOLD_ROWS = 8
_LONGEST_VALUE = 300
_SEVERE = "!"  # after a row's key, it makes the key of that row's severity


@dataclass(frozen=True)
class Alarm:
    reported: dict[str, int] = field(default_factory=dict)
    """The number of consecutive clear polls for each reported row. A row's severity has its own key."""
    fired_at: datetime | None = None
    revision: str = ""
    """The id of the last alert, a hash chain through all alerts."""
    origin: str = ""
    """The origin that the keys were made with, which outlives a move."""
    basis: str = ""
    """A hash of the identity and origin at the last poll."""
    sample: tuple[str, ...] = ()
    """The marks of a few reported rows, by which the listing is recognized after an edit or a move."""


def tripped_rows(
    content: Content, before: Alarm | None, settings: FallbackSettings, context: Context
) -> Changes[Alarm]:
    before, now = _carried(before or Alarm(), content, settings), context.now()
    gate = _Gate(replace(content, origin=before.origin), settings, context)
    before = replace(before, reported=gate.respelled(before.reported))
    present = {*gate.matches, *(key + _SEVERE for key in gate.severe)}
    fresh = present - before.reported.keys()
    holds = bool(gate.severe) or len(gate.matches) >= settings.min_rows
    trips = holds and (bool(fresh) or is_due(before.fired_at, now, settings.repeat))
    problem = NeedsOperator(gate.problem) if gate.problem else None
    if problem and gate.is_blind and not trips:
        raise problem

    after = replace(before, reported=_still_reported(before.reported, present, gate.unjudged, settings.rearm))
    numbers = {"rows": len(gate.rows), "matched": len(gate.matches), "severe": len(gate.severe)}
    if gate.severe_only:
        numbers["severe_only"] = gate.severe_only
    reading = _reading(gate, before, fresh, numbers, settings, holds=holds, trips=trips)
    if trips:
        revision = digest(before.revision or now.isoformat(), *sorted(present))
        reported = after.reported | dict.fromkeys(sorted(present), 0)
        sampled = sample_of(list(gate.matches.values()), settings.id or "")
        after = replace(after, reported=reported, fired_at=now, revision=revision, sample=sampled)
        item = gate.alert(revision, fresh, before.reported)
        return Changes([item], after, problem=problem, reading=reading)

    any_unreported = len(gate.rows) > sum(not key.endswith(_SEVERE) for key in after.reported)
    sample = (lambda: gate.sample(after.reported)) if any_unreported else None
    ended = [all_clear(_PROBLEM, before.revision, context)] if before.reported and not after.reported else []
    return Changes(ended, after, problem=problem, reading=replace(reading, sample=sample))


def _reading(
    gate: "_Gate",
    before: Alarm,
    fresh: set[str],
    numbers: Mapping[str, int],
    settings: FallbackSettings,
    *,
    holds: bool,
    trips: bool,
) -> Reading:
    """Explain a poll for the journal. It lists the rows that decided it, or else all that match."""
    new = [key for key in gate.matches if key in fresh or key + _SEVERE in fresh]
    back = [key for key in gate.matches if before.reported.get(key)]
    rearm = f"`rearm` = {settings.rearm} clear polls"
    if trips and new:
        decision, keys, reason = "tripped", new, "these are new, or newly severe"
    elif trips:
        decision, keys, reason = "tripped", [], "they still match, and `repeat` came due"
    elif holds and back:
        decision, keys, reason = "standing", back, f"these were reported, and are back before {rearm}"
    elif holds:
        decision, keys, reason = "standing", [], f"they were reported, and wait for `repeat` or {rearm}"
    elif gate.matches:
        decision, keys, reason = "too few", [], f"fewer rows match than `min_rows` = {settings.min_rows}"
    else:
        decision, keys, reason = "clear", [], ""
    keys = keys or list(gate.matches)
    lines = [gate.line(gate.matches[key]) for key in keys[:_JOURNAL_ROWS]]
    lines += [f"and {len(keys) - len(lines):,} more"] * (len(keys) > len(lines))
    condition = " ".join((settings.where or "").split())
    return Reading(decision, numbers, "; ".join(lines), condition=condition, reason=reason)


def _carried(alarm: Alarm, content: Content, settings: FallbackSettings) -> Alarm:
    """Return the alarm to go on with. If an edit has brought other rows, none counts as reported."""
    basis, id = digest(settings.identity(), content.origin), settings.id or ""
    if alarm.sample and alarm.basis != basis and not holds_any(rows_of(content, id), id, alarm.sample):
        alarm = Alarm(revision=alarm.revision)
    return replace(alarm, basis=basis, origin=alarm.origin or content.origin)


def _still_reported(
    reported: Mapping[str, int], present: set[str], unjudged: set[str], rearm: int
) -> dict[str, int]:
    """Count a clear poll for each key that was judged and is absent, and drop those that reach `rearm`."""
    clear = {key: 0 if key in present else polls + (key not in unjudged) for key, polls in reported.items()}
    return {key: polls for key, polls in clear.items() if polls < rearm}


class _Gate:
    def __init__(self, content: Content, settings: FallbackSettings, context: Context) -> None:
        self._content, self._context = content, context
        self._id, self._where = settings.id or "", settings.where or ""
        self._title = settings.title
        self._view = digest(content.origin, self._id)
        gathered = rows_of(content, self._id)
        self.rows = [row for row in gathered if isinstance(row, dict)]
        conditions = {"where": self._where} | ({"severe": settings.severe} if settings.severe else {})
        judged = judge(conditions, self.rows, content.fields)
        self.problem = judged.problem
        if len(self.rows) < len(gathered):
            self.problem = "some rows are not JSON objects, so `where` cannot judge them; check the source"
        positions, severe = judged.matching["where"], set(judged.matching.get("severe", ()))
        faulty = judged.faulty["where"]
        notable = positions + faulty
        keys = dict(zip(notable, self._keyed([self.rows[at] for at in notable]), strict=True))
        self.matches = {keys[at]: self.rows[at] for at in positions}
        self.severe = {keys[at] for at in positions if at in severe}
        self.severe_only = len(severe - keys.keys())
        """How many rows match `severe` but not `where`, and so do not fire."""
        self.unjudged = {keys[at] + mark for at in faulty for mark in ("", _SEVERE)}
        """The keys of rows that could not be judged, which count as neither matching nor clear."""
        self.unjudged |= {keys[at] + _SEVERE for at in judged.faulty.get("severe", ()) if at in keys}
        self.is_blind = len(faulty) == len(self.rows)

    def respelled(self, reported: dict[str, int]) -> dict[str, int]:
        """Move what was reported under an alias of a matching row's id to that row's key."""
        if not (unreported := self.matches.keys() - reported.keys()) or not reported:
            return reported
        also = aliases(self._content, self._id)
        moved = {
            digest(self._view, id, "1") + mark: key + mark
            for key in unreported
            for id in also(field_text(self.matches[key], self._id))
            for mark in ("", _SEVERE)
        }
        return {moved.get(key, key): polls for key, polls in reported.items()}

    def alert(self, id: str, fresh: set[str], reported: Mapping[str, int]) -> Item:
        """Build the alert. New rows come first, since a phone and a model are shown only the start."""

        def rank(key: str) -> tuple[bool, bool]:
            return key not in fresh and key + _SEVERE not in fresh, key not in self.severe

        def marks(key: str) -> str:
            return "[new] " * (bool(reported) and key not in reported) + "[severe] " * (key in self.severe)

        rows = [(marks(key), self.matches[key]) for key in sorted(self.matches, key=rank)]
        item, matching = marked(self._item(id, rows)), [row for _, row in rows]
        own_title, more = filled(self._title, matching), len(rows) - _TOLD_ROWS
        count = f" ({len(rows):,})" * (len(rows) > 1)
        lines = [mark + row_line(row, self._id) for mark, row in rows[:_TOLD_ROWS]]
        return replace(
            item,
            subject=own_title or item.subject,
            title=own_title
            or f"{self._context.name}{count}: {listing(label(r, self._id) for r in matching)}",
            summary="\n".join(lines + [f"and {more:,} more"] * (more > 0)),
            severe=bool(self.severe),
            problem=_PROBLEM,
        )

    def sample(self, reported: Mapping[str, int]) -> Item:
        """Build an audit sample of the nearest rows. Reported rows are left out, as they cannot be misses."""
        unreported = [row for key, row in self._keyed(self.rows).items() if key not in reported]
        rows = nearest(self._where, unreported, _SAMPLE_ROWS)
        return self._item(digest("sample", self._context.now().isoformat()), [("", row) for row in rows])

    def line(self, row: Row) -> str:
        others = (f"{name} {_short(value)}" for name, value in row.items() if name != self._id)
        return storable(f"{self._id} {_short(row.get(self._id))}: {', '.join(others)}".removesuffix(": "))

    def _item(self, id: str, rows: Sequence[tuple[str, Row]]) -> Item:
        footer = f"\nWatched for: {' '.join(self._where.split())}"
        lines, room = list[str](), MAX_ITEM_TEXT - len(footer) - 100
        for marks, row in rows:
            line = marks + cut(self.line(row), MAX_ITEM_TEXT // 10)
            if (room := room - len(line) - 1) < 0:
                lines.append(f"… and {len(rows) - len(lines):,} more")
                break
            lines.append(line)
        return Item(
            id=id,
            subject=f"{len(rows):,} row{'' if len(rows) == 1 else 's'} to look at",
            text="\n".join([*lines, footer]),
            url=self._content.url,
            thread=self._context.name,
            requested=True,
        )

    def _keyed(self, rows: Sequence[Row]) -> dict[str, Row]:
        """Key the rows by id. Duplicate and missing ids are numbered, so that an extra row counts as new."""
        keyed, duplicates = {}, dict[str, int]()
        for row in rows:
            id = field_text(row, self._id)
            duplicates[id] = duplicates.get(id, 0) + 1
            keyed[digest(self._view, id, str(duplicates[id]))] = row
        return keyed


def _short(value: object) -> str:
    text = f"{value:.12g}" if isinstance(value, float) else decoded(value)
    return " ".join(cut(text, _LONGEST_VALUE).split())
