"""Puts lists in a canonical order, so that a reordered list is not a change."""

import json
import re
from itertools import pairwise

from heartbeatd_adapters.fallback.content import Content

_STRUCTURE = re.compile(r"^[#\[<{=]|:[ \t]*$|^[ \t]*$", re.MULTILINE)
_KEY_END = re.compile("[:=]")


def sorted_text(content: Content) -> str:
    """Return the content's text with its lists sorted."""
    if content.sorted_page is not None:
        return Content(content.sorted_page).text()
    if not isinstance(content.value, str):
        return Content(_sorted_data(content.value)).text()
    text = content.text().strip("\n")
    return "\n".join(sorted(line.rstrip() for line in text.split("\n"))) if _is_flat_list(text) else text


def values_swapped(content: Content, old: str, new: str) -> bool:
    """Return whether plain lines traded places between lines that stayed, as values under labels do."""
    if content.sorted_page is not None or not isinstance(content.value, str):
        return False
    moved = [one != other for one, other in zip(old.split("\n"), new.split("\n"), strict=False)]
    return not any(map(all, pairwise(moved)))


def _is_flat_list(text: str) -> bool:
    """Return whether each line stands alone. Under a heading or in a record, a line's place has meaning."""
    shapes = {(line[:1].isspace(), len(line.split(maxsplit=1))) for line in text.split("\n")}
    keys = [_KEY_END.split(line, 1)[0] for line in text.split("\n")]
    return len(shapes) == 1 and not _STRUCTURE.search(text) and len(keys) == len(set(keys))


def _sorted_data(value: object, *, in_list: bool = False) -> object:
    """Sort lists at any depth, except series of numbers and the lists in a list, which are tuples."""
    if isinstance(value, dict):
        return {name: _sorted_data(inner) for name, inner in value.items()}
    if not isinstance(value, list):
        return int(value) if isinstance(value, float) and value.is_integer() else value
    members = [_sorted_data(inner, in_list=True) for inner in value]
    if in_list or any(isinstance(member, int | float) for member in members):
        return members
    return sorted(members, key=lambda member: json.dumps(member, sort_keys=True, default=str))
