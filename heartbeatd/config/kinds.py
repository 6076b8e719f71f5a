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


@cache
def follows_up(kind: str) -> bool:
    """Return whether a source of this kind can tell what came of an item."""
    its = _or_base(kind)
    return its.follow_up is not Adapter.follow_up or its.answered is not Adapter.answered


def is_calendar(kind: str) -> bool:
    return _or_base(kind).agenda is not Adapter.agenda


def is_pushed_to(kind: str) -> bool:
    """Return whether a push carries the source's items, as opposed to only triggering a poll."""
    return adapter_type(kind).pushed is not Adapter.pushed


def _or_base(kind: str) -> type[Adapter[Any, Any]]:
    """Return a kind's adapter. A replayed or removed source may have a kind that is not installed."""
    return adapter_type(kind) if kind in installed_kinds().names else Adapter
