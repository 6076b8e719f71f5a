"""Matches senders against the patterns in rules and snoozes."""

import re
from functools import lru_cache


def is_sender(pattern: str, sender: str) -> bool:
    """Match a sender, ignoring case. Only `*` is special, since `dependabot[bot]` is a name."""
    return bool(_compiled(pattern).fullmatch(sender.casefold()))


@lru_cache(maxsize=65536)
def _compiled(pattern: str) -> re.Pattern[str]:
    first, *rest = map(re.escape, pattern.casefold().split("*"))
    # Match each middle part at its first position only, or a long sender could backtrack for hours.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(f"{first}{middle}.*{rest[-1]}" if rest else first)
