"""Formats a validation error for the owner: the file, the key, and what to write instead."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from heartbeatd.base.text import unknown
from heartbeatd.config.files import ConfigError

_MAX_SHOWN = 20
_EXPECTED = {
    "bool": "true or false",
    "dict": "a table",
    "float": "a number, such as 0.5",
    "int": "a whole number, such as 12",
    "list": 'a list, such as ["a", "b"]',
    "model": "a table",
    "string": "text in quotes",
    "tuple": 'a list, such as ["a", "b"]',
}


class Problems:
    """Gathers every problem, so that one run of `check` shows them all."""

    def __init__(self) -> None:
        self._lines: dict[str, None] = {}

    def add(self, file: Path, key: str, message: str) -> None:
        self._lines[f"{file}: {key}: {message}"] = None

    def add_invalid(
        self, file: Path, table: str, model: type[BaseModel], error: ValidationError, also: Collection[str]
    ) -> None:
        details = error.errors(include_url=False)
        for detail in details:
            # A list whose only entry is wrong is reported again as too short.
            if detail["type"] != "too_short" or len(details) == 1:
                path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in detail["loc"])
                self.add(file, table + path, _worded(detail, model, also))

    def raise_any(self) -> None:
        lines = list(self._lines)
        if len(lines) > _MAX_SHOWN:
            lines[_MAX_SHOWN:] = [f"and {len(lines) - _MAX_SHOWN} more"]
        if lines:
            raise ConfigError("\n".join(lines))


def _worded(detail: ErrorDetails, model: type[BaseModel], also: Collection[str]) -> str:
    kind, place = detail["type"], detail["loc"]
    if kind == "extra_forbidden":
        return unknown("key", str(place[-1]), [*_keys_at(model, place[:-1]), *(() if place[1:] else also)])
    if kind == "literal_error":
        choices = detail["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return unknown("value", str(detail["input"]), choices)
    if kind == "missing":
        return "this key is required"
    subject, _, fault = kind.partition("_")
    if subject in _EXPECTED and fault in ("type", "parsing", "from_float"):
        return f"expected {_EXPECTED[subject]}"
    return detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _keys_at(annotation: Any, place: Sequence[str | int]) -> list[str]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys_at(inner, place)]
    fields = {field.alias or name: field for name, field in annotation.model_fields.items()}
    if place and place[0] in fields:
        return _keys_at(fields[str(place[0])].annotation, place[1:])
    return list(fields)
