"""Polls a folder, and skips the comparison while its listing is unchanged."""

import os
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from heartbeatd.adapter import (
    Adapter,
    Changes,
    ConfigPath,
    FollowUp,
    Item,
    NeedsOperator,
    OneOrMany,
    in_thread,
)
from heartbeatd_adapters.fallback import gate
from heartbeatd_adapters.fallback.content import MAX_SEARCHED
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.files.comparison import Comparison, Known, as_copied
from heartbeatd_adapters.files.content import CUT_SHORT
from heartbeatd_adapters.files.listing import File, Listing, short_hash
from heartbeatd_adapters.files.replies import reply_time
from heartbeatd_adapters.files.table import read_table

_TRUST_FINGERPRINT = timedelta(minutes=15)  # some network file systems do not stamp a changed folder
_WHOLESALE = 20
_CUT = "{} was cut short at {:,} new bytes, and the rest was not read; use grep in a `command` source"
_OTHER_FILES = "its folder has moved and holds none of its earlier files, so it took a new baseline"


class FilesSettings(FallbackSettings):
    path: ConfigPath = Field(description="A folder, a Maildir or one file.")
    glob: Annotated[tuple[str, ...], OneOrMany] = Field(
        default=("*",), min_length=1, description="Patterns for the files to watch."
    )
    sent: ConfigPath | None = Field(default=None, description="The folder of your sent mail.")

    @field_validator("glob")
    @classmethod
    def _within_path(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if any({"", "..", "~"} & set(glob.split("/")) or "{" in glob for glob in globs):
            raise ValueError('expected patterns for files within `path`, such as ["*.eml", "reports/*.csv"]')
        return globs

    @model_validator(mode="after")
    def _no_diffs(self) -> Self:
        if self.volatile or self.expect_empty:
            raise ValueError("`volatile` and `expect_empty` are not for files; use a `command` that runs cat")
        return self

    def identity(self) -> str:
        return os.path.normpath(self.path)


@dataclass(frozen=True)
class Cursor:
    globs: tuple[str, ...]
    """The patterns at the last poll. Files that only a new pattern matches join the baseline."""
    known: dict[str, Known]
    path: str = ""
    """A hash of the path at the last poll, which differs after the config's folder has moved."""
    rows: gate.Cursor | None = None
    """With `id`, the state of the gate for the files' rows."""
    told_of_cut: datetime | None = None
    """When the owner last heard that the rest of a file was not read."""


@dataclass(frozen=True)
class _Quiet:
    """A listing's fingerprint, and the cursor that is up to date while the fingerprint is unchanged."""

    fingerprint: int
    cursor: Cursor
    at: datetime


class Files(Adapter[FilesSettings, Cursor]):
    settings_type = FilesSettings
    cursor_type = Cursor
    _quiet: _Quiet | None = None

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        now = self.context.now()
        return await in_thread(lambda: self._poll(cursor, now))

    async def answered(self, item: Item) -> bool:
        return bool(await self._reply_time(item))

    async def follow_up(self, item: Item) -> FollowUp:
        if not (item.sender and item.thread):  # it is not mail
            return FollowUp("unknown")
        try:
            at = await self._reply_time(item)
        except NeedsOperator:  # no sent mail can be read
            return FollowUp("unknown")
        return FollowUp("replied", at) if at else FollowUp("nothing")

    async def _reply_time(self, item: Item) -> datetime | None:
        settings, asked = self.settings, item.at or self.context.now()
        return await in_thread(lambda: reply_time(settings.path, settings.sent, item.thread, asked))

    def _poll(self, cursor: Cursor | None, now: datetime) -> Changes[Cursor]:
        path, globs = self.settings.path, self.settings.glob
        listing = Listing(path, globs, sent=self.settings.sent)
        if cursor and self._is_quiet(listing, cursor, now):
            return Changes([], cursor)
        if self.settings.id:
            return self._poll_rows(listing, cursor, now)

        files = listing.files()
        here, lost = short_hash(self.settings.identity()), False
        if cursor and cursor.rows:
            return replace(self._poll(None, now), notice=gate.EDITED, lost_place=True)
        if cursor and cursor.path not in ("", here):
            lost = len(files) > _WHOLESALE and files.keys().isdisjoint(cursor.known)
            cursor = None if lost else replace(cursor, known=as_copied(cursor.known, files))
        known = dict(cursor.known) if cursor else {}
        is_folder = listing.folder == path
        if not cursor or cursor.globs != globs:
            # The whole baseline is named at once, and hashed in pages: what comes meanwhile is news.
            known |= {
                key: Known(file.stamp)
                for key, file in files.items()
                if (not cursor or (is_folder and not file.matches(cursor.globs)))
                and not self._is_backfill(listing.folder, file)
            }
        page = Comparison(known, files, listing.folder, confined=is_folder)
        page.run()
        complete = not page.more and not listing.problem
        if complete:
            page.retire_vanished(now)

        told, notice = cursor.told_of_cut if cursor else None, _OTHER_FILES if lost else ""
        cut = next((item for item in page.items if not item.sender and CUT_SHORT in item.degraded), None)
        if cut and not (told and abs(now - told) < timedelta(days=1)):
            told, notice = now, _CUT.format(cut.thread, MAX_SEARCHED)
        moved = Cursor(globs, page.known, here, told_of_cut=told)
        latest = cursor if cursor and cursor == moved else moved
        settled = complete and listing.settled and page.settled
        self._quiet = _Quiet(listing.fingerprint(), latest, now) if settled else None
        problem = None if page.more else listing.problem
        return Changes(page.items, latest, page.more, problem, notice=notice, lost_place=lost)

    def _poll_rows(self, listing: Listing, cursor: Cursor | None, now: datetime) -> Changes[Cursor]:
        content = read_table(listing, self.settings, confined=listing.folder == self.settings.path)
        before = (cursor.rows or gate.Cursor()) if cursor else None
        found = gate.compare(content, before, self.settings, self.context)
        moved = Cursor(self.settings.glob, {}, rows=found.cursor)
        latest = cursor if cursor and cursor == moved else moved
        settled = listing.settled and not self.settings.where  # it counts polls, and may read the clock
        self._quiet = _Quiet(listing.fingerprint(), latest, now) if settled else None
        problem = found.problem or listing.problem
        return Changes(found.items, latest, False, problem, found.reading, found.notice, found.lost_place)

    def _is_quiet(self, listing: Listing, cursor: Cursor, now: datetime) -> bool:
        quiet = self._quiet
        return (
            quiet is not None
            and not listing.problem
            and abs(now - quiet.at) < _TRUST_FINGERPRINT
            and (quiet.fingerprint, quiet.cursor) == (listing.fingerprint(), cursor)
        )

    def _is_backfill(self, folder: Path, file: File) -> bool:
        since = self.context.backfill_since
        if since is None:
            return False
        try:
            return (folder / file.name).lstat().st_mtime >= since.timestamp()
        except OSError:
            return True
