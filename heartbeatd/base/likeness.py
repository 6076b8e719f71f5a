"""Reduces a subject to its template, so that a label on one item applies to the next of its kind."""

import re
from hashlib import sha256

from heartbeatd.base.text import without_reply_prefix
from heartbeatd.base.words import folded

_DATE_WORD = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?|mon(day)?|tue(s|sday)?|wed(nesday)?|thu(rs?|rsday)?|fri(day)?|sat(urday)?"
    r"|sun(day)?|q[1-4]"
)
_VARIABLE = re.compile(
    rf"""\b({_DATE_WORD})\b\.?
      | \b[\da-f]{{8}}(-[\da-f]{{4}}){{3}}-[\da-f]{{12}}\b                  # a UUID
      | \b(?=\d{{0,63}}[a-f])(?=[a-f]{{0,63}}\d)[\da-f]{{7,64}}\b           # a hash
      | (?P<name>(?<=[a-z])\d(?![.:-]?\d))                                  # P1 is not P4
      | (?P<part>\d++)(/|\ of\ |\ out\ of\ )(?P<whole>\d++)(?![/:.-]\d)
      | (?P<number>\d++([.,:/t-]\d++)*+)(?P<percent>\ ?%)?((st|nd|rd|th|\ ?[ap]m|z)\b)?""",
    re.VERBOSE,
)
_RUN = re.compile("\0([ ,./-]{0,3}\0)+")
_PLURAL = re.compile(r"(?<=[a-z]{3})s\b")


def likeness(subject: str, text: str, bulk: bool, needs_text: bool) -> str:
    """Return a checksum that items of one kind share. The text counts where the subject says too little.

    Stored labels hold these checksums, so a change here needs a migration that makes them again.
    """
    kind = template(subject)
    if needs_text or not re.search(r"[^\W\d_]", without_reply_prefix(kind)):
        kind += f"\n{template(text)}"
    # What a person writes to the owner is never like what they post to a list.
    return sha256(f"{bool(bulk)} {kind}".encode(errors="replace")).hexdigest()[:16]


def template(text: str) -> str:
    """Mask numbers, ids and dates with NUL. None, some and all stay apart, as in "0 errors" and "5 of 5"."""
    masked = _VARIABLE.sub(_masked, " ".join(folded(text).split()))
    return _PLURAL.sub("", _RUN.sub("\0", masked))


def _masked(found: re.Match[str]) -> str:
    if found["name"]:
        return found["name"]
    if found["part"]:
        return "0/" if _is_zero(found["part"]) else "1/" if found["part"] == found["whole"] else "\0"
    if not (number := found["number"]):
        return "\0"
    if _is_zero(number):
        return "0"
    return "100%" if found["percent"] and re.fullmatch(r"100([.,]0+)?", number) else "\0"


def _is_zero(number: str) -> bool:
    return all(char in ".," or (char.isdecimal() and not int(char)) for char in number)
