"""Removes the reasoning that some models write before their answer, where the server has left it in."""

import json
import re

_NAME = r"(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(rf"\s*(?:<{_NAME}>|\[think\])", re.IGNORECASE)
_CLOSING = re.compile(rf"</{_NAME}>|\[/think\]", re.IGNORECASE)
_VERDICTS = re.compile(r'\{\s*"verdicts"')


def without_thinking(text: str) -> str:
    """Return the answer that follows a `<think>` block. JSON inside the block is a draft, and is dropped.

    A block that is never closed has an answer only if verdicts end the text.
    """
    opened = _OPENING.match(text)
    if not opened and (not _CLOSING.search(text) or _is_json(text)):
        return text
    start = max((found.start() for found in _VERDICTS.finditer(text)), default=len(text))
    if not _is_json(text[start:]):
        start = len(text)
    # A tag inside the final verdicts is a quotation, and so is any tag but the last before them.
    end = max((found.end() for found in _CLOSING.finditer(text, 0, start)), default=0)
    if opened:
        return text[end or start :].strip()
    # Some chat templates put the opening tag in the prompt. Prose that only mentions the tag stays whole.
    return text[end:].strip() if _VERDICTS.search(text, end) else text


def _is_json(text: str) -> bool:
    try:
        json.loads(text.strip().strip("`").removeprefix("json"))
    except (ValueError, RecursionError):
        return False
    return True
