"""Applies JMESPath and detects misspelt names, for which JMESPath silently returns nothing."""

from typing import Any

import jmespath
from jmespath.visitor import TreeInterpreter

from heartbeatd.adapter import NeedsOperator


def pick(data: object, expression: str, key: str) -> object:
    """Apply an expression. An empty result from a missing name is an error, unless it ends in `|| ...`."""
    tree, names = jmespath.compile(expression).parsed, _Names()
    try:
        picked = names.visit(tree, data)
    except (ValueError, TypeError):  # its messages quote the data
        raise NeedsOperator(
            f"`{key}` cannot be applied to this JSON; check its functions and the types that it compares"
        ) from None
    missing = [name for name, found in names.found.items() if not found]
    if missing and tree["type"] != "or_expression" and _is_nothing(picked):
        raise NeedsOperator(
            f'`{key}` matches nothing, as the JSON has no "{missing[0]}" there; '
            "correct it, or end it with || `[]` if that is normal"
        )
    return picked


def _is_nothing(picked: object) -> bool:
    """Return whether a result is empty or holds only nulls, as `[].{name: nmae}` does."""
    return not picked or _is_hollow(picked)


def _is_hollow(value: object) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_hollow, value.values() if isinstance(value, dict) else value))
    return value is None


class _Names(TreeInterpreter):
    def __init__(self) -> None:
        super().__init__()
        self.found: dict[str, bool] = {}

    def visit_field(self, node: Any, value: Any) -> Any:
        if value is not None:
            name = node["value"]
            self.found[name] = self.found.get(name) or (isinstance(value, dict) and name in value)
        return super().visit_field(node, value)
