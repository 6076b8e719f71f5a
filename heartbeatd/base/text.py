"""Text formatting that the log, notifications and the CLI share."""

import re
from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches

from heartbeatd.base.units import DAY, HOUR, MINUTE

HIDDEN = "[hidden]"
SECRET_WORD = r"token|secret|passw|passphrase|apikey|authorization|[_-](?:key|pass|pwd|pat|dsn)(?![\w-])"
"""A case-insensitive regex for the names of variables, flags and keys that hold a secret."""
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*+[mK]")
_CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_REPLY = re.compile(r"^(?:(?:re|fwd?|aw|sv) ?: ?)+", re.IGNORECASE)
_UNSEEN = re.compile(f"{COLOUR_CODE.pattern}|{_CONTROLS}")
_LINK = re.compile(r"(?:\b[a-z][a-z0-9+.-]{1,20}://|\bwww\.|\bmailto:)\S*[^\s.,;:!?)\]>\"']", re.IGNORECASE)
_BARE_LINK = re.compile(r"(?<=\w)\.(?=[a-z]{2,24}/)", re.IGNORECASE)


def printable(text: str) -> str:
    """Remove terminal controls, direction overrides and characters that cannot be encoded."""
    return _UNSEEN.sub("", text)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def one_line(text: str, limit: int) -> str:
    return cut(printable(" ".join(text[: limit * 8].split())), limit)


def without_links(model_text: str) -> str:
    """Remove links from a model's text, since an item can trick a model into writing any link."""
    return _BARE_LINK.sub(".\N{ZERO WIDTH SPACE}", _LINK.sub("[link removed]", model_text))


def without_reply_prefix(subject: str) -> str:
    return _REPLY.sub("", subject)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def span(seconds: float) -> str:
    """Format a duration in the config's notation, to two units: 45s, 5m, 1h30m, 2d3h."""
    whole = max(0, round(seconds))
    days, hours, minutes = whole // DAY, whole % DAY // HOUR, whole % HOUR // MINUTE
    if whole < MINUTE:
        return f"{whole}s"
    parts = ((days, "d"), (hours, "h")) if days else ((hours, "h"), (minutes, "m"))
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount)


def relative(moment: datetime | None, now: float) -> str:
    if moment is None:
        return "-"
    ahead = moment.timestamp() - now
    return f"in {span(ahead)}" if ahead > 0 else f"{span(-ahead)} ago"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unpriced"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    choices = sorted(valid)
    if nearest := get_close_matches(name.lower(), choices, n=1):
        return f'unknown {what} "{name}"; did you mean "{nearest[0]}"?'
    return f'unknown {what} "{name}"; choose from {", ".join(choices[:40])}'
