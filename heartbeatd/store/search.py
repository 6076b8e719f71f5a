"""The full-text index of items, and the parsing of a search.

The index is partitioned by item id, with one contentless FTS5 table for each partition. Deleting a row from
such a table leaves its words in the file (`secure-delete` needs SQLite 3.42), so a partition that loses an
item is dropped whole. A background job indexes whatever is missing, and a search scans it meanwhile.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from sqlite3 import Connection, connect
from typing import NamedTuple

import regex

from heartbeatd.base.words import UNSPACED, folded

PARTITION = 16_384
"""The number of ids in a partition. Changing it takes a migration that drops the index."""
_STEP = 256
"""How many items are indexed, or scanned, at a time."""
_MIN_PREFIX = 3
_NUMBER_SIGN = "\N{MUSIC SHARP SIGN}"
"""Stands for the # of "#2", which the tokenizer would drop. `_fold` never leaves it next to a digit."""

_FTS5 = "fts5(sender, subject, text, attachments, numbers, content = '', tokenize = ascii)"
_DOCUMENTS = """SELECT id, sender_name || ' ' || sender || ' ' || list_id, subject, text,
                       json_extract(traits, '$.attachments')
                FROM items CROSS JOIN bodies ON item = id WHERE"""

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+(?:[ ,.\n]+[^\x00-\x7f]+)*")
"""Takes a whole passage at once, which is several times faster than a word at a time."""
_IGNORED = regex.compile(r"[[\p{Mn}&&[\p{Inherited}\p{Arabic}\p{Hebrew}]--[\u3099\u309a]]\p{Cf}]", regex.V1)
"""Accents, vowel points and invisible characters. The voicing marks of kana make another letter."""
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "æ": "ae", "œ": "oe"})
_SYMBOL = regex.compile(r"\p{So}")
_SEPARATOR = regex.compile(r"[^\p{L}\p{M}\p{N}\p{So}]")
_SINGLE = regex.compile(rf"{UNSPACED}|\p{{So}}")
"""Characters that are each a token, so that any run of them is found as a phrase."""
_TOKEN = re.compile(r"[0-9a-z\x80-\U0010ffff]+")
_TERM = re.compile(r'["“”„«»]([^"“”„«»]*)["“”«»]|(\S+)')
_NUMBER = re.compile(r"#([0-9]+)")


class Span(NamedTuple):
    """A range of ids within one partition. It includes both ends."""

    first: int
    last: int
    indexed: bool

    @property
    def partition(self) -> int:
        return self.last // PARTITION


def spans(db: Connection, before: int | None = None) -> Iterator[Span]:
    """Yield the ranges that a search takes one at a time, newest first."""
    last = _last_id(db, before)
    while last:
        indexed_to = _indexed_to(db, last // PARTITION)
        first = last - last % PARTITION if last <= indexed_to else max(indexed_to, last - _STEP) + 1
        yield Span(first, last, last <= indexed_to)
        last = _last_id(db, first)


def look_up(db: Connection, span: Span, text: str) -> tuple[str, str] | None:
    """Return a query for the ids in an indexed span that match, and its `:text`. None means no match."""
    query, terms = f"SELECT rowid FROM words_{span.partition}(:text)", _terms(text)

    def occurs(term: str) -> bool:
        return bool(db.execute(f"{query} LIMIT 1", {"text": term}).fetchone())

    # FTS5 reads every occurrence of a prefix before it starts, so first rule out what is cheap to rule out.
    if terms and all(any(map(occurs, dict.fromkeys([term.rstrip("*"), term]))) for term in terms):
        return query, " ".join(terms)
    return None


def scan(db: Connection, ids: list[int], text: str) -> tuple[str, str] | None:
    """Do as `look_up` does for items that are not indexed yet, through a temporary index of them."""
    if not ids or not (terms := _terms(text)):
        return None
    rows = db.execute(f"{_DOCUMENTS} id IN (SELECT value FROM json_each(?))", (json.dumps(ids),))
    with closing(connect(":memory:")) as scratch:
        _insert(scratch, "words", rows)
        found = scratch.execute("SELECT json_group_array(rowid) FROM words(?)", (" ".join(terms),)).fetchone()
    return "SELECT value FROM json_each(:text)", found[0]


def unindexed(db: Connection) -> int | None:
    """Return the newest partition that has items to index, if any has."""
    return next((span.partition for span in spans(db) if not span.indexed), None)


def index_some(db: Connection, partition: int) -> None:
    """Index a small batch of a partition's items. The batch is small so that polls go on."""
    rows = db.execute(
        f"{_DOCUMENTS} id > ? AND id < ? ORDER BY id LIMIT {_STEP}",
        (_indexed_to(db, partition), (partition + 1) * PARTITION),
    ).fetchall()
    if rows:
        _insert(db, f"words_{partition}", rows)
        db.execute("REPLACE INTO search_partitions VALUES (?, ?)", (partition, rows[-1]["id"]))


def forget(db: Connection, ids: Iterable[int]) -> None:
    """Drop the partitions that hold the words of these deleted items."""
    for partition in {id // PARTITION for id in ids}:
        db.execute(f"DROP TABLE IF EXISTS words_{partition}")
        db.execute("DELETE FROM search_partitions WHERE number = ?", (partition,))


def _last_id(db: Connection, before: int | None) -> int | None:
    # The index covers every seat, and `max` would scan a confined connection's view.
    row = db.execute("SELECT max(id) FROM main.items WHERE id < coalesce(?, 1 << 62)", (before,)).fetchone()
    return int(row[0]) if row[0] else None


def _indexed_to(db: Connection, partition: int) -> int:
    row = db.execute("SELECT indexed_to FROM search_partitions WHERE number = ?", (partition,)).fetchone()
    return int(row[0]) if row else partition * PARTITION - 1


def _insert(db: Connection, table: str, rows: Iterable[tuple[int, str, str, str, str | None]]) -> None:
    db.execute(f"CREATE VIRTUAL TABLE IF NOT EXISTS {table} USING {_FTS5}")
    db.executemany(
        f"INSERT INTO {table} (rowid, sender, subject, text, attachments, numbers) VALUES (?, ?, ?, ?, ?, ?)",
        [_document(*row) for row in rows],
    )


def _document(id: int, sender: str, subject: str, text: str, attachments: str | None) -> tuple[object, ...]:
    names = " ".join(json.loads(attachments or "[]"))
    numbers = " ".join(f"{_NUMBER_SIGN}{number}" for number in (id, *_NUMBER.findall(f"{subject} {text}")))
    return id, *map(_fold, (sender, subject, text, names)), numbers


@lru_cache(maxsize=1)
def _terms(text: str) -> tuple[str, ...]:
    """Turn any text into FTS5 phrases that must all match. Only letters and digits reach FTS5's parser."""
    terms = []
    for quoted, word in _TERM.findall(text):
        if number := _NUMBER.fullmatch(word):
            terms.append(f'"{_NUMBER_SIGN}{number[1]}"')
        elif tokens := _TOKEN.findall(_fold(quoted or word).lower()):
            is_prefix = bool(word) and len(tokens) == 1 and len(tokens[0]) >= _MIN_PREFIX
            terms.append(f'"{" ".join(tokens)}"{"*" * is_prefix}')
    return tuple(dict.fromkeys(terms))


def _fold(text: str) -> str:
    """Prepare text for FTS5's `ascii` tokenizer, which takes every other character as part of a word."""
    return text if text.isascii() else _NOT_ASCII.sub(_fold_run, text)


def _fold_run(run: re.Match[str]) -> str:
    # Symbols are set apart first, or "Acme™" would decompose into one word.
    letters = unicodedata.normalize("NFD", folded(_SYMBOL.sub(r" \g<0> ", run[0])))
    letters = unicodedata.normalize("NFC", _IGNORED.sub("", letters)).translate(_STROKED)
    return _SINGLE.sub(r" \g<0> ", _SEPARATOR.sub(" ", letters))
