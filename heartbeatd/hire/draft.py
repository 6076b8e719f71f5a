"""A source as TOML text, which is checked against the config that it would join."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from heartbeatd.base.text import printable
from heartbeatd.config.edit import set_value
from heartbeatd.config.files import ConfigError, ConfigFile
from heartbeatd.config.load import Loader, load_config
from heartbeatd.config.model import DEFAULT_SEAT, Config, Source
from heartbeatd.hire.brief import EMBEDDED_SECRET, SECRET_NAME, Brief
from heartbeatd.setup.starter import free_name

_HEADING = re.compile(r"(?P<above>(?:[ \t]*(?:#.*)?\n)*)[ \t]*(?P<heading>\[.*\n)")
_ONE_TABLE = "it must be one table, under a heading like [sources.NAME], and nothing else"
_PLAIN_TEXT = ("purpose", "rejected", "rubric")
_MAYBE_PLAIN = ("headers", "env", "url")
"""Keys that take a secret but often hold a plain value, so the name decides."""


class Invalid(Exception):
    """An invalid draft. The message has one line for each problem."""


@dataclass(frozen=True)
class Draft:
    text: str
    source: Source
    literals: frozenset[str]
    """The values written out where a secret could have been named."""

    def append_to(self, config: Config) -> None:
        """Add the source to the config. Raises `Invalid` if its name was taken meanwhile, or `EditError`."""
        checked(self.text, load_config(config.path, adapters=False))
        set_value(config.path, ("sources", self.source.name), _table(self.text)[1])


def composed(text: str, brief: Brief, config: Config, seat: str) -> str:
    """Return the draft with the owner's answers added, under an unused name."""
    comments = f"# Hired to: {brief.sentence}\n"
    if brief.data:
        comments += f"# Data and credential: {brief.data}\n"
    name, table = _table(comments + text)
    for key in ("seat", "purpose", "rejected"):
        table.pop(key, None)
    if seat != DEFAULT_SEAT:
        table["seat"] = seat
    table["purpose"] = brief.purpose
    if brief.rejected:
        table["rejected"] = tomlkit.item(list(brief.rejected)).multiline(len(brief.rejected) > 1)
    return _dumped(free_name(name, config.sources), table)


def checked(text: str, config: Config) -> Draft:
    """Validate a draft without running anything or reading a secret."""
    name, table = _table(text)
    if name in config.sources:
        raise Invalid(f'there is a source named "{name}" already; choose another name')
    text = _dumped(name, table)
    file = ConfigFile(config.path, text.encode(), tomllib.loads(text))
    try:
        source = Loader([*config.files, file], adapters=True).load().sources[name]
    except ConfigError as error:
        raise Invalid(str(error).replace(f"{config.path}: ", "")) from None
    return Draft(text, source, frozenset(file.secrets))


def refuse_inventions(draft: Draft) -> None:
    """Reject literal secrets. A model knows none of the owner's, so any that it writes is made up."""
    keys = tomllib.loads(draft.text)["sources"][draft.source.name]
    problems = ["notify: leave this out; the owner says where messages go"] if "notify" in keys else []
    for path, value in _strings({key: keys[key] for key in keys if key not in _PLAIN_TEXT}):
        secret = path[0] not in _MAYBE_PLAIN or re.fullmatch(SECRET_NAME, path[-1], re.IGNORECASE)
        if (secret and value.strip() in draft.literals) or EMBEDDED_SECRET.search(value):
            problems.append(f'{".".join(path)}: never write a secret out; name it, as in {{ env = "NAME" }}')
    if problems:
        raise Invalid("\n".join(problems))


def _table(text: str) -> tuple[str, Table]:
    """Parse the table. Comments above its heading move below it, so that they stay with the table."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"
    if printable(text) != text:  # what is shown must be what is run
        raise Invalid("it holds a control character, or one that reverses text; remove it")
    try:
        tables = tomllib.loads(text)
        sources, top = tables.get("sources"), _HEADING.match(text)
        if not (top and len(tables) == 1 and isinstance(sources, dict) and len(sources) == 1):
            raise Invalid(_ONE_TABLE)
        (name,) = sources
        if tomllib.loads(top["heading"]) != {"sources": {name: {}}}:
            raise Invalid(_ONE_TABLE)
        document: Any = tomlkit.parse(top["heading"] + top["above"].lstrip() + text[top.end() :])
    except (tomllib.TOMLDecodeError, TOMLKitError, RecursionError) as error:
        raise Invalid(f"not valid TOML: {error}") from None
    if not isinstance(table := document["sources"][name], Table):
        raise Invalid(_ONE_TABLE)
    return name, table


def _dumped(name: str, table: Table) -> str:
    return tomlkit.dumps({"sources": {name: table}}).rstrip() + "\n"


def _strings(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _strings(inner, (*path, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, path)
