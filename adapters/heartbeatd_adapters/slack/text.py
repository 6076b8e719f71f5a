"""Extracts a message's text from its blocks, attachments and files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from xml.sax.saxutils import escape, unescape

from heartbeatd_adapters.slack.api import Json

_MARKUP = re.compile(r"<([@#!][^<>|]+|[a-zA-Z][\w+.-]*:[^<>|\s]+)(?:\|([^<>]*))?>")
_PERSON = re.compile(r"<(?:@|!subteam\^)(\w+)[|>]")

# The keys of blocks, attachments and files that hold words or more such objects, in reading order.
_CARRIERS = (
    *("pretext", "author_name", "title", "subject", "text", "description", "fields", "elements", "rows"),
    *("blocks", "attachments", "files", "file", "alt_text", "preview", "footer", "fallback"),
)
_RUNS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_INLINE = {
    "user": "<@{user_id}>",
    "usergroup": "<!subteam^{usergroup_id}>",
    "channel": "<#{channel_id}>",
    "broadcast": "<!{range}>",
    "emoji": ":{name}:",
}


def markup(message: Json) -> str:
    """Return the whole message in Slack's markup, without duplicate parts."""
    if message.get("text") and not message.get("bot_id"):  # what a person types is in `text` in full
        blocks = [block for block in message.get("blocks") or () if block.get("type") != "rich_text"]
        message = {**message, "blocks": blocks}
    return "\n".join(dict.fromkeys(part.strip() for part in _parts(message) if part.strip()))


def mentioned(message: Json, ids: Sequence[str]) -> bool:
    return not set(ids).isdisjoint(people(salvage(message)[0]))


def salvage(message: Json) -> tuple[str, str]:
    """Return a message's markup, and a note if part of it could not be read."""
    try:
        return markup(message), ""
    except (AttributeError, KeyError, TypeError, RecursionError):
        return str(message.get("text") or ""), "its blocks and attachments could not be read"


def people(text: str) -> list[str]:
    return _PERSON.findall(text)


def readable(text: str, names: Mapping[str, str]) -> str:
    """Convert markup to plain text. `names` maps the ids of users and channels to their names."""

    def spell(match: re.Match[str]) -> str:
        target, label = match.groups()
        sign, id = target[0], target[1:]
        if sign in "@#":
            return sign + (label or escape(names.get(id, id))).removeprefix(sign)
        if sign == "!":
            return label or "@" + id.removeprefix("subteam^")
        address = target.removeprefix("mailto:")
        return f"{label} ({address})" if label and label != address else address

    return unescape(_MARKUP.sub(spell, text))


def _parts(node: object) -> Iterator[str]:
    match node:
        case str():
            yield node
        case list():
            for child in node:
                yield from _parts(child)
        case {"type": kind, "elements": elements} if kind in _RUNS:
            yield "".join(map(_inline, elements))
        case {"title": str(title), "value": value}:
            yield f"{title}: {value}" if title else str(value)
        case dict():
            for key in _CARRIERS:
                yield from _parts(node.get(key))


def _inline(element: Json) -> str:
    if element["type"] in _INLINE:
        return _INLINE[element["type"]].format_map(element)
    text = escape(element.get("text") or element.get("fallback") or "")
    return f"<{escape(element['url'])}|{text}>" if element.get("url") else text
