"""Finds the other spellings under which a row's id may already be known."""

import re
from collections import Counter
from collections.abc import Callable

from heartbeatd_adapters.fallback.content import Content, field_text, listed

_WHOLE = re.compile(r"(-?\d+)([.,]0+)?")
_ENDINGS = ("", ".0", ".00", ",0", ",00")


def spellings(id: str) -> list[str]:
    """List the ways to write an id that is a whole number, such as 12 and 12.0. The plainest is first."""
    whole = _WHOLE.fullmatch(id)
    return [whole[1] + ending for ending in _ENDINGS] if whole else [id]


def aliases(content: Content, field: str) -> Callable[[str], list[str]]:
    """Return a function that lists an id's aliases. An id that another row has is never one."""
    ids = [field_text(row, field) for row in listed(content.value)]
    earlier = [field_text(row, field) for row in listed(content.earlier.value)] if content.earlier else []
    uses, taken = Counter(earlier), set(ids)
    pairs = zip(ids, earlier, strict=True) if len(ids) == len(earlier) else ()
    was = {id: [old] for id, old in pairs if uses[old] == 1}
    return lambda id: [other for other in (*spellings(id), *was.get(id, ())) if other not in taken]
