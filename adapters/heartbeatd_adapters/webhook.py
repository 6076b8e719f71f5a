"""Events that are pushed to `/hooks/SOURCE`. See docs/sources/webhook.md."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from urllib.parse import unquote_plus

from pydantic import Field

from heartbeatd.adapter import Adapter, Changes, Failure, Item, NeedsOperator, Push, Settings, in_thread
from heartbeatd_adapters.fallback.content import digest, listed
from heartbeatd_adapters.fallback.parsing import read_json, read_json_lines
from heartbeatd_adapters.fallback.rows import field_text, row_item
from heartbeatd_adapters.fallback.settings import JmesPath
from heartbeatd_adapters.fallback.wording import Title, filled, title_problem

MAX_ROWS = 10_000
_DELIVERY_HEADERS = ("Idempotency-Key", "X-GitHub-Delivery", "Linear-Delivery")
_LINES_TYPES = ("ndjson", "jsonl")


class WebhookSettings(Settings):
    rows: JmesPath | None = Field(default=None, description="Picks or shapes the rows of a JSON body.")
    id: str | None = Field(default=None, min_length=1, description="The field that tells events apart.")
    title: Title | None = Field(default=None, description="Its items' title, with {FIELD} for a value.")


class Webhook(Adapter[WebhookSettings, bool]):
    settings_type = WebhookSettings
    cursor_type = bool

    async def changes(self, cursor: bool | None) -> Changes[bool]:
        return Changes([], True)

    async def pushed(self, push: Push) -> Sequence[Item]:
        return await in_thread(lambda: self._items(push))

    def _items(self, push: Push) -> list[Item]:
        rows, degraded = self._rows(push)
        if len(rows) > MAX_ROWS:
            raise NeedsOperator(f"the body has over {MAX_ROWS:,} rows; send fewer at a time")
        delivery = next(filter(None, map(push.headers.get, _DELIVERY_HEADERS)), "")
        events: dict[str | int, list[object]] = {}
        for position, (row, _) in enumerate(groupby(rows)):  # a row that repeats the last is dropped
            events.setdefault(self._id(row, delivery) or position, []).append(row)
        return [
            self._item(id if isinstance(id, str) else "", alike, degraded) for id, alike in events.items()
        ]

    def _id(self, row: object, delivery: str) -> str:
        """Return an event's id, or "" if the sender gave none, in which case the core detects duplicates."""
        if self.settings.id and (id := field_text(row, self.settings.id)):
            return digest("id", id)
        return digest("row", delivery, json.dumps(row, sort_keys=True)) if delivery else ""

    def _item(self, id: str, alike: list[object], degraded: str) -> Item:
        title = self.settings.title
        item = row_item(id, alike, self.settings.id or "", title, self.context)
        if problem := title_problem(title, alike):
            degraded = degraded or str(problem)
            item = replace(item, summary=f"({problem}) {item.summary}")
        if not (field_text(alike[0], "subject").strip() or filled(title, alike[:1])):
            item = replace(item, subject=f"Event pushed to {self.context.name}")
        return replace(item, degraded=degraded or (item.degraded if self.settings.id else ""))

    def _rows(self, push: Push) -> tuple[list[object], str]:
        """Return the rows and what could not be read. Senders seldom retry, so little is refused."""
        try:
            text = push.body.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise NeedsOperator("the body is not UTF-8 text; send it as UTF-8, uncompressed") from None
        if text.startswith("payload=%7B"):  # GitHub's default content type
            text = unquote_plus(text.removeprefix("payload="))
        if not text:
            raise NeedsOperator("the body is empty; send JSON or plain text")
        media_type = push.headers.get("Content-Type", "").lower()
        read = read_json_lines if any(name in media_type for name in _LINES_TYPES) else read_json
        try:
            whole = read(text, None)
        except Failure as failure:
            if not text.startswith(("{", "[{")) and "json" not in media_type:
                return [{"text": text}], ""
            if isinstance(failure, NeedsOperator):
                raise
            raise NeedsOperator("the body is malformed or cut-off JSON; fix it and send it again") from None
        try:
            return listed(read(text, self.settings.rows) if self.settings.rows else whole), ""
        except Failure:
            return [whole], "`rows` matches nothing in it"
