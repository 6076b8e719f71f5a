"""Parses and matches the patterns of mutes and of `rules.ignore`: a sender, a list, or words of a subject."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple, Protocol

import regex

from heartbeatd.base.senders import is_sender, list_name, sender_pattern
from heartbeatd.base.text import one_line
from heartbeatd.base.words import SPACED_LETTER, folded, phrase

Kind = Literal["sender", "list", "subject"]
KINDS: tuple[Kind, ...] = ("sender", "list", "subject")

_MAX_LENGTH = 500
_WORD = regex.compile(f"{SPACED_LETTER}+", regex.V1)
_WORD_OR_GLOB = regex.compile(f"[{SPACED_LETTER}*]+", regex.V1)


class Headers(Protocol):
    """The fields of an item that patterns read."""

    @property
    def sender(self) -> str: ...
    @property
    def list_id(self) -> str: ...
    @property
    def subject(self) -> str: ...


class Pattern(NamedTuple):
    kind: Kind
    text: str

    def __str__(self) -> str:
        if self.kind == "subject":
            return f'subjects with "{self.text}"'
        return f"the {self.kind} {self.text}"

    def matches(self, item: Headers) -> bool:
        if self.kind == "subject":
            return has_words(folded(item.subject), self.text)
        if self.kind == "list":
            return bool(item.list_id) and is_sender(self.text, list_name(item.list_id))
        return is_sender(self.text, item.sender)

    @property
    def matches_everything(self) -> bool:
        """Whether it holds only wildcards and the punctuation that nearly every item has."""
        return not re.search(r"[^\s*@.:,\-_]", self.text)

    @property
    def is_bare_name(self) -> bool:
        """Whether it names a sender by neither an address nor a GitHub or Slack id. Only a row has those."""
        return self.kind == "sender" and bool(re.match(r"(?!github:|slack:)([a-z]+:|[^@*]*$)", self.text))

    @property
    def anchor(self) -> str:
        """Return its key in an index. It is among `anchors(item)` for every item that matches."""
        if self.kind != "subject" and "*" not in self.text:
            return self.text
        whole_words = (word for word in _WORD_OR_GLOB.findall(folded(self.text)) if "*" not in word)
        return max(whole_words, key=len, default="")


def has_words(text: str, words: str) -> bool:
    """Say whether a text holds all of these words, in any order. Both are folded already."""
    # A substring search is far faster than the regex, which then starts where the word first could.
    return all((at := text.find(word)) >= 0 and whole.search(text, at) for word, whole in _words(words))


def anchors(item: Headers) -> list[str]:
    names = item.sender.casefold(), list_name(item.list_id)
    return list({"", *names, *_WORD.findall(folded(" ".join([*names, item.subject])))})


def parse(kind: Kind, text: str) -> Pattern:
    """Normalise a pattern as the owner wrote it. Raise `ValueError` if it could match nothing."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a pattern has at most {_MAX_LENGTH} characters")
    text = one_line(text, _MAX_LENGTH)
    if kind == "sender":
        return Pattern(kind, sender_pattern(text))
    return Pattern(kind, list_name(text) if kind == "list" else folded(text))


def ignore_entry(text: str) -> str:
    """Normalise an entry of `rules.ignore`, which is a sender's pattern, `list:ID` or `subject:WORDS`."""
    prefix, colon, rest = text.partition(":")
    if not colon or (kind := prefix.strip().lower()) not in ("list", "subject"):
        return sender_pattern(text)
    pattern = parse("list" if kind == "list" else "subject", rest)
    if not pattern.text or (kind == "subject" and pattern.matches_everything):
        raise ValueError(
            f'"{text}" names no {kind}; write it like "subject:weekly report" or "list:dev.acme.example"'
        )
    return f"{kind}:{pattern.text}"


@lru_cache(maxsize=65536)
def from_entry(entry: str) -> Pattern:
    """Return the pattern of an entry that `ignore_entry` has normalised."""
    kind, colon, text = entry.partition(":")
    return next((Pattern(k, text) for k in KINDS[1:] if colon and k == kind), Pattern("sender", entry))


@lru_cache(maxsize=4096)
def _words(text: str) -> list[tuple[str, regex.Pattern[str]]]:
    """Compile each word of a subject pattern. A word that touches a `*` may be part of a longer one."""
    return [
        (
            word[0],
            phrase(
                [word[0]],
                open_start=text.endswith("*", 0, word.start()),
                open_end=text.startswith("*", word.end()),
            ),
        )
        for word in sorted(re.finditer(r"[^\s*]+", text), key=lambda word: -len(word[0]))  # the rarest first
    ]
