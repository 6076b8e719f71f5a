"""The child process that prints a page's text. It imports little, so that it starts fast.

Arguments, each perhaps empty: the selector, and whether a redirect led to another page.
Stdin: the page in UTF-8, a character for each byte. Stdout: its text as it is and with lists sorted, in JSON.
"""

import json
import sys
from itertools import groupby
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

NO_MATCH = 10
LOGIN_FORM = 11

_UNSEEN = {"head", "script", "style", "template", "noscript", "iframe"}
_BLOCKS = """address article aside blockquote br button caption dd details div dl dt fieldset figcaption
figure footer form h1 h2 h3 h4 h5 h6 header hr li main nav ol option p pre section summary table tr ul"""
_SEPARATORS = dict.fromkeys(_BLOCKS.split(), "\n") | {"td": " ", "th": " "}

_ENTRIES = {"li", "tr", "option", "article"}
_CARDS = {"div", "section", "a"}


def main(selector: str, diverted: str) -> int:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(sys.stdin.buffer.read().decode().encode("latin-1"))
    chosen = page.css(selector or "body")
    if (not chosen or (diverted and not selector)) and page.css_first("input[type=password]"):
        return LOGIN_FORM
    if selector and not chosen:
        return NO_MATCH

    texts = [_tidy(text) for text in _texts(chosen)]
    if not texts[0]:  # a <meta> keeps its value in an attribute
        texts = [_tidy("\n".join(root.attributes.get("content") or "" for root in chosen))] * 2
    sys.stdout.buffer.write(json.dumps(texts, ensure_ascii=False).encode())
    return 0


def _texts(roots: list["LexborNode"]) -> tuple[str, str]:
    """Return the nodes' text, and that text with each run of list entries sorted."""
    pieces: list[str] = []
    parts: list[list[tuple[object, str]]] = [[]]  # for each open element, its children's kinds and texts
    waiting = [(root, False, True) for root in reversed(roots)]
    while waiting:
        node, preformatted, entering = waiting.pop()
        tag, is_root = node.tag or "", len(parts) == (1 if entering else 2)
        separator = "\n" if is_root else _SEPARATORS.get(tag, "")
        if not entering:
            pieces.append(separator)
            text = separator + _joined(parts.pop()) + separator
            parts[-1].append((_entry_kind(node, text), text))
        elif node.is_text_node or tag == "img":
            text = f" {node.attributes.get('alt') or ''} " if tag == "img" else node.text_content or ""
            text = (text if preformatted or tag == "img" else text.replace("\n", " ")) + "\n" * is_root
            pieces.append(text)
            if text.strip() or not (parts[-1] and parts[-1][-1][0]):  # space between entries is no break
                parts[-1].append((None, text))
        elif is_root or tag not in _UNSEEN:
            pieces.append(separator)
            parts.append([])
            children = [(child, preformatted or tag == "pre", True) for child in node.iter(include_text=True)]
            waiting += [(node, preformatted, False), *reversed(children)]
    return "".join(pieces), _joined(parts[0])


def _entry_kind(node: "LexborNode", text: str) -> object:
    """Return what like entries of a list share, or None. A heading row is unlike the rows under it."""
    if node.tag == "tr":
        return tuple(cell.tag for cell in node.iter())
    if node.tag in _ENTRIES:
        return node.tag
    if node.tag in _CARDS and (name := node.attributes.get("class")) and "\n" in text.strip():
        return node.tag, name
    return None


def _joined(parts: list[tuple[object, str]]) -> str:
    runs = ((kind, [text for _, text in run]) for kind, run in groupby(parts, key=lambda part: part[0]))
    return "".join("".join(sorted(texts, key=str.split) if kind else texts) for kind, texts in runs)


def _tidy(text: str) -> str:
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.split("\n"))))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
