"""Converts a JSON Feed (https://jsonfeed.org/version/1.1) to what the reader of RSS and Atom prints."""

from heartbeatd_adapters.fallback.content import field_text, listed, read_time, storable
from heartbeatd_adapters.fallback.parsing import read_json
from heartbeatd_adapters.feed.reader import MAX_TEXT


def read_json_feed(text: str) -> dict[str, object] | None:
    """Return the feed, or None if the text is some other JSON."""
    feed = read_json(text, None)
    if not (isinstance(feed, dict) and "jsonfeed.org" in field_text(feed, "version")):
        return None
    if not isinstance(items := feed.get("items"), list):
        return None
    entries = [_entry(item) for item in items if isinstance(item, dict)]
    return {"title": (_text(feed, "title"), False), "entries": entries}


def _entry(item: dict[str, object]) -> dict[str, object]:
    bodies = [(_text(item, name), "html" in name) for name in ("content_html", "content_text", "summary")]
    when = read_time(_text(item, "date_published") or _text(item, "date_modified"))
    attached = (_text(attachment, "url") for attachment in listed(item.get("attachments")))
    return {
        "guid": _text(item, "id"),
        "link": _text(item, "url") or _text(item, "external_url") or next(attached, ""),
        "title": (_text(item, "title"), False),
        "body": max(bodies, key=lambda body: len(body[0])),
        "time": when and int(when.timestamp()),
    }


def _text(fields: object, name: str) -> str:
    return storable(field_text(fields, name)[:MAX_TEXT])
