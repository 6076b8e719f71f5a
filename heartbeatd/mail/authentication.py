"""Checks a sender against the Authentication-Results headers (RFC 8601) that the receiver wrote."""

import re
from typing import NamedTuple

from heartbeatd.mail.mime import Part
from heartbeatd.mail.senders import mask

_PROPERTY = re.compile(r"(?<![^\s;])([\w.-]++)(?:/\d++)?\s*+=\s*+([^\s;]*+)")
_SENDER_CHECKS = {"spf", "dkim", "dmarc"}
_SENDERS_HEADERS = {"from", "to", "subject", "date", "message-id", "dkim-signature"}
_MAX_HEADERS = 20


class _Result(NamedTuple):
    method: str
    verdict: str
    properties: dict[str, str]


class _Header(NamedTuple):
    server: str
    results: list[_Result]

    @property
    def checks(self) -> set[str]:
        return _SENDER_CHECKS.intersection(result.method for result in self.results)


def failed_authentication(message: Part, sender: str, receiver: str | None) -> bool:
    """Whether the receiver checked the message, and did not confirm the sender's domain."""
    headers = _receivers_own(message)
    if not headers or (receiver and headers[0].server != receiver.lower()):
        return False
    domain = sender.rpartition("@")[2]
    dmarc, signed = [], False
    for method, verdict, properties in (result for header in headers for result in header.results):
        if method == "dmarc" and verdict in ("pass", "bestguesspass", "fail"):
            dmarc.append(verdict != "fail" and properties.get("header.from", domain) == domain)
        elif (method, verdict) == ("dkim", "pass"):
            signer = properties.get("header.d", properties.get("header.i", "")).rpartition("@")[2]
            signed |= "." in signer and f".{domain}".endswith(f".{signer}")
    return not (all(dmarc) if dmarc else signed)


def _receivers_own(message: Part) -> list[_Header]:
    """Return the topmost header, and those below it that a sender cannot have added."""
    run, above_trace = _top_run(message)
    own: list[_Header] = []
    checked: set[str] = set()
    for header in run:
        if own:
            last = own[-1]
            another_signature = header.checks == last.checks == {"dkim"} and header.server == last.server
            repeats = bool(header.checks & checked) and not another_signature
            complete = len(last.checks) > 1 or not last.results or (checked and not above_trace)
            if repeats or complete or _domain(header.server) != _domain(own[0].server):
                break
        own.append(header)
        checked |= header.checks
    return own


def _top_run(message: Part) -> tuple[list[_Header], bool]:
    """Return the first run of headers, and whether it lies above its server's `Received` header.

    Under that header, nothing shows where the receiver's lines end and the sender's begin.
    """
    run: list[_Header] = []
    hops: list[str] = []
    for key, value in message.raw_items():
        name = key.lower()
        if name == "authentication-results" and len(run) < _MAX_HEADERS:
            run.append(_parse(" ".join(value.split())))
        elif name == "received" and run:
            return run, _domain(run[0].server) not in map(_domain, hops)
        elif name == "received":
            hops += re.findall(r"(?s)\Afrom\s.*?\bby\s++([\w.-]++)(?!.*\blmtp)", value[:1000].lower())
        elif name in _SENDERS_HEADERS and run:
            break
    return run, False


def _parse(header: str) -> _Header:
    masked, results = mask(header), []
    for clause in re.finditer(r"[^;]++", masked):
        pairs = [
            (pair[1].lower(), header[slice(*pair.span(2))].strip('"').lower())
            for pair in _PROPERTY.finditer(masked, *clause.span())
        ]
        if pairs:
            results.append(_Result(*pairs[0], dict(pairs)))
    return _Header("".join(masked.partition(";")[0].lower().split()[:1]), results)


def _domain(host: str) -> str:
    """Drop a host's own name, since iCloud names a server for each check."""
    return host.partition(".")[2] if host.count(".") > 1 else host
