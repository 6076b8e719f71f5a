"""The text or data that a source fetched, and the limits on its size."""

import json
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256

from heartbeatd.adapter import MIB, NeedsOperator, scrub

MAX_BYTES = 32 * MIB
_MAX_PARTS = 2_000_000
"""The limit on lines or JSON values, each of which takes far more memory than its text."""
MAX_ITEM_TEXT = 20_000
MAX_SEARCHED = 1_000_000
"""How much of an item's text the rules search, before it is cut for storing."""
_MAX_RENDERED = 64 * MIB
_MAX_DECODED_DEPTH = 128

Row = dict[str, object]

_ENCODER = json.JSONEncoder(ensure_ascii=False, indent=2, sort_keys=True, default=str)


@dataclass(frozen=True)
class Content:
    value: object
    """Text as a string, or data as JSON has it. Rows are a list of dicts."""
    url: str = ""
    fields: tuple[str, ...] = ()
    """The rows' field names, if they are known even when there are no rows."""
    origin: str = ""
    """Identifies the content's source if the config does not."""
    lost_bytes: str = ""
    """A hash of the bytes that could not be decoded, if there were any."""
    sorted_page: str | None = None
    """A page's text, with the entries of each list sorted."""
    earlier: "Content | None" = None
    """The same bytes as format 1 decoded them, if it wrote the cursor and read them otherwise."""

    def text(self) -> str:
        """Return the text to compare. Data is rendered with sorted keys, so its layout does not count."""
        if self.value in (None, [], {}):
            return ""
        text = self.value if isinstance(self.value, str) else _render(self.value)
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        limit_parts(text.count("\n"))
        return scrub(storable(text))


def listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def as_text(value: object) -> str:
    if value is None or isinstance(value, (dict, list, bool)):
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    return str(value)


def field_text(row: object, name: str) -> str:
    value = row.get(name) if isinstance(row, dict) else None
    return "" if value is None else as_text(value)


def decoded(value: object, depth: int = 0) -> str:
    """Format a value like JSON but without escapes, which would hide a keyword from the rules."""
    if isinstance(value, str) and value.startswith(("{", "[")) and "\\" in value:
        with suppress(ValueError, RecursionError):
            value = json.loads(value)  # as in an Amazon SNS message
    if depth > _MAX_DECODED_DEPTH:
        return "…"
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{name}": {decoded(each, depth + 1)}' for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(decoded(each, depth + 1) for each in value) + "]"
    return f'"{value}"' if depth and isinstance(value, str) else as_text(value)


def read_time(text: str) -> datetime | None:
    """Parse ISO 8601 (UTC by default), or seconds or milliseconds since 1970."""
    try:
        if text.replace(".", "", 1).isdigit():
            return datetime.fromtimestamp(float(text) / (1000 if float(text) > 1e11 else 1), UTC)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError, OSError):
        return None


def describe_binary(data: bytes) -> str:
    return f"{len(data):,} bytes with SHA-256 {sha256(data).hexdigest()}"


def storable(text: str) -> str:
    """Replace lone surrogates, which JSON allows and UTF-8 does not."""
    return text.encode(errors="replace").decode()


def cut(text: str, most: int = MAX_ITEM_TEXT) -> str:
    text = scrub(text)  # half a secret would not be recognized later
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:16]


def _render(value: object) -> str:
    rendered = bytearray()
    for piece in _ENCODER.iterencode(value):
        rendered += piece.encode(errors="replace")
        if len(rendered) > _MAX_RENDERED:  # indents can multiply its size
            raise NeedsOperator("the JSON is too large to compare; pick a part of it with `rows`")
    return rendered.decode()


def limit_parts(count: int) -> None:
    if count > _MAX_PARTS:
        raise NeedsOperator(f"the output has over {_MAX_PARTS:,} lines or values; ask for less")
