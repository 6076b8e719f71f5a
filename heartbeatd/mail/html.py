"""Converts HTML to plain text."""

import re
from collections import Counter
from collections.abc import Iterator
from html import unescape
from typing import TYPE_CHECKING

from heartbeatd.mail.cues import COLONS
from heartbeatd.mail.text import tidy, valid

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_PARAGRAPHS = {"blockquote", "h1", "h2", "h3", "h4", "h5", "h6", "p", "pre"}
_BLOCKS = _PARAGRAPHS | {
    *("address", "article", "aside", "caption", "center", "dd", "details", "div", "dl", "dt", "fieldset"),
    *("figcaption", "figure", "footer", "form", "header", "li", "main", "nav", "ol", "section", "summary"),
    *("table", "tr", "ul"),
}
_PLAIN_BLOCK = {"table": "div", "tr": "div", "caption": "div"}  # a row is a line, whatever its cells
_SPACED = {"button", "label", "option", "td", "th"}
_MAX_BLOCKS = 5000

_MARKUP = re.compile(
    r"""<!--(?:-?>|.*?(?:--!?>|\Z))
    | <(?P<code>script|style)(?=[\s>]).*?(?:</(?P=code)\s*+>|\Z)
    | <title[^<]*+</title>
    | <(?P<end>/?)(?P<tag>[a-z][^\s/>]*+)(?P<attributes>(?:=\s*+"[^"]*+"|=\s*+'[^']*+'|[^>=]++|=)*+)>?
    | <[!?/][^>]*+>?
    | (?P<stray><)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE | re.ASCII,
)
_CITED = re.compile(r"cite|quote|border-left", re.IGNORECASE)
_MAX_HIGHLIGHTS = 100
_HIGHLIGHT = re.compile(
    r"""(?:color|background|highlight)\s?[:=]["' ]{0,2}
    (?:red|green|yellow|\#(?:00b050|0070c0|00b0f0|7030a0)|\#[c-f][0-9a-f](?:[0-3][0-9a-f]){2}
    |rgb\(2\d\d,\ ?[0-5]?\d,\ ?[0-5]?\d\))""",
    re.IGNORECASE | re.VERBOSE,
)
_FIRST_TEXT = re.compile(r"(?:\s*+<[a-z][^<>]{0,300}+>){0,4}+([^<]{1,300})", re.IGNORECASE)
_ALT = re.compile(r"""\salt\s*+=\s*+(["'])([^<]{0,500}?)\1""", re.IGNORECASE)


def html_to_text(html: str) -> str:
    """Convert HTML to text in linear time, with a line for each block and `> ` before quotes."""
    return Outline(html).text()


class Outline:
    """A page reduced to its text and its blocks, without attributes.

    The HTML5 tree builder needs quadratic time for deep nesting or many attributes, and quadratic
    memory for unclosed inline tags, so it is given none of those.
    """

    def __init__(self, html: str, *, is_mail: bool = False) -> None:
        self._is_mail = is_mail
        self.highlights: list[str] = []
        """The first words of each passage in a colour that people pick for answers."""
        self._blocks = 0
        self._open = Counter[str]()
        self._captions: list[str] = []
        self._html = _MARKUP.sub(self._reduce, valid(html))

    @property
    def flattened(self) -> bool:
        """Whether there were so many blocks that the later ones became mere line breaks."""
        return self._blocks > _MAX_BLOCKS

    def text(self) -> str:
        """Return the page's text. A page with only images yields their captions."""
        return _render(self._html) or _render("<br>".join(self._captions))

    def _highlight(self, markup: re.Match[str]) -> None:
        text = len(self.highlights) < _MAX_HIGHLIGHTS and _FIRST_TEXT.match(markup.string, markup.end())
        words = " ".join(unescape(text[1]).split()[:4]) if text else ""
        if len(words) > 1 and any(map(str.isalnum, words)):
            self.highlights.append(words)

    def _reduce(self, markup: re.Match[str]) -> str:
        tag = (markup["tag"] or "").lower()
        if tag in ("span", "font", "p", "div") and _HIGHLIGHT.search(markup["attributes"]):
            self._highlight(markup)
        if tag in _BLOCKS and markup["end"] and self._open[tag]:
            self._open[tag] -= 1
            return f"</{_PLAIN_BLOCK.get(tag, tag)}>"
        if tag in _BLOCKS and not markup["end"]:
            self._blocks += 1
            if self.flattened:
                return "<br>"
            self._open[tag] += 1
            if tag == "blockquote" and self._is_mail and not _CITED.search(markup["attributes"]):
                return "<blockquote indent>"
            return f"<{_PLAIN_BLOCK.get(tag, tag)}>"
        if tag in ("br", "hr"):
            return "<br>"
        if tag == "img" and (alt := _ALT.search(markup["attributes"])):
            self._captions.append(alt[2])
        return " " if tag in _SPACED else "&lt;" if markup["stray"] else ""


def _render(html: str) -> str:
    from selectolax.lexbor import (
        LexborHTMLParser,  # imported late, so that a daemon with no HTML never loads it
    )

    lines: list[str] = []
    words: list[str] = []
    within = Counter[str]()
    marked = [False]  # for each open blockquote, whether its lines are a quote
    latest = ""

    def end_line(*, even_if_empty: bool = False) -> None:
        nonlocal latest
        line = "".join(words).rstrip() if within["pre"] else " ".join("".join(words).split())
        words.clear()
        latest = line or latest
        if line or even_if_empty:
            lines.extend(("> " if part and marked[-1] else "") + part for part in line.split("\n"))

    for node, entering in _walk(LexborHTMLParser(html).body):
        tag = node.tag or ""
        if node.is_text_node and entering:
            words.append(node.text_content or "")
        elif tag == "br" and entering:
            end_line(even_if_empty=True)
        elif tag in _BLOCKS:
            end_line()
            within[tag] += 1 if entering else -1
            if tag == "blockquote" and entering:
                # Mail clients also indent with this tag. A quote has their class, or an introduction.
                marked.append(marked[-1] or "indent" not in node.attrs or latest.endswith(COLONS))
            elif tag == "blockquote":
                marked.pop()
            if tag in _PARAGRAPHS:
                lines.append("")
    end_line()
    return tidy("\n".join(lines))


def _walk(root: "LexborNode | None") -> Iterator[tuple["LexborNode", bool]]:
    """Yield each node on entry and on exit, without recursion."""
    stack = [(root, True)] if root else []
    while stack:
        node, entering = stack.pop()
        yield node, entering
        if entering:
            stack.append((node, False))
        if following := node.first_child if entering else node.next:
            stack.append((following, True))
