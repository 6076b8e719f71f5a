"""Events that are pushed to `/hooks/SOURCE`. See docs/sources/webhook.md."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from email.message import Message
from itertools import groupby

from pydantic import Field

from heartbeatd.adapter import (
    Adapter,
    Changes,
    Failure,
    Item,
    NeedsOperator,
    Push,
    Settings,
    decode_text,
    in_thread,
)
from heartbeatd_adapters.alerts import read_alerts
from heartbeatd_adapters.fallback.content import digest, field_text, listed
from heartbeatd_adapters.fallback.parsing import read_json, read_json_lines
from heartbeatd_adapters.fallback.reading import charset_of
from heartbeatd_adapters.fallback.rows import row_item
from heartbeatd_adapters.fallback.settings import JmesPath
from heartbeatd_adapters.fallback.unreadable import REPLACEMENT, is_binary, lost_bytes, marked
from heartbeatd_adapters.fallback.wording import Title, filled, title_problem
from heartbeatd_adapters.forms import read_form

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
        text, media_type, lost = _read(push)
        rows, degraded = self._rows(text, media_type)
        is_shaped = self.settings.rows or self.settings.id or len(rows) != 1
        alerts = [] if is_shaped else read_alerts(rows[0], self.settings.title)
        if len(alerts or rows) > MAX_ROWS:
            raise NeedsOperator(f"the body has over {MAX_ROWS:,} rows; send fewer at a time")
        if alerts:
            return alerts
        delivery = next(filter(None, map(push.headers.get, _DELIVERY_HEADERS)), "")
        events: dict[str | int, list[object]] = {}
        for position, (row, _) in enumerate(groupby(rows)):  # a row that repeats the last is dropped
            events.setdefault(self._id(row, delivery, lost) or position, []).append(row)
        return [
            self._item(id if isinstance(id, str) else "", alike, degraded, lost)
            for id, alike in events.items()
        ]

    def _id(self, row: object, delivery: str, lost: str) -> str:
        """Return an event's id, or "" if the sender gave none, in which case the core detects duplicates."""
        if self.settings.id and (id := field_text(row, self.settings.id)):
            return digest("id", _plain(row, self.settings.id) + lost * (REPLACEMENT in id))
        return digest("row", delivery, json.dumps(row, sort_keys=True)) if delivery else ""

    def _item(self, id: str, alike: list[object], degraded: str, lost: str) -> Item:
        title = self.settings.title
        item = row_item(id, alike, self.settings.id or "", title, self.context)
        if problem := title_problem(title, alike):
            degraded = degraded or str(problem)
            item = replace(item, summary=f"({problem}) {item.summary}")
        if not (field_text(alike[0], "subject").strip() or filled(title, alike[:1])):
            item = replace(item, subject=f"Event pushed to {self.context.name}")
        if lost and REPLACEMENT in item.subject + item.text:  # or another push could pass for a duplicate
            item = replace(item, text=f"{item.text}\n\nHash of the unreadable bytes: {lost}")
        unnamed = self.settings.id and not field_text(alike[0], self.settings.id)
        return (
            replace(item, degraded=degraded or item.degraded)
            if unnamed
            else marked(replace(item, degraded=degraded))
        )

    def _rows(self, text: str, media_type: str) -> tuple[list[object], str]:
        """Return the rows and what could not be read. Senders seldom retry, so little is refused."""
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


def _read(push: Push) -> tuple[str, str, str]:
    """Return a body's text, with a form as JSON, its media type, and a hash of its unreadable bytes."""
    header = Message()
    header["Content-Type"] = push.headers.get("Content-Type", "")
    if form := read_form(push.body, header):
        fields, lost = form
        if isinstance(payload := fields.get("payload"), str) and payload.startswith("{"):
            if len(fields) == 1:  # GitHub's default content type
                return payload, "application/json", lost
            with suppress(Failure):
                fields["payload"] = read_json(payload, None)
        return json.dumps(fields), "application/json", lost
    text = decode_text(push.body, charset_of(push.headers.get("Content-Type", ""))).text.strip()
    if not text:
        raise NeedsOperator(
            "the body is empty; send JSON, a form or plain text, or set `expect_by` for a check-in"
        )
    if is_binary(text):
        raise NeedsOperator("the body is not text; send it as UTF-8, uncompressed")
    return text, header.get_content_type(), lost_bytes(push.body, text)


def _plain(row: object, field: str) -> str:
    """Return a row's id. The number 12.0 is 12."""
    id = row.get(field) if isinstance(row, dict) else None
    return str(int(id)) if isinstance(id, float) and id.is_integer() else field_text(row, field)
