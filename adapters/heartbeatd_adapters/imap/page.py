"""Reads one page of new mail, and advances each folder's cursor."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from heartbeatd.adapter import Failure, Item, NeedsOperator, Transient
from heartbeatd_adapters.imap.message import MAX_BYTES, to_item
from heartbeatd_adapters.imap.session import Message, Opened, Refused, Session
from heartbeatd_adapters.imap.settings import ImapSettings

_PAGE_MESSAGES = 200
_BATCH = 50
_MAX_BYTES_IN_BATCH = 2**19  # a command cannot stop half way, so on a slow link it must be short
_MAX_SEARCHED = 50_000  # the library takes no reply over a megabyte
_OVERLAP = timedelta(days=2)
_RETRY_FOR = timedelta(minutes=15)
_NEVER_NEWS = {b"\\draft", b"\\deleted"}


@dataclass(frozen=True)
class Place:
    since: datetime
    """The baseline: when heartbeatd began to watch the folder."""
    caught_up: datetime
    """All mail before this time has been read. A poll that finds nothing leaves it unchanged."""
    validity: int | None = None
    """The folder's UIDVALIDITY. If it changes, `last_uid` is void and the folder is reread by date."""
    last_uid: int = 0
    not_before: datetime | None = None
    """Older mail is ignored. It is set on a reread by date, as a migration gives old mail new UIDs."""
    failing: dict[int, datetime] = field(default_factory=dict)
    """The UIDs to retry, each with the time of its first failed fetch."""


class Page:
    """Reads one page. It updates `places` after each message, so a failure keeps the progress made."""

    def __init__(
        self, session: Session, settings: ImapSettings, places: dict[str, Place], now: datetime
    ) -> None:
        self.places = places
        self.items: list[Item] = []
        self.more = False
        self.problem: Failure | None = None
        self._session, self._settings, self._now = session, settings, now
        self._fetched = 0

    def run(self, baselines: set[str]) -> None:
        for folder in self.places:
            try:
                opened = self._session.examine(folder)
                if folder in baselines:
                    self._move(folder, validity=opened.validity, last_uid=self._newest(opened))
                else:
                    self._read(folder, opened)
            except (NeedsOperator, Refused) as failure:
                self.problem = failure
            except Failure as failure:
                self.problem = failure
                return

    def _newest(self, opened: Opened) -> int:
        if opened.newest is not None:
            return opened.newest
        return max(self._session.search("UID", "*"), default=0) if opened.count else 0

    def _read(self, folder: str, opened: Opened) -> None:
        place = self.places[folder]
        restored = opened.newest is not None and opened.newest < place.last_uid
        if place.validity != opened.validity or restored:
            not_before = max(place.since, place.caught_up - _OVERLAP)
            place = self._move(
                folder, validity=opened.validity, last_uid=0, not_before=not_before, failing={}
            )

        end = place.last_uid + _MAX_SEARCHED
        partial = opened.count > _MAX_SEARCHED and end < self._newest(opened)
        span = f"{place.last_uid + 1}:{end if partial else '*'}"
        found = self._session.search("UID", span, since=place.not_before) if opened.count else []
        # A range that ends in * always holds the newest message, however old.
        new = [uid for uid in found if uid > place.last_uid]
        batches = [new[start : start + _BATCH] for start in range(0, len(new), _BATCH)]
        batches += ([uid] for uid in place.failing)
        if not all(self._take_batch(folder, batch) for batch in batches):
            self.more = True
        elif partial:
            self._move(folder, last_uid=end)
            self.more = True
        elif batches:
            self._move(folder, caught_up=self._now)

    def _take_batch(self, folder: str, uids: list[int]) -> bool:
        """Fetch a batch, and return whether all of it fitted in the page."""
        small = {} if self._is_full() else self._fetch_small(uids)
        for uid in uids:
            if uid not in small and self._is_full():
                return False
            self._take(folder, uid, small.get(uid))
        return True

    def _fetch_small(self, uids: list[int]) -> dict[int, Message]:
        """Fetch the small messages in one command. The others are fetched singly, so none blocks another."""
        if len(uids) > 1:
            share = _MAX_BYTES_IN_BATCH // len(uids)
            with suppress(Transient):
                starts = self._session.fetch(uids, most=share)
                return {uid: start for uid, start in starts.items() if len(start.raw) < share}
        return {}

    def _take(self, folder: str, uid: int, message: Message | None) -> None:
        place = self.places[folder]
        others = {other: since for other, since in place.failing.items() if other != uid}
        self._move(folder, last_uid=max(uid, place.last_uid), failing=others)
        self._fetched += 1
        try:
            message = message or self._session.fetch([uid], most=MAX_BYTES).get(uid)
        except Failure:
            first_failed = place.failing.get(uid, self._now)
            if self._now - first_failed < _RETRY_FOR:
                self._move(folder, failing=others | {uid: first_failed})
            else:
                self.items.append(_unreadable(folder, place, uid, first_failed))
            raise
        if message and _is_news(message, place):
            self.items.append(to_item(message, self._settings))

    def _is_full(self) -> bool:
        return self._fetched >= _PAGE_MESSAGES or (self._fetched > 0 and not self._session.retrier.has_time())

    def _move(self, folder: str, **changes: Any) -> Place:
        self.places[folder] = replace(self.places[folder], **changes)
        return self.places[folder]


def _is_news(message: Message, place: Place) -> bool:
    old = place.not_before and message.received and message.received < place.not_before
    return not old and not message.flags & _NEVER_NEWS


def _unreadable(folder: str, place: Place, uid: int, at: datetime) -> Item:
    return Item(
        id=f"unreadable {place.validity} {uid} {folder}",
        subject=f"A mail in {folder} could not be read",
        at=at,
        degraded=f"the server does not hand over the message with UID {uid}",
    )
