"""Turns the errors of Microsoft's servers into failures."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from heartbeatd.adapter import Failure, Lasting, RetryAt, Transient, certificate_problem, retry_after

Json = dict[str, Any]


class Rejected(Lasting):
    """A 4xx answer about one request, which its caller may know how to handle."""

    def __init__(self, status: int, body: bytes) -> None:
        self.status = status
        error = json_object(body).get("error")
        self.code = re.sub(r"\W", "", str(error.get("code", "")))[:60] if isinstance(error, dict) else ""
        super().__init__(f"Microsoft Graph answered {status} {self.code}".strip())


def json_object(body: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(body), dict):
            return value
    return {}


def busy(status: int, headers: Mapping[str, str], now: datetime) -> Failure | None:
    """Return the failure for a rate limit or a server's error."""
    at = retry_after(headers.get("Retry-After"), now) if status in (429, 503) else None
    if at or status == 429:
        return RetryAt("Microsoft is limiting requests", at or now + timedelta(minutes=1))
    return Transient(f"Microsoft answered {status}; it will be retried") if status >= 500 else None


def garbled() -> Transient:
    return Transient("Microsoft's reply made no sense; if this lasts, check the network and `base_url`")


def endless() -> Transient:
    return Lasting("Microsoft Graph sends pages without end; it will be retried")


def unreachable(error: Exception) -> Transient:
    return Transient(
        certificate_problem(error, "Microsoft")
        or f"cannot reach Microsoft ({type(error).__name__}); check the network if it lasts"
    )
