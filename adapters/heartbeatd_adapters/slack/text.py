"""Extracts a message's text from its blocks, attachments and files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from xml.sax.saxutils import escape, unescape

from heartbeatd_adapters.slack.api import Json

_MARKUP = re.compile(r"<([@#!][^<>|]+|[a-zA-Z][\w+.-]*:[^<>|\s]+)(?:\|([^<>]*))?>")
_PERSON = re.compile(r"<(?:@|!subteam\^)(\w+)[|>]")

# The keys of messages, attachments and files that hold words or more such objects, in reading order.
_CARRIERS = (
    *("pretext", "author_name", "title", "subject", "text", "description", "fields", "blocks"),
    *("message_blocks", "message", "attachments", "files", "file", "alt_text", "preview"),
    *("footer", "fallback"),
)
# In a block every object is read, whatever its key, but a bare string only under one of these.
_WORDS = (
    *("author_name", "title", "rich_text_title", "subtitle", "caption", "label", "name", "text", "body"),
    *("description", "status", "details", "output", "alt_text", "fallback"),
)
_NOT_SHOWN = ("confirm", "placeholder", "option_groups", "icon", "slack_icon", "workflow")
_SHOWS_OPTIONS = ("checkboxes", "radio_buttons")
_KNOWN_BLOCKS = {
    *("actions", "alert", "auth_provider", "call", "card", "carousel", "container", "context"),
    *("context_actions", "data_table", "data_visualization", "divider", "file", "header", "image"),
    *("input", "layout", "markdown", "plan", "rich_text", "section", "table", "task_card", "video"),
}
_RUNS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_INLINE = {
    "user": "<@{user_id}>",
    "canvas_user_mention": "<@{user_id}>",
    "usergroup": "<!subteam^{usergroup_id}>",
    "channel": "<#{channel_id}>",
    "broadcast": "<!{range}>",
    "emoji": ":{name}:",
    "color": "{value}",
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
        known = _KNOWN_BLOCKS.issuperset(_block_types(message))
        return markup(message), "" if known else "it has a new type of block, whose text may be incomplete"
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
        case {"title": str(title), "value": value}:
            yield f"{title}: {value}" if title else str(value)
        case dict():
            for key in _CARRIERS:
                yield from (_block_parts if key == "blocks" else _parts)(node.get(key))


def _block_parts(node: object) -> Iterator[str]:
    match node:
        case list():
            for child in node:
                yield from _block_parts(child)
        case {"type": kind, "elements": elements} if kind in _RUNS:
            yield "".join(map(_inline, elements))
        case {"label": str(label), "value": int(value) | float(value)}:  # a point of a chart
            yield f"{label}: {value}"
        case {"type": "raw_number", "value": value, **rest}:
            yield str(rest.get("text") or value)
        case {"type": "url", "url": url, **rest}:
            yield _inline({"type": "link", "url": url, "text": rest.get("text")})
        case dict():
            for key in dict.fromkeys((*_WORDS, *node)):
                child = node.get(key)
                if isinstance(child, str) and key in _WORDS:
                    yield child
                elif key not in _NOT_SHOWN and (key != "options" or node.get("type") in _SHOWS_OPTIONS):
                    yield from _block_parts(child)


def _block_types(node: object, *, are_blocks: bool = False) -> Iterator[object]:
    if isinstance(node, list):
        for child in node:
            yield from _block_types(child, are_blocks=are_blocks)
    elif isinstance(node, dict):
        if are_blocks:
            yield node.get("type")
        for key, child in node.items():
            yield from _block_types(child, are_blocks=key in ("blocks", "child_blocks", "block"))


def _inline(element: Json) -> str:
    if element["type"] in _INLINE:
        return _INLINE[element["type"]].format_map(element)
    text = escape(element.get("text") or element.get("label") or element.get("fallback") or "")
    return f"<{escape(element['url'])}|{text}>" if element.get("url") else text
