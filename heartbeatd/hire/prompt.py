"""Builds the drafting prompt from the installed adapters' settings models and the recipes."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from heartbeatd.base.text import span
from heartbeatd.config.kinds import adapter_type, installed_kinds
from heartbeatd.config.tables import SourceKeys
from heartbeatd.hire.recipes import recipes

_INSTRUCTIONS = """\
You write one source for heartbeatd, a daemon that polls things and tells its owner what changed.
The user turn is JSON: the owner's `sentence` and their answers. If it has `problems`, correct your \
`previous` draft.

Answer with TOML and nothing else: one [sources.NAME] table, with a short name that is not in `names_taken`.
- Use only the keys listed below.
- The source must only read. Prefer a kind that runs no command.
- If the job is a number or a state, use `where` or `expect_empty`, with `agent = false`, so that no model \
is paid. Put a floor before a ratio. Poll no more often than the job needs.
- Never write out a secret, or a stand-in for one. A Secret is { env = "NAME" }, and holds the whole value.
- Where you must guess a path, a URL, a table or a column, say so in a comment on that line.
- A Duration, or any other length of time, is written like "30s", "5m" or "2d".
- A Program is a list of arguments, or one string for the shell.
"""
_FILLED_IN_BY_US = ("kind", "seat", "purpose", "rejected", "notify")


def system_text() -> str:
    parts = [_INSTRUCTIONS, "# Keys that every source has", *_keys(SourceKeys, _FILLED_IN_BY_US)]
    for kind in sorted(installed_kinds().names):
        with suppress(ImportError):  # a draft of a kind that cannot be loaded would be refused
            parts += [f'\n# kind = "{kind}"', *_keys(adapter_type(kind).settings_type)]
    return "\n".join([*parts, "\n# Examples\n", *recipes().values()])


def _keys(model: type[BaseModel], without: Collection[str] = ()) -> Iterator[str]:
    for name, field in model.model_fields.items():
        if name not in without:
            default = field.default
            default = span(default.total_seconds()) if isinstance(default, timedelta) else default
            need = ", required" if field.is_required() else ""
            if default and isinstance(default, str | int | float | tuple):
                need = f", default {json.dumps(default, default=str)}"
            meaning = f": {field.description}" if field.description else ""
            yield f"- {field.alias or name} ({_type(field.annotation)}{need}){meaning}"


def _type(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(inner[0])
    if origin is Literal:
        return " or ".join(f'"{choice}"' for choice in inner)
    if origin in (Union, UnionType):
        return " or ".join(_type(each) for each in inner if each is not NoneType)
    if origin in (tuple, list, dict):
        return f"table of {_type(inner[1])}" if origin is dict else f"list of {_type(inner[0])}"
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return f"table with {', '.join(annotation.model_fields)}"
    return "Duration" if annotation is timedelta else str(getattr(annotation, "__name__", annotation))
