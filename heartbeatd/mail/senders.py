"""Parses a message's addresses, and checks whether its sender failed authentication."""

import re
from typing import NamedTuple

_ENCODED_WORD = re.compile(r"=\?[^?\s]++\?[bq]\?[^?\s]*+\?=", re.IGNORECASE)
_ANGLED_OR_WORD = re.compile(r"<([^<>]*+)>|[^\s<>]++")
_PROPERTY = re.compile(r"(?<![^\s;])([\w.-]++)(?:/\d++)?\s*+=\s*+([^\s;]*+)")


class Mailbox(NamedTuple):
    address: str
    name: str


def mailboxes(header: str) -> list[Mailbox]:
    """Parse addresses. Standard parsers mistake `boss@acme.example <other@evil.example>` for the boss."""
    masked = _ENCODED_WORD.sub(lambda word: "_" * len(word[0]), _mask(header))
    found: list[Mailbox] = []
    name_start = 0
    for entry in re.finditer(r"(?:<[^<>]*+>|[^,;])++", masked):
        words = list(_ANGLED_OR_WORD.finditer(masked, *entry.span()))
        # Whatever comes before the angle brackets is a display name, though it may look like an address.
        first = next((index for index, word in enumerate(words) if word[1] is not None), 0)
        for word in words[first:]:
            angled = word[1] is not None
            start, end = word.span(1 if angled else 0)
            start = max(start, masked.rfind(":", start, end) + 1)  # past a group's name or a route
            if "@" in masked[start:end]:
                pairs = zip(header[start:end], masked[start:end], strict=True)
                address = "".join(char for char, shown in pairs if shown != " ").lower()
                name = header[name_start : word.start()] if angled else ""
                found.append(Mailbox(address, re.sub(r'\\(.)|"', r"\1", name.strip(" ,;"))))
                name_start = word.end()
    return found


def failed_authentication(results: str, sender: str, receiver: str | None) -> bool:
    """Check the topmost Authentication-Results header. One written by another server is ignored."""
    masked = _mask(results)
    server = masked.partition(";")[0].lower().split()[:1]
    if not results or (receiver and server != [receiver.lower()]):
        return False
    domain = sender.rpartition("@")[2]
    dmarc, signed = [], False
    for clause in re.finditer(r"[^;]++", masked):
        pairs = [
            (pair[1].lower(), results[slice(*pair.span(2))].strip('"').lower())
            for pair in _PROPERTY.finditer(masked, *clause.span())
        ]
        method, result = pairs[0] if pairs else ("", "")
        properties = dict(pairs)
        if method == "dmarc" and result in ("pass", "bestguesspass", "fail"):
            dmarc.append(result != "fail" and properties.get("header.from", domain) == domain)
        elif (method, result) == ("dkim", "pass"):
            signer = properties.get("header.d", properties.get("header.i", "")).rpartition("@")[2]
            signed |= "." in signer and f".{domain}".endswith(f".{signer}")
    return not (all(dmarc) if dmarc else signed)


def _mask(header: str) -> str:
    """Mask comments with spaces and quoted strings with underscores, since the sender controls both."""
    masked = []
    depth, quoted = 0, False
    for token in re.findall(r'\\.?|["()]|[^\\"()]++', header):
        if quoted or (token == '"' and not depth):
            quoted ^= token == '"'
            masked.append("_" * len(token))
        elif depth or token == "(":
            depth += (token == "(") - (token == ")")
            masked.append(" " * len(token))
        else:
            masked.append(token)
    return "".join(masked)
