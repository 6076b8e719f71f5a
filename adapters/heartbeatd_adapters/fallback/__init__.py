"""Change detection for `http`, `command` and `sql`. See docs/sources/changes.md."""

from heartbeatd_adapters.fallback.content import (
    MAX_BYTES,
    Content,
    Row,
    describe_binary,
    digest,
    listed,
    read_time,
)
from heartbeatd_adapters.fallback.expression import strictly_quoted
from heartbeatd_adapters.fallback.gate import Cursor, compare, compared_text, unchanged
from heartbeatd_adapters.fallback.parsing import read_json, read_json_lines
from heartbeatd_adapters.fallback.rows import MAX_ROWS, field_text, row_item, rows_of
from heartbeatd_adapters.fallback.settings import FallbackSettings, JmesPath, checked_jmespath

__all__ = [
    "MAX_BYTES",
    "MAX_ROWS",
    "Content",
    "Cursor",
    "FallbackSettings",
    "JmesPath",
    "Row",
    "checked_jmespath",
    "compare",
    "compared_text",
    "describe_binary",
    "digest",
    "field_text",
    "listed",
    "read_json",
    "read_json_lines",
    "read_time",
    "row_item",
    "rows_of",
    "strictly_quoted",
    "unchanged",
]
