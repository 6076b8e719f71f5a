"""Reads secrets at the time of use, so that a missing one fails only the part that needs it."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self
from urllib.parse import quote, unquote

from pydantic import AfterValidator, GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.base.fields import resolve_path
from heartbeatd.base.text import HIDDEN, SECRET_WORD

_SHORTEST_SCRUBBED = 8  # hiding a shorter one would garble ordinary words
_SHORTEST_WORD = 4
_FEW_SECRETS = 100  # below this, it is faster to search for each than to look up every position
_MAY_BE_SECRET = re.compile(
    rf"(?i){SECRET_WORD}|pass|pwd|pin\b|key|auth|cookie|cred|session|sign|priv|hook|dsn"
)
"""Matches names that may hold a secret. It is wider than `SECRET_WORD`, since over-hiding is cheap."""

secret_variables: set[str] = set()
"""Environment variables that the config names. Child processes do not get them."""
_revealed: dict[str, set[str]] = {}
"""The secrets read so far, indexed by their last characters so that scrubbing stays fast."""
_short: dict["Secret", str] = {}


@dataclass(frozen=True)
class Secret:
    origin: Literal["literal", "env", "file", "credential"]
    name: str = field(repr=False)
    """The variable, path or credential; for a literal, the secret itself."""
    ordinary: bool = False
    """True for a plain setting in a field that can hold secrets. It may appear in messages."""

    def reveal(self) -> str:
        value = self._read().strip()
        if not value:
            raise NeedsOperator(f"{self} is empty; put the secret in it")
        if not self.ordinary and value not in _revealed.get(value[-_SHORTEST_SCRUBBED:], ()):
            for form in _forms(value):
                _revealed.setdefault(form[-_SHORTEST_SCRUBBED:], set()).add(form)
        if not self.ordinary and _SHORTEST_WORD <= len(value) < _SHORTEST_SCRUBBED:
            _short[self] = value
        return value

    def reveal_for_header(self, advice: str = "keep only the key in it") -> str:
        """Read the secret and check that it fits in an HTTP header, since a library's error may quote it."""
        value = self.reveal()
        if not (value.isascii() and value.isprintable()):
            raise NeedsOperator(f"{self} has a line break or a non-ASCII character; {advice}")
        return value

    def __str__(self) -> str:
        labels = {"env": "environment variable", "file": "file", "credential": "systemd credential"}
        return (
            "the secret in the config" if self.origin == "literal" else f"{labels[self.origin]} {self.name}"
        )

    def _read(self) -> str:
        if self.origin == "literal":
            return self.name
        if self.origin == "env":
            if self.name not in os.environ:
                raise NeedsOperator(f"{self} is not set; set it where heartbeatd is started")
            return os.environ[self.name]
        path = Path(self.name)
        if self.origin == "credential":
            if "CREDENTIALS_DIRECTORY" not in os.environ:
                raise NeedsOperator(f"{self} is not loaded; add LoadCredential={self.name}:PATH to the unit")
            path = os.environ["CREDENTIALS_DIRECTORY"] / path
        try:
            return path.read_text("utf-8-sig")
        except OSError as error:
            raise NeedsOperator(
                f"cannot read {self} ({error.strerror}); create it or fix its owner"
            ) from None
        except UnicodeDecodeError:
            raise NeedsOperator(f"{self} is not UTF-8 text; save it as UTF-8") from None

    @classmethod
    def parse(cls, value: object, info: ValidationInfo) -> Self:
        match value:
            case cls():
                return value
            case str() if value.strip():
                (info.context or {}).get("secrets", set()).add(value.strip())
                return cls("literal", value.strip())
            case {"env": str(name), **rest} if not rest:
                secret_variables.add(name.strip())
                return cls("env", name.strip())
            case {"file": str(path), **rest} if not rest:
                return cls("file", str(resolve_path(path, info)))
            case {"credential": str(name), **rest} if not rest:
                return cls("credential", name.strip())
        raise ValueError(
            'a secret is a string, { env = "NAME" }, { file = "PATH" } or { credential = "NAME" }'
        )

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: type, _handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(cls.parse)


def _is_ordinary(name: str, value: str) -> bool:
    return not (_MAY_BE_SECRET.search(name) or re.search(r"://[^/\s]*:.*@", value))


def _mark_ordinary(values: dict[str, Secret]) -> dict[str, Secret]:
    return {
        name: replace(value, ordinary=value.origin == "literal" and _is_ordinary(name, value.name))
        for name, value in values.items()
    }


MostlySettings = AfterValidator(_mark_ordinary)
"""Annotates a table of headers or variables, where `STAGE = "production"` must not hide that word."""


def _forms(value: str) -> set[str]:
    """Return the ways in which a program may print a secret: whole, escaped, or only its credential."""
    credentials = re.findall(r"(?i)^(?:bearer|basic|token) +(\S+)$", value)
    credentials += re.findall(r"://[^/\s:]*:([^/\s]+)@", value)
    plain = {value, *credentials, *map(unquote, credentials)}
    escaped = {quote(form, safe="", errors="replace") for form in plain} | {json.dumps(value)[1:-1]}
    return {form for form in plain | escaped if len(form) >= _SHORTEST_SCRUBBED}


def learn(secrets: Iterable[Secret]) -> None:
    """Read secrets so that `scrub` knows them, since a source may print one before heartbeatd has used it."""
    for secret in secrets:
        with suppress(NeedsOperator):
            secret.reveal()


def scrub(text: str, own: Iterable[Secret] = ()) -> str:
    """Redact every secret that has been read, from an item, a log line or a message.

    `own` are the secrets of the text's source, which are hidden even if short, where they are a whole word.
    """
    ends: Iterable[str]
    if len(_revealed) < _FEW_SECRETS:
        ends = [end for end in tuple(_revealed) if end in text]
    else:
        ends = (text[end - _SHORTEST_SCRUBBED : end] for end in range(_SHORTEST_SCRUBBED, len(text) + 1))
    found = {secret for end in ends if end in _revealed for secret in tuple(_revealed[end])}
    for secret in sorted(found, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    for word in filter(None, map(_short.get, own)):
        text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", HIDDEN, text)
    return text
