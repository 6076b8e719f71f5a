"""Offers a seat's tools over the official SDK, with every answer bounded and every refusal explained."""

import json
from collections.abc import Callable
from dataclasses import is_dataclass
from datetime import date
from functools import wraps
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations

from heartbeatd.actions import ActionError
from heartbeatd.base.text import cut, one_line, unknown
from heartbeatd.config.files import ConfigError
from heartbeatd.mcp.seat import ServedSeat
from heartbeatd.mcp.tools import Tools
from heartbeatd.store.database import StateError

MAX_ANSWER = 24_000
"""In bytes."""
_CUTS = ((8000, 30), (2000, 30), (300, 30), (100, 30), (40, 20), (20, 5))
"""The longest text and the longest list, tried in turn until an answer fits."""


class _Server(MCPServer[Any]):
    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """Refuse an unknown argument. The SDK would drop it, and a misspelt condition would widen a watch."""
        try:
            for tool in await self.list_tools():
                known = tool.input_schema["properties"]
                if tool.name == name and (extra := sorted(arguments.keys() - known.keys())):
                    raise ToolError(unknown("argument", extra[0], known) if known else "it takes no argument")
            return await super().call_tool(name, arguments, context)
        except ToolError as error:
            error.args = (one_line(str(error), 600),)  # it may quote an argument
            raise


def build(seat: ServedSeat, *, read_only: bool = False) -> MCPServer[Any]:
    server, tools = _Server("heartbeatd", log_level="WARNING"), Tools(seat)
    reading = (tools.brief, tools.search_items, tools.get_item, tools.status, tools.list_watches)
    steering = (tools.feedback, tools.mute, tools.snooze, tools.watch, tools.cancel_watch)
    for tool in reading if read_only else reading + steering:
        hints = ToolAnnotations(read_only_hint=True) if tool in reading else None
        server.add_tool(_answering(tool), annotations=hints, structured_output=False)
    return server


def _answering(tool: Callable[..., object]) -> Callable[..., str]:
    @wraps(tool)
    def answer(**arguments: object) -> str:
        try:
            found = tool(**arguments)
        except (ActionError, ConfigError, StateError) as error:
            raise ToolError(str(error)) from None
        texts = (json.dumps(_cut(found, *most), ensure_ascii=False, separators=(",", ":")) for most in _CUTS)
        return next(text for text in texts if len(text.encode()) <= MAX_ANSWER)

    return answer


def _cut(value: object, characters: int, entries: int) -> object:
    """Return a value as JSON types, with long texts and lists cut and empty fields left out."""
    match vars(value) if is_dataclass(value) else value:
        case dict() as fields:
            return {k: _cut(v, characters, entries) for k, v in fields.items() if v not in (None, "")}
        case list() as values:
            rest = [f"and {len(values) - entries:,} more"] * (len(values) > entries)
            return [_cut(one, characters, entries) for one in values[:entries]] + list[object](rest)
        case str() as text:
            return cut(text, characters)
        case date() as moment:
            return moment.isoformat()
    return value
