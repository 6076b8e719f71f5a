"""Applies the owner's rules, such as VIPs and keywords, before any model runs."""

import re
import unicodedata
from bisect import bisect_left
from functools import lru_cache

import regex

from heartbeatd.base.senders import is_sender
from heartbeatd.config.model import Source
from heartbeatd.config.tables import Rules
from heartbeatd.domain import Item, Verdict
from heartbeatd.mail.quotes import without_context

# In these scripts a word boundary can fall between any two characters.
_UNSPACED = r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_SPACED_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]"
_AROUND_MATCH = 200
_INVISIBLE = re.compile("[\u00ad\u200b-\u200d\u2060\ufeff]|(?<=i)\u0307")


def apply_rules(item: Item, source: Source, *, raised: bool = False) -> Verdict | None:
    """Return the rules' verdict, or None to leave it to triage. A `raised` item was checked before."""
    rules, keys = Rules() if raised else source.rules, source.keys
    vip = _names(rules.vips, item.sender)
    if vip and not item.unverified:
        return Verdict("rule", "rules", f"from the VIP {item.sender}", vip=True)
    keyword, match_text = _find_keyword(rules.keywords, item)
    ignored = _names(rules.ignore, item.sender)
    claimed = next((sender for sender in item.claimed_senders if _names(rules.vips, sender)), None)
    if ignored and not (keyword or vip or claimed or item.severe):
        return Verdict("ignore", "rules", f"the sender matches {ignored}")
    if keyword and not ignored:
        return Verdict("rule", "rules", f'keyword "{keyword}"', keyword=True, match_text=match_text)
    if item.severe:
        return Verdict("rule", "rules", "it is severe")
    if claimed:
        return Verdict("rule", "rules", f"it may be from the VIP {claimed}, by a header that can be forged")
    if item.bounce and not ignored:
        return Verdict("rule", "rules", "it is a bounce")
    if item.requested and not keys.triage:
        return Verdict("rule", "rules", "you asked to hear of changes here")
    if keys.triage is False:
        return Verdict("rule", "rules", "this source skips triage")
    return None


def _find_keyword(keywords: tuple[str, ...], item: Item) -> tuple[str, str]:
    """Return the first keyword that the item holds, and the text around it if that lies past the start."""
    if not keywords:
        return "", ""
    text = f"{item.subject}\0{without_context(item.text, item.subject)}"
    folded = _folded(text)
    for keyword in keywords:
        first_word, pattern = _keyword_pattern(keyword)
        if first_word in folded and (match := pattern.search(folded)):
            # Folding can change the length of the text before the match.
            at = bisect_left(range(len(text)), match.start(), key=lambda end: len(_folded(text[:end])))
            start, end = at - _AROUND_MATCH, at + len(keyword) + _AROUND_MATCH
            return keyword, text[start:end] if start > len(item.subject) else ""
    return "", ""


def _names(patterns: tuple[str, ...], sender: str) -> str | None:
    return next((pattern for pattern in patterns if is_sender(pattern, sender)), None)


@lru_cache(maxsize=65536)
def _keyword_pattern(keyword: str) -> tuple[str, regex.Pattern[str]]:
    words = _folded(keyword).split() or [keyword]
    before = f"(?<!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, words[0][0], regex.V1) else ""
    after = f"(?!{_SPACED_LETTER})" if regex.match(_SPACED_LETTER, words[-1][-1], regex.V1) else ""
    return words[0], regex.compile(before + r"\s+".join(map(regex.escape, words)) + after, regex.V1)


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    dotless_i, apostrophe = "\u0131", "\u2019"
    return _INVISIBLE.sub("", folded).replace(dotless_i, "i").replace(apostrophe, "'")
