"""Source kinds are entry points, imported only when a config names them."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from pydantic import TypeAdapter

from heartbeatd.adapter import Adapter


@cache
def installed_kinds() -> EntryPoints:
    return entry_points(group="heartbeatd.adapters")


@cache
def adapter_type(kind: str) -> type[Adapter[Any, Any]]:
    loaded: type[Adapter[Any, Any]] = installed_kinds()[kind].load()
    return loaded


@cache
def cursor_codec(kind: str) -> TypeAdapter[Any]:
    return TypeAdapter(adapter_type(kind).cursor_type)


def follows_up(kind: str) -> bool:
    """Return whether a source of this kind can tell what came of an item."""
    its = adapter_type(kind)
    return its.follow_up is not Adapter.follow_up or its.answered is not Adapter.answered


def is_calendar(kind: str) -> bool:
    return adapter_type(kind).agenda is not Adapter.agenda


def is_pushed_to(kind: str) -> bool:
    """Return whether a push carries the source's items, as opposed to only triggering a poll."""
    return adapter_type(kind).pushed is not Adapter.pushed
