"""Applies the owner's rules, such as VIPs and keywords, before any model runs."""

from bisect import bisect_left
from functools import lru_cache

import regex

from heartbeatd.base.patterns import from_entry
from heartbeatd.base.senders import is_sender
from heartbeatd.base.words import folded, phrase
from heartbeatd.config.model import Source
from heartbeatd.config.tables import Rules
from heartbeatd.domain import DIRECT, REQUESTED, UNTRIAGED, Item, Verdict
from heartbeatd.mail.quotes import without_context

_AROUND_MATCH = 200


def apply_rules(item: Item, source: Source, *, skip_rules: bool = False, mute: str = "") -> Verdict | None:
    """Return the rules' verdict, or None to leave it to triage. `skip_rules` is for an item of our own.

    `mute` names a mute that covers the item.
    """
    rules, keys = Rules() if skip_rules else source.rules, source.keys
    vip = _matching_pattern(rules.vips, item.sender)
    if vip and not item.unverified:
        return Verdict("rule", "rules", f"from the VIP {item.sender}", vip=True)
    keyword, match_text = _find_keyword(rules.keywords, item)
    ignored = _ignored(rules.ignore, item)
    claimed = next((sender for sender in item.claimed_senders if _matching_pattern(rules.vips, sender)), None)
    if mute and (keys.urgent or may_be_vip(item, source)):
        mute = ""
    if (ignored or mute) and not (keyword or vip or claimed or item.severe):
        return Verdict("ignore", "rules", ignored) if ignored else _muted(mute)
    if item.direct:
        return Verdict("rule", "rules", DIRECT)
    if keyword and not (ignored or mute):
        return Verdict("rule", "rules", f'keyword "{keyword}"', keyword=True, match_text=match_text)
    if item.severe:
        return Verdict("rule", "rules", "it is severe")
    if claimed:
        return Verdict("rule", "rules", f"it may be from the VIP {claimed}, by a header that can be forged")
    if item.bounce and not (ignored or mute):
        return Verdict("rule", "rules", "it is a bounce")
    if item.requested and not keys.triage:
        return Verdict("rule", "rules", REQUESTED)
    if keys.triage is False:
        return Verdict("rule", "rules", UNTRIAGED)
    return None


def may_be_vip(item: Item, source: Source) -> bool:
    """Say whether any header names a VIP, verified or not."""
    return any(
        _matching_pattern(source.rules.vips, sender) for sender in (item.sender, *item.claimed_senders)
    )


def passes_noise(item: Item, source: Source) -> bool:
    """Say whether an item goes to triage although its like was marked noise, as it would despite a mute."""
    keyword, _ = _find_keyword(source.rules.keywords, item)
    return bool(keyword) or source.keys.urgent or may_be_vip(item, source)


def _ignored(entries: tuple[str, ...], item: Item) -> str:
    """Say which entry of `rules.ignore` matches the item, or return ""."""
    found = next((pattern for pattern in map(from_entry, entries) if pattern.matches(item)), None)
    return f"the {found.kind} matches {found.text}" if found else ""


def _muted(mute: str) -> Verdict:
    return Verdict("ignore", "mute", f"a mute covers {mute}", in_digest=True, muted=True)


def _find_keyword(keywords: tuple[str, ...], item: Item) -> tuple[str, str]:
    """Return the first keyword that the item holds, and the text around it if that lies past the start."""
    if not keywords:
        return "", ""
    text = f"{item.subject}\0{without_context(item.text, item.subject)}"
    plain = folded(text)
    for keyword in keywords:
        first_word, pattern = _keyword_pattern(keyword)
        if first_word in plain and (match := pattern.search(plain)):
            # Folding can change the length of the text before the match.
            at = bisect_left(range(len(text)), match.start(), key=lambda end: len(folded(text[:end])))
            start, end = at - _AROUND_MATCH, at + len(keyword) + _AROUND_MATCH
            return keyword, text[start:end] if start > len(item.subject) else ""
    return "", ""


def _matching_pattern(patterns: tuple[str, ...], sender: str) -> str | None:
    return next((pattern for pattern in patterns if is_sender(pattern, sender)), None)


@lru_cache(maxsize=65536)
def _keyword_pattern(keyword: str) -> tuple[str, regex.Pattern[str]]:
    words = folded(keyword).split() or [keyword]
    return words[0], phrase(words)
