"""Detects GraphQL errors, which come in the body with status 200 or 400, sometimes beside data."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

from heartbeatd.adapter import Failure, NeedsOperator, RetryAt, Transient, retry_after
from heartbeatd_adapters.fallback.content import read_time
from heartbeatd_adapters.fallback.parsing import read_json
from heartbeatd_adapters.http.fetch import LONGEST_WAIT, Reply

_CODES = "errors[].[extensions.code, extensions.type, type][] || length(errors || `[]`)"
_DEFAULT_WAIT = timedelta(minutes=5)


def raise_errors(reply: Reply, text: str, host: str) -> None:
    found: object = 0
    if '"errors"' in text:
        with suppress(Failure):  # reading the rows will say what is wrong with it
            found = read_json(text, _CODES)
    if not found and reply.status != 400:
        return
    # An error's message may quote a row or a secret; its code cannot.
    named = map(str, filter(None, found if isinstance(found, list) else []))
    codes = [code.upper() for code in named if re.fullmatch(r"[A-Za-z_]{3,40}", code)]
    if {"RATELIMITED", "RATE_LIMITED"} & set(codes):
        raise RetryAt(f"{host} has reached its rate limit; it will be retried", _limit_end(reply))
    answered = f"{host} answered with a GraphQL error" + (f" ({codes[0]})" if codes else "")
    if reply.status == 400:
        raise NeedsOperator(f"{answered}; check the query in `json`, and the credential in `headers`")
    raise Transient(f"{answered}; if it goes on, check the query in `json`, and the credential in `headers`")


def _limit_end(reply: Reply) -> datetime:
    """Return when the exhausted rate limits reset or, if none is exhausted, when the first one does."""
    resets: dict[bool, list[datetime]] = {True: [], False: []}
    for name, value in reply.headers.items():
        if (limit := re.fullmatch(r"(x-ratelimit.*)-reset", name)) and (end := read_time(value)):
            resets[reply.headers.get(f"{limit[1]}-remaining") == "0"].append(end)
    end = retry_after(reply.headers.get("Retry-After"), reply.at)
    end = end or max(resets[True], default=None) or min(resets[False], default=reply.at + _DEFAULT_WAIT)
    return min(end, reply.at + LONGEST_WAIT)
