"""Finds whole words in text, ignoring case, in scripts with and without spaces."""

import re
import unicodedata
from collections.abc import Sequence

import regex

# In these scripts a word boundary can fall between any two characters.
UNSPACED = r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]"
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d\u2060\ufeff]|(?<=i)\u0307")


def phrase(words: Sequence[str], *, open_start: bool = False, open_end: bool = False) -> regex.Pattern[str]:
    """Compile a search for these folded words in a row. An open end may lie inside a longer word."""
    starts = not open_start and regex.match(SPACED_LETTER, words[0][0], regex.V1)
    ends = not open_end and regex.match(SPACED_LETTER, words[-1][-1], regex.V1)
    before, after = f"(?<!{SPACED_LETTER})" if starts else "", f"(?!{SPACED_LETTER})" if ends else ""
    return regex.compile(before + r"\s+".join(map(regex.escape, words)) + after, regex.V1)


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    dotless_i, apostrophe = "\u0131", "\u2019"
    return _INVISIBLE.sub("", plain).replace(dotless_i, "i").replace(apostrophe, "'")
