"""Selects the file changes to report, and merges a run of edits into one item."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import PlainSerializer, TypeAdapter

from heartbeatd.adapter import Item
from heartbeatd_adapters.drive.items import FOLDER, item_id, name_of, to_item
from heartbeatd_adapters.google.api import Json
from heartbeatd_adapters.times import instant

_LONGEST_RUN = timedelta(hours=4)
_ITEM = TypeAdapter(Item)
_MAX_HELD = 100
_MAX_EDITORS = 10
_NEVER = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Editing:
    """A run of edits to one file, held so that the whole run becomes one item."""

    item: Annotated[Item, PlainSerializer(lambda item: _ITEM.dump_python(item, exclude_defaults=True))]
    """The item to report if no further edit follows."""
    began: datetime
    moved: datetime
    """When the file was last edited."""
    added: bool
    editors: tuple[str, ...]


class News:
    """Collects one poll's items. `looked` is when the change list was last read to its end, if known."""

    def __init__(
        self,
        held: Mapping[str, Editing],
        settle: timedelta,
        now: datetime,
        looked: datetime | None,
        unseen: Callable[[Sequence[str]], Awaitable[list[str]]],
    ) -> None:
        self.held = dict(held)
        self.items: list[Item] = []
        self._settle = settle
        self._now = now
        self._looked = looked
        self._unseen = unseen

    async def take(self, files: Sequence[tuple[Json, datetime]]) -> None:
        """Process files, each paired with the time before which its changes are ignored."""
        edits: dict[str, Json] = {}
        for file, since in files:
            shared, edited = _time(file, "sharedWithMeTime"), _edited(file)
            if file.get("trashed"):
                self.drop(file["id"])
                self._note_trashing(file, since)
                continue
            if shared >= since and not file.get("sharingUser", {}).get("me"):
                self.items.append(to_item("Shared", file, shared, file.get("sharingUser", {})))
            by_another = not file.get("lastModifyingUser", {}).get("me")
            if by_another and edited >= since and edited > shared and file.get("mimeType") != FOLDER:
                edits[item_id("Edited", file, edited)] = file
        for id in await self._unseen(list(edits)) if edits else ():
            self._hold(id, edits[id])
        for id in list(self.held)[:-_MAX_HELD]:
            self.items.append(self.held.pop(id).item)

    def drop(self, file_id: str) -> None:
        self.held.pop(file_id, None)

    def release_settled(self) -> None:
        longest = max(_LONGEST_RUN, self._settle)
        for id, run in list(self.held.items()):
            # abs() keeps a clock that was set back from extending the hold.
            if abs(self._now - run.moved) >= self._settle or abs(self._now - run.began) >= longest:
                self.items.append(self.held.pop(id).item)

    def _note_trashing(self, file: Json, since: datetime) -> None:
        """Report a file that someone else trashed. Google gives a name and time only in shared drives."""
        person, at = file.get("trashingUser", {}), instant(file.get("trashedTime", ""))
        by_another = not (file.get("ownedByMe") or person.get("me"))
        if by_another and file.get("explicitlyTrashed") and (at or since) >= since:
            self.items.append(to_item("Trashed", file, at or _edited(file), person))

    def _hold(self, id: str, file: Json) -> None:
        run, edited = self.held.get(file["id"]), _edited(file)
        if run and run.item.id == id:
            return
        self.drop(file["id"])  # so that `held` stays in order of last edit
        # By our clock, it happened between the last look and this one, whatever the file says.
        moved = min(max(edited, self._looked or edited), self._now)
        person = file.get("lastModifyingUser", {})
        others = [name for name in (run.editors if run else ()) if name != name_of(person)][-_MAX_EDITORS:]
        added = run.added if run else min(edited, self._now) - _time(file, "createdTime") <= self._settle
        item = to_item("Added" if added else "Edited", file, edited, person, others)
        self.held[file["id"]] = Editing(
            item, run.began if run else moved, moved, added, (*others, name_of(person))
        )


def _time(file: Json, key: str) -> datetime:
    return instant(file.get(key, "")) or _NEVER


def _edited(file: Json) -> datetime:
    """Return the time of the last edit. An upload keeps its old modification time, so creation counts."""
    return max(_time(file, "modifiedTime"), _time(file, "createdTime"))
