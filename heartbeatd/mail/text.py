"""Cleans text so that it is safe to store and cheap to send to a model."""

import re

from heartbeatd.base.text import COLOUR_CODE

_SURROGATES = re.compile("[\ud800-\udfff]")
# Controls, direction overrides, and the blanks that newsletters pad their previews with.
_INVISIBLE = re.compile("[\0-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff]+")
# Between letters, a joiner is part of the spelling.
_LOOSE_JOINERS = re.compile(r"(?<!\S)[\u200c\u200d]+")


def valid(text: str) -> str:
    return _SURROGATES.sub("\ufffd", text)


def tidy(text: str) -> str:
    text = valid(text).replace("\xa0", " ")
    for unseen in (COLOUR_CODE, _INVISIBLE, _LOOSE_JOINERS):
        text = unseen.sub("", text)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.splitlines())).strip()


def one_line(text: str) -> str:
    return " ".join(tidy(text).split())
