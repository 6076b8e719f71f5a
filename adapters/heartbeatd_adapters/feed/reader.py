"""The child process that prints a feed as JSON. It imports little, so that it starts fast.

Argument: the Content-Type. Stdin: the feed, a character for each byte.
"""

import calendar
import io
import json
import re
import sys
from typing import Any
from xml.sax import SAXException

NOT_A_FEED = 10
CUT_OFF = 11
MAX_TEXT = 100_000

_ROOT = rb"(\w+:)?(rss|feed|rdf)[\s>]"
_REFERENCE = re.compile(rb"&#(?:(\d{5,99})|x([\da-f]{4,99}));", re.IGNORECASE)


def main(content_type: str) -> int:
    import feedparser

    raw = sys.stdin.buffer.read().decode().encode("latin-1")
    parsed = feedparser.parse(
        io.BytesIO(_REFERENCE.sub(_valid_reference, raw)),  # bare bytes could be taken for a path
        response_headers={"content-type": content_type},
        sanitize_html=False,  # HTML is only ever turned into text
        resolve_relative_uris=False,
    )
    tags = raw.replace(b"\0", b"").lower()  # it may be UTF-16
    if not (parsed.get("version") and re.search(b"<" + _ROOT, tags)):
        return NOT_A_FEED
    # Flaws such as a bare & are common and harmless. Half an entry is not.
    if isinstance(parsed.get("bozo_exception"), SAXException) and _is_partial(tags, len(parsed.entries)):
        return CUT_OFF
    feed = {"title": _text(parsed.feed.get("title_detail")), "entries": list(map(_entry, parsed.entries))}
    sys.stdout.buffer.write(json.dumps(feed, ensure_ascii=False).encode(errors="replace"))
    return 0


def _valid_reference(reference: re.Match[bytes]) -> bytes:
    """Replace an invalid character reference, which would make feedparser reject the whole feed."""
    code = int(reference[1]) if reference[1] else int(reference[2], 16)
    return b"&#xfffd;" if 0xD800 <= code <= 0xDFFF or code > sys.maxunicode else reference[0]


def _is_partial(tags: bytes, entries_read: int) -> bool:
    """Whether the feed ends early, or a flaw has made the parser skip entries."""
    tags = re.sub(rb"(?s)<!\[cdata\[.*?]]>|<!--.*?-->", b"", tags)
    return not re.search(b"</" + _ROOT, tags) or len(re.findall(rb"</(item|entry)>", tags)) > entries_read


def _entry(entry: Any) -> dict[str, object]:
    bodies = (*entry.get("content", ()), entry.get("summary_detail"))
    when = entry.get("published_parsed") or entry.get("updated_parsed")
    links = sorted(entry.get("links", ()), key=lambda link: link.get("rel") != "alternate")
    addresses = [link.get("href") for link in links if link.get("rel") in ("alternate", "enclosure")]
    # Without a link the guid stands in for one, whether or not it is an address.
    addresses += re.findall(r"^https?://\S+$", entry.get("link", ""))
    return {
        "guid": entry.get("id", ""),
        "link": next(filter(None, addresses), ""),
        "title": _text(entry.get("title_detail")),
        "body": max(map(_text, bodies), key=lambda text: len(text[0])),
        "time": when and calendar.timegm(when),
    }


def _text(detail: Any) -> tuple[str, bool]:
    return (detail.get("value", "")[:MAX_TEXT], "html" in detail.get("type", "")) if detail else ("", False)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
