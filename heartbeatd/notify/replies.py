"""Bounds and looks at the replies that Apprise gets, since it reads them whole and shows its caller none."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

from heartbeatd.base.units import MIB

if TYPE_CHECKING:
    from requests import Response

_MAX_BYTES = 4 * MIB
_SECONDS = 30
_WEB_PAGE = re.compile(rb"<!doctype html|<html", re.IGNORECASE)


@dataclass
class Replies:
    """What was odd about those that reported success."""

    web_page: bool = False
    cut_short: bool = False


_watched = ContextVar[Replies]("replies")


@contextmanager
def watching_replies() -> Iterator[Replies]:
    """Apprise makes its own sessions, so the hook is on all. Outside this block it does nothing."""
    import requests

    requests.sessions.default_hooks = lambda: {"response": [_read]}
    token = _watched.set(replies := Replies())
    try:
        yield replies
    finally:
        _watched.reset(token)


def _read(response: "Response", **_: object) -> None:
    """It runs for a redirect too, and before `requests` has read any of the body."""
    if not (replies := _watched.get(None)):
        return
    body, ended, deadline = bytearray(), False, time.monotonic() + _SECONDS
    with response:  # hangs up on what is left
        while not (ended or response.is_redirect) and len(body) <= _MAX_BYTES and time.monotonic() < deadline:
            chunk = response.raw.read1(2**16, decode_content=True)
            body += chunk
            ended = not chunk
    vars(response).update(_content=bytes(body), _content_consumed=True)  # as if `requests` had read it
    if 200 <= response.status_code < 300:
        replies.cut_short |= not ended
    if response.status_code == 200 and "html" in response.headers.get("Content-Type", ""):
        replies.web_page |= not ended or bool(_WEB_PAGE.search(body, 0, 1000))
