"""Parses JSON within limits on size and depth."""

import json

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd_adapters.fallback.content import limit_parts, listed

_MAX_DEPTH = 64


def read_json(text: str, rows: str | None) -> object:
    limit_parts(_most_values(text))
    try:
        return picked(_parse(text), rows)
    except RecursionError:
        raise NeedsOperator(f"the JSON is nested over {_MAX_DEPTH} levels deep; ask for less") from None
    except json.JSONDecodeError as error:
        raise _not_json(
            text, f"it is malformed or cut off at line {error.lineno}, column {error.colno}"
        ) from None


def read_json_lines(text: str, rows: str | None) -> object:
    """Parse JSON Lines. A malformed line among good ones is kept as a string, whatever `rows` picks."""
    limit_parts(_most_values(text) + text.count("\n"))
    values, unreadable = [], []
    for line in filter(str.strip, text.split("\n")):
        try:
            values.append(_parse(line))
        except (json.JSONDecodeError, RecursionError):
            unreadable.append(line.strip())
    if unreadable and not any(isinstance(value, dict | list) for value in values):
        raise _not_json(text, "no line holds one whole object or list")
    chosen = picked(values, rows)
    return [*listed(chosen), *unreadable] if unreadable else chosen


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) < 100 else digits  # `int` refuses very long ones


# Hooks written in Python let the event loop's thread run during a long parse.
_DECODER = json.JSONDecoder(parse_int=_whole_number, object_hook=lambda fields: fields, strict=False)


def _parse(text: str) -> object:
    """Parse JSON, and raise RecursionError if it is nested deeper than `_MAX_DEPTH`."""
    value = _DECODER.decode(text)
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(_MAX_DEPTH + 1):
        if not level:
            return value
        nests = (nest.values() if isinstance(nest, dict) else nest for nest in level)
        level = [child for nest in nests for child in nest if isinstance(child, dict | list)]
    raise RecursionError


def picked(data: object, rows: str | None) -> object:
    if rows is None:
        return data
    from heartbeatd_adapters.fallback.pick import pick  # loads jmespath

    chosen = pick(data, rows, "rows")
    if chosen is None:
        raise NeedsOperator(
            "`rows` matches nothing in the JSON; correct it, or end it with || `[]` if nothing is normal"
        )
    return chosen


def _most_values(text: str) -> int:
    return sum(map(text.count, ",[{"))


def _not_json(text: str, flaw: str) -> Transient:
    if not text.strip():
        return Transient("expected JSON but got nothing; check the source by hand")
    if text.lstrip().startswith("<"):
        return Transient("expected JSON but got HTML, perhaps a login page; check the address and credential")
    if not text.lstrip().startswith(("{", "[")) and any(each in text.partition("\n")[0] for each in ",;\t|"):
        return Transient(f'expected JSON but {flaw}; if it is CSV, set `format = "csv"`')
    return Transient(f"expected JSON but {flaw}; check the source by hand")
