"""Parses a message's addresses, and finds who wrote it."""

import re
from typing import NamedTuple

from heartbeatd.mail.mime import Part

_ENCODED_WORD = re.compile(r"=\?[^?\s]++\?[bq]\?[^?\s]*+\?=", re.IGNORECASE)
_ANGLED_OR_WORD = re.compile(r"<([^<>]*+)>|[^\s<>]++")
_MAX_AUTHORS = 10


class Mailbox(NamedTuple):
    address: str
    name: str


def mailboxes(header: str) -> list[Mailbox]:
    """Parse addresses. Standard parsers mistake `boss@acme.example <other@evil.example>` for the boss."""
    masked = _ENCODED_WORD.sub(lambda word: "_" * len(word[0]), mask(header))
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


def bare_name(header: str) -> str:
    """Return the name in a `From` header that has no address, unless it poses as one."""
    name = header.partition("<")[0].strip('" ') or header.strip('<>" ')
    return "" if "@" in name else name


def original_authors(message: Part, author: Mailbox, *, through_list: bool) -> tuple[str, ...]:
    """Return the addresses that a list or an alias may have put aside. Anyone can forge them."""

    def listed(*names: str) -> list[Mailbox]:
        return mailboxes(",".join(message.header(name)[:2000] for name in names))

    stated = listed("x-original-from", "x-original-sender", "original-from", "x-mailfrom", "reply-to")
    found = [box.address for box in stated]
    if through_list:
        # Lists also move the address to Cc or into the name, or rewrite it as `ana=acme.example@list`.
        found += (box.address for box in listed("cc") if box.name and box.name in author.name)
        found += (box.address for box in mailboxes(author.name.replace(" at ", "@").replace("(", " ")))
        local = author.address.partition("@")[0]
        found += [author.address.removesuffix(".invalid"), "@".join(re.split("=40|=", local, maxsplit=1))]
    groups = {box.address for box in listed("to", "list-post")}
    addresses = (address.strip("'\")") for address in found if "@" in address and address not in groups)
    return tuple(dict.fromkeys(addresses))[:_MAX_AUTHORS]


def mask(header: str) -> str:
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
