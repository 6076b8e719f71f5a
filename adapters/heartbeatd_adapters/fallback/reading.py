"""Decodes a source's bytes, and parses them as the content to compare."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from email.message import Message

from heartbeatd.adapter import Failure, decode_text
from heartbeatd_adapters.fallback.content import Content
from heartbeatd_adapters.fallback.parsing import read_json, read_json_lines
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.table import read_csv
from heartbeatd_adapters.fallback.unreadable import lost_bytes


def charset_of(content_type: str) -> str | None:
    """Return the charset that a Content-Type header names. JSON that names none is UTF-8, by its standard."""
    header = Message()
    header["Content-Type"] = content_type
    is_json = header.get_content_type().endswith(("json", "jsonl"))
    return header.get_content_charset() or ("utf-8" if is_json else None)


def read_content(
    data: bytes, charset: str | None, parse: Callable[[str], Content], *, upgrading: bool
) -> Content:
    """Decode and parse. If `upgrading`, also parse the text that the cursor's writer would have seen."""
    text = decode_text(data, charset).text
    content = replace(parse(text), lost_bytes=lost_bytes(data, text))
    if upgrading and (earlier := format_1_text(data, charset)) != text:
        with suppress(Failure):
            return replace(content, earlier=parse(earlier))
    return content


def parse_as(format: str, text: str, settings: FallbackSettings, rows: str | None) -> Content:
    if format == "csv":
        return read_csv(text, settings, rows)
    return Content((read_json if format == "json" else read_json_lines)(text, rows))


def format_1_text(data: bytes, charset: str | None) -> str:
    """Decode as format 1 did. The result is only compared with its cursors, and never shown."""
    with suppress(LookupError, ValueError):
        return data.decode(charset or "utf-8", "replace").removeprefix("\ufeff")
    return data.decode("utf-8-sig", "replace")
