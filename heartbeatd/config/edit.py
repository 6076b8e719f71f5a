"""Changes one setting in the config, and leaves every other byte of the owner's files as it was."""

import codecs
import copy
import os
import shutil
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from heartbeatd.config.files import ConfigFile
from heartbeatd.config.load import Loader, load_config


class EditError(Exception):
    """The file was left as it was. The message says why."""


def set_value(config: Path, keys: Sequence[str], value: object) -> Path | None:
    """Set a key such as `("triage", "threshold")`, or add a table such as `("sources", "news")`.

    The value goes in the file that has its table, or else the main file. Returns that file, or None if it
    already had the value. Raises `ConfigError` if the config is invalid or would become so.
    """
    files = list(load_config(config, adapters=False).files)
    old = max(files, key=lambda file: _claim(file, keys, main=file is files[0]))
    wanted = copy.deepcopy(old.tables)
    table = wanted
    for key in keys[:-1]:
        table = table.setdefault(key, {})
    table[keys[-1]] = value
    if wanted == old.tables:
        return None
    new = ConfigFile(old.path, _rewritten(old, keys, value, wanted), wanted)
    Loader([new if file is old else file for file in files], adapters=True).load()
    _replace(old, new.raw)
    return old.path


def _claim(file: ConfigFile, keys: Sequence[str], *, main: bool) -> tuple[int, bool]:
    depth = _depth(file.tables, keys)
    only_its_siblings = depth == 1 and keys[0] in ("seats", "sources", "prices")
    return 0 if only_its_siblings else depth, main


def _depth(tables: Any, keys: Sequence[str]) -> int:
    """Count how many of the leading keys exist."""
    return 1 + _depth(tables[keys[0]], keys[1:]) if keys and keys[0] in tables else 0


def _rewritten(file: ConfigFile, keys: Sequence[str], value: object, wanted: dict[str, Any]) -> bytes:
    text = file.raw.decode("utf-8-sig")
    windows = 0 < text.count("\r\n") == text.count("\n")
    for draft in _drafts(text.replace("\r\n", "\n") if windows else text, keys, value):
        # The valid TOML form depends on how the owner wrote the table, so parse each candidate.
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(draft) == wanted:
                mark = codecs.BOM_UTF8 if file.raw.startswith(codecs.BOM_UTF8) else b""
                return mark + (draft.replace("\n", "\r\n") if windows else draft).encode()
    raise EditError(f"{file.path}: cannot set {'.'.join(keys)} in the way that it is written; set it by hand")


def _drafts(text: str, keys: Sequence[str], value: object) -> Iterator[str]:
    nested = value
    for key in reversed(keys):
        nested = {key: nested}
    assert isinstance(nested, Mapping)
    gap = "" if not text or text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"
    at_the_end = text + gap + tomlkit.dumps(nested)
    if isinstance(value, Mapping):
        yield at_the_end
    with suppress(TOMLKitError):
        document = tomlkit.parse(text)
        if depth := min(_depth(document, keys), len(keys) - 1):
            table: Any = document
            for key in keys[:depth]:
                table = table[key]
            if isinstance(table, InlineTable):
                for key in keys[depth:-1]:
                    table = table.setdefault(key, tomlkit.inline_table())
                table[keys[-1]] = value
            else:
                table[tomlkit.key(keys[depth:]) if keys[depth + 1 :] else keys[-1]] = value
            yield _above_comments(text, document.as_string())
            yield document.as_string()
    yield at_the_end


def _above_comments(before: str, after: str) -> str:
    """Move a new line above the table's trailing comments, which usually describe the next table."""
    old, lines = before.split("\n"), after.split("\n")
    at = next((number for number, line in enumerate(old) if line != lines[number]), 0)
    if lines[:at] + lines[at + 1 :] == old:
        while at and lines[at - 1].lstrip()[:1] in ("", "#"):
            lines.insert(at - 1, lines.pop(at))
            at -= 1
    return "\n".join(lines)


def _replace(old: ConfigFile, raw: bytes) -> None:
    """Replace a file atomically, so that the daemon never reads half of it. A symlink is followed."""
    path = old.path.resolve()
    if not os.access(path, os.W_OK):
        raise EditError(f"{path}: it is read-only; run this as its owner, or make the change by hand")
    try:
        # In a hidden folder, which no `include` pattern matches and nobody else can read.
        with tempfile.TemporaryDirectory(prefix=".heartbeatd-", dir=path.parent) as folder:
            draft, status = Path(folder, "draft"), path.stat()
            with draft.open("wb") as file:
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
                shutil.copystat(path, draft)
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            if path.read_bytes() != old.raw:
                raise EditError(f"{path}: it was saved by someone else just now; try again")
            draft.replace(path)
    except OSError as error:
        raise EditError(
            f"{path}: cannot replace it ({error.strerror}); run this as its owner, or make the change by hand"
        ) from None
