"""Polls Drive's change list, and searches files for a backfill or after a rejected token."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

import structlog
from pydantic import Field

from heartbeatd.adapter import Adapter, Changes, Context, Duration, SignIn
from heartbeatd_adapters.drive.items import FILE_FIELDS
from heartbeatd_adapters.drive.news import Editing, News
from heartbeatd_adapters.google.api import Api, Json, start_sign_in
from heartbeatd_adapters.google.errors import Rejected
from heartbeatd_adapters.google.settings import DRIVE, GoogleSettings
from heartbeatd_adapters.times import instant

_PAGE = 500
_ALL_DRIVES = {"supportsAllDrives": True, "includeItemsFromAllDrives": True}
_OVERLAP = timedelta(weeks=1)  # an edit made offline arrives late, dated when it was made
_LAG = timedelta(minutes=5)  # from an edit to its change
_NEW_ACCOUNT = "the credentials now open another Drive, whose earlier changes are left out"
_INCOMPLETE = (
    "Google could not search all of your drives, so files in shared drives that changed "
    "between {:%Y-%m-%d} and now may be left out. Later changes are not affected."
)


class DriveSettings(GoogleSettings):
    settle: Duration = Field(
        timedelta(minutes=15), description="How long a file must be left alone before its edits are reported."
    )


@dataclass(frozen=True, slots=True)
class Cursor:
    account: str
    """The user's permission id. A different id starts a new baseline."""
    token: str
    """The page token at which the next `changes.list` starts."""
    since: datetime
    """Earlier edits and shares are not reported. Google lists a file as changed when it is only opened."""
    search: str | None = None
    """The next page token of a backfill or recovery search: "" for the first page, None for no search."""
    held: dict[str, Editing] = field(default_factory=dict)
    """The runs of edits that have not ended, by file id."""
    incomplete: bool = False
    """Whether Google has left drives out of the search, so that a narrowed one must follow it."""
    narrowed: bool = False
    """Whether the search covers only the user's own and shared files."""


class Drive(Adapter[DriveSettings, Cursor]):
    settings_type = DriveSettings
    cursor_type = Cursor

    def __init__(self, settings: DriveSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = Api(DRIVE, settings, context.now, self.retrier)
        self._account = ""
        self._looked: datetime | None = None

    @staticmethod
    def start_sign_in(client: str) -> SignIn:
        return start_sign_in(client, drive=True)

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self.retrier.begin()
        now = self.context.now()
        if not self._account:
            about = await self._api.call("about.get", expect=("user",), fields="user(permissionId)")
            self._account = about["user"]["permissionId"]
        if not cursor or cursor.account != self._account:
            backfill = self.context.backfill_since
            start = Cursor(self._account, await self._head(), backfill or now, "" if backfill else None)
            notice = _NEW_ACCOUNT if cursor else ""
            return Changes([], start, more=bool(backfill), notice=notice, lost_place=bool(cursor))
        news = News(cursor.held, self.settings.settle, now, self._looked, self.context.unseen)
        take_page = self._follow if cursor.search is None else self._search
        try:
            place, more = await take_page(cursor, news)
        except Rejected as error:
            if cursor.search is None:
                return Changes([], await self._recover(cursor), more=True)
            return Changes([], replace(cursor, search=""), problem=error)  # its page token may be stale
        if not more:
            news.release_settled()
            self._looked = now
            if place != cursor:  # a quiet poll writes nothing
                place = replace(place, since=max(place.since, now - _OVERLAP))
        place = replace(place, held=news.held)
        notice = _INCOMPLETE.format(place.since) if place.incomplete and not cursor.incomplete else ""
        return Changes(news.items, cursor if place == cursor else place, more, notice=notice)

    async def _follow(self, place: Cursor, news: News) -> tuple[Cursor, bool]:
        page = await self._changes_after(place.token)
        files = []
        for change in page.get("changes", ()):
            if change.get("removed"):
                news.drop(change.get("fileId", ""))
            elif "id" in change.get("file", ()):
                # A change cannot be older than the baseline, unless our clock was ahead of Google's.
                at = instant(change.get("time", "")) or place.since
                files.append((change["file"], at - _LAG if at < place.since else place.since))
        await news.take(files)
        more = "nextPageToken" in page
        return replace(place, token=page["nextPageToken" if more else "newStartPageToken"]), more

    async def _search(self, place: Cursor, news: News) -> tuple[Cursor, bool]:
        """Process one page of search results. `more` is always true, as the change list is read next."""
        after = f"'{place.since.astimezone(UTC):%Y-%m-%dT%H:%M:%S}'"
        page = await self._api.call(
            "files.list",
            expect=("files",),
            q=f"trashed = false and (modifiedTime >= {after} or createdTime >= {after} or sharedWithMe)",
            corpora="user" if place.narrowed else "allDrives",
            pageSize=_PAGE,
            pageToken=place.search or None,
            fields=f"nextPageToken,incompleteSearch,files({FILE_FIELDS})",
            **_ALL_DRIVES,
        )
        await news.take([(file, place.since) for file in page["files"] if "id" in file])
        incomplete = place.incomplete or bool(page.get("incompleteSearch"))
        if following := page.get("nextPageToken"):
            return replace(place, search=following, incomplete=incomplete), True
        narrow = incomplete and not place.narrowed
        return replace(place, search="" if narrow else None, incomplete=narrow, narrowed=narrow), True

    async def _recover(self, place: Cursor) -> Cursor:
        """Get a new token and then start a search, in that order so that no change is missed."""
        token = await self._head()
        await self._changes_after(token)  # if this is rejected too, the old token was not at fault
        structlog.get_logger().warning(
            "page_token_rejected", source=self.context.name, searching_since=place.since.isoformat()
        )
        return replace(place, token=token, search="")

    async def _head(self) -> str:
        reply = await self._api.call(
            "changes.getStartPageToken", expect=("startPageToken",), supportsAllDrives=True
        )
        return str(reply["startPageToken"])

    async def _changes_after(self, token: str) -> Json:
        return await self._api.call(
            "changes.list",
            expect=("nextPageToken", "newStartPageToken"),
            pageToken=token,
            pageSize=_PAGE,
            fields=f"nextPageToken,newStartPageToken,changes(time,removed,fileId,file({FILE_FIELDS}))",
            **_ALL_DRIVES,
        )
