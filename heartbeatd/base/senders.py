"""Parses and matches the sender patterns of rules, mutes and snoozes."""

import re
from functools import lru_cache


def sender_pattern(text: str) -> str:
    named = re.fullmatch(r"[^<>@]*<([^<>]+)>", text)
    pattern = re.sub(r"^(?:mailto:)|(?<=:)\s*@?", "", (named[1] if named else text).strip().casefold())
    if not pattern or re.search(r"[\s,;]", pattern) or ("." in pattern and not re.search("[@:*]", pattern)):
        raise ValueError(matches_no_sender(text))
    return f"*{pattern}" if pattern.startswith("@") else pattern


def matches_no_sender(text: str) -> str:
    return (
        f'"{text}" would match no sender; write one address each, like "boss@acme.example", '
        '"*@acme.example", "github:octocat" or "slack:U0123"'
    )


def is_sender(pattern: str, sender: str) -> bool:
    """Match a sender, ignoring case. Only `*` is special, since `dependabot[bot]` is a name."""
    return bool(_compiled(pattern).fullmatch(sender.casefold()))


@lru_cache(maxsize=65536)
def _compiled(pattern: str) -> re.Pattern[str]:
    first, *rest = map(re.escape, pattern.casefold().split("*"))
    # Match each middle part at its first position only, or a long sender could backtrack for hours.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.compile(f"{first}{middle}.*{rest[-1]}" if rest else first)


def list_name(header: str) -> str:
    """Return the id in a List-Id header. A list's address gives the id that list servers make from it."""
    angled = re.search(r"<([^<>]*)>[^<>]*$", header)
    return " ".join((angled[1] if angled else header).casefold().replace("@", ".").split())
