"""Polls Gmail's history, and searches for the mail that the history misses."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated

import structlog
from pydantic import Field, field_validator

from heartbeatd.adapter import (
    Adapter,
    Changes,
    Context,
    Failure,
    FollowUp,
    Item,
    NeedsOperator,
    OneOrMany,
    RetryAt,
    SignIn,
)
from heartbeatd_adapters.gmail.answers import is_answered, what_came_of
from heartbeatd_adapters.gmail.cursor import Cursor, Label, Mark, Search, Waiting
from heartbeatd_adapters.gmail.fetch import fetch_waiting
from heartbeatd_adapters.gmail.labels import NEVER_NEWS, arrivals, resolve
from heartbeatd_adapters.google.api import Api, Json, start_sign_in
from heartbeatd_adapters.google.errors import Rejected
from heartbeatd_adapters.google.settings import GMAIL, GoogleSettings

_PAGE = 500
_SWEEP_EVERY = timedelta(hours=1)
_OVERLAP = timedelta(hours=2)  # covers late indexing and a clock that is an hour out
_NEW_ACCOUNT = "the credentials now open another mailbox, whose earlier mail is left out"


class GmailSettings(GoogleSettings):
    labels: Annotated[tuple[str, ...], OneOrMany] = Field(
        ("INBOX",), min_length=1, description="Mail under any of these labels, by name or id."
    )

    @field_validator("labels")
    @classmethod
    def _watchable(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        if any(label.upper() in NEVER_NEWS for label in labels):
            raise ValueError('drafts, spam and trash are never read; name labels such as "INBOX"')
        return labels


class Gmail(Adapter[GmailSettings, Cursor]):
    settings_type = GmailSettings
    cursor_type = Cursor

    def __init__(self, settings: GmailSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._api = Api(GMAIL, settings, context.now, self.retrier)
        self._checked = False

    @staticmethod
    def start_sign_in(client: str) -> SignIn:
        return start_sign_in(client)

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self.retrier.begin()
        if cursor and self._checked:
            place, admitted = cursor, False
        else:
            place, admitted = await self._check(cursor), True
        behind = False
        if cursor and sum(not entry.relabelled for entry in place.waiting) < _PAGE:
            place, behind = await self._read_history(place)
            admitted = True
        items: list[Item] = []
        failure: Failure | None = None
        try:
            # Search only when the queue is empty, so that new mail is not held up behind a backfill.
            if not behind and all(entry.failures or entry.relabelled for entry in place.waiting):
                place = await self._search(place)
        except Failure as error:
            failure = error
            if isinstance(error, Rejected) and place.search:  # its page token has gone stale
                place = replace(place, search=replace(place.search, page=None))
        if not isinstance(failure, RetryAt):
            now = self.context.now()
            place, items, stuck = await fetch_waiting(self._api, place, now, behind=behind, admitted=admitted)
            failure = stuck or failure
        if failure:
            self._checked = False  # a label may be gone
        more = not failure and (behind or bool(place.search or place.waiting))
        problem = None if more else failure or self._missing_label(place.labels)
        notice = _NEW_ACCOUNT if cursor and cursor.account != place.account else ""
        latest = cursor if cursor and place == cursor else place
        return Changes(items, latest, more, problem, notice=notice, lost_place=bool(notice))

    async def answered(self, item: Item) -> bool:
        self.retrier.begin()
        return await is_answered(self._api, item)

    async def follow_up(self, item: Item) -> FollowUp:
        self.retrier.begin()
        return await what_came_of(self._api, item) if item.thread else FollowUp("unknown")

    async def _check(self, cursor: Cursor | None) -> Cursor:
        """Look up the account and its labels, and take a baseline if the account is new."""
        now = self.context.now()
        profile = await self._profile()
        account, head = profile["emailAddress"].lower(), profile["historyId"]
        if cursor and cursor.account == account:
            cursor = replace(cursor, labels=await self._labels(cursor.labels, now))
        else:
            backfill = self.context.backfill_since
            labels = await self._labels({}, backfill or now)
            search = Search(Mark(now, head), tuple(labels)) if backfill else None
            cursor = Cursor(account, head, labels, Mark(backfill or now, head), search)
        self._checked = not self._missing_label(cursor.labels)
        return cursor

    async def _labels(self, known: dict[str, Label], since: datetime) -> dict[str, Label]:
        existing = [{"id": "INBOX", "name": "INBOX"}]
        if self.settings.labels != ("INBOX",):
            existing = (await self._call("labels.list", ("labels",)))["labels"]
        labels = resolve(self.settings.labels, existing, known, since)
        if not labels and (missing := self._missing_label(labels)):
            raise missing
        return labels

    def _missing_label(self, labels: dict[str, Label]) -> NeedsOperator | None:
        for name in self.settings.labels:
            if name.casefold() not in labels:
                return NeedsOperator(f'the mailbox has no label "{name}"; create it or correct `labels`')
        return None

    async def _read_history(self, place: Cursor) -> tuple[Cursor, bool]:
        page: Json = {}
        try:
            while not page or ("nextPageToken" in page and not page.get("history")):
                page = await self._call(
                    "history.list",
                    ("historyId",),
                    startHistoryId=place.history_id,
                    historyTypes=["messageAdded", "labelAdded"],
                    maxResults=_PAGE,
                    pageToken=page.get("nextPageToken"),
                )
        except Rejected as error:
            if error.status != 404:
                raise
            return await self._recover(place), False
        history, behind = page.get("history", ()), "nextPageToken" in page
        # `historyId` is the mailbox's head, which only the last page reaches.
        place = replace(place, history_id=history[-1]["id"] if behind else page["historyId"])
        return await self._enqueue(place, arrivals(history, place.watched)), behind

    async def _recover(self, place: Cursor) -> Cursor:
        """Get a new history id and then start a search, in that order so that no mail is missed."""
        began = Mark(self.context.now(), (await self._profile())["historyId"])
        structlog.get_logger().warning(
            "history_expired", source=self.context.name, searching_since=place.searched.at.isoformat()
        )
        return replace(place, history_id=began.history_id, search=Search(began, tuple(place.labels)))

    def _sweep_is_due(self, place: Cursor) -> bool:
        """Return whether a periodic search is due. The history can lag behind delivery."""
        overdue = abs(self.context.now() - place.searched.at) >= _SWEEP_EVERY
        return place.history_id != place.searched.history_id and (overdue or self.context.thorough)

    async def _search(self, place: Cursor) -> Cursor:
        if not place.search and not self._sweep_is_due(place):
            return place
        search = place.search or Search(Mark(self.context.now(), place.history_id), tuple(place.labels))
        page: Json = {}
        if label := place.labels.get(search.labels[0]):
            after = int(max(place.searched.at - _OVERLAP, label.since).timestamp()) - 1
            page = await self._call(
                "messages.list",
                ("messages", "resultSizeEstimate"),
                labelIds=label.id,
                q=f"after:{after}" if after > 0 else None,
                maxResults=_PAGE,
                pageToken=search.page,
            )
            oldest_first = [
                Waiting(message["id"], label.since) for message in reversed(page.get("messages", ()))
            ]
            place = await self._enqueue(place, oldest_first)
        token = page.get("nextPageToken")
        if left := search.labels if token else search.labels[1:]:
            return replace(place, search=Search(search.began, left, token))
        return replace(place, search=None, searched=search.began)

    async def _enqueue(self, place: Cursor, found: Sequence[Waiting]) -> Cursor:
        if not found:
            return place
        unseen = set(await self.context.unseen([entry.id for entry in found]))
        waiting = {entry.id: entry for entry in place.waiting}
        for entry in found:
            known = waiting.get(entry.id)
            # An entry from history replaces one from a search, whose `not_before` could drop the message.
            if entry.id in unseen and (not known or (known.not_before and not entry.not_before)):
                waiting[entry.id] = entry
        return replace(place, waiting=tuple(waiting.values()))

    async def _profile(self) -> Json:
        return await self._call("getProfile", ("emailAddress",))

    async def _call(self, method: str, expect: tuple[str, ...], **params: object) -> Json:
        return await self._api.call(f"users.{method}", expect=expect, userId="me", **params)
