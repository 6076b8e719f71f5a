"""Redacts the secrets in a stored config file."""

import re
import tomllib
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import tomlkit

from heartbeatd.base.text import HIDDEN, SECRET_WORD

_SECRET_NAME = rf"[\w-]*(?:{SECRET_WORD}|api[_-]key)[\w-]*"
_EMBEDDED = re.compile(
    rf"""(?<=://) [^/\s@]+ (?=@)
       | (?<=[?&]) (\w+=) [^&\s"']+
       | (\b(?:bearer|basic)\s+ | (?:-u|--user)\s+) [^\s"']+
       | (\b{_SECRET_NAME} \s*[:=\s]\s* (?:bearer\s+|basic\s+|token\s+)? ["']?) [^\s"']+""",
    re.IGNORECASE | re.VERBOSE,
)
_SECRET_FLAG = re.compile(rf"-u|--user|(?=-){_SECRET_NAME}", re.IGNORECASE)
_MAY_EMBED = ("url", "base_url", "command")


def redacted(raw: bytes, secrets: Collection[str]) -> str:
    """Return the file with secrets hidden. Comments are dropped, since they often hold old secrets."""
    return tomlkit.dumps(_hidden("", tomllib.loads(raw.decode("utf-8-sig")), secrets))


def _hidden(key: str, value: Any, secrets: Collection[str]) -> Any:
    match value:
        case dict():
            return {name: _hidden(name, inner, secrets) for name, inner in value.items()}
        case list():
            return [
                HIDDEN
                if key == "command" and _SECRET_FLAG.fullmatch(str(before))
                else _hidden(key, inner, secrets)
                for before, inner in pairwise(["", *value])
            ]
        case str() if value.strip() in secrets or re.fullmatch(_SECRET_NAME, key, re.IGNORECASE):
            return HIDDEN
        case str() if key in _MAY_EMBED:
            return _EMBEDDED.sub(lambda found: "".join(filter(None, found.groups())) + HIDDEN, value)
    return value
