"""Turns Google's errors into failures. No message repeats Google's text, which can quote the request."""

import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from heartbeatd.adapter import Failure, Lasting, NeedsOperator, RetryAt, Transient, retry_after
from heartbeatd_adapters.google.settings import Service

_QUOTA_PERIOD = timedelta(minutes=1)
_THROTTLED = re.compile(r"(rateLimit|RateLimit|dailyLimit|quota)Exceeded|RATE_LIMIT_EXCEEDED")


class Rejected(Lasting):
    """A 400, 404 or 410, whose meaning depends on what was asked."""

    def __init__(self, service: Service, status: int) -> None:
        super().__init__(f"{service.title} rejected a request (HTTP {status}); it will be retried")
        self.status = status


class Forbidden(NeedsOperator):
    """A 403 with no known cause. It may concern the account, or only the thing that was asked for."""


class TooLarge(Lasting):
    """A reply was over the size limit."""


def garbled() -> Transient:
    return Transient("Google's reply was cut off or came from something else; check the network if it lasts")


def json_object(text: str | bytes) -> dict[str, Any]:
    """Parse a JSON object. Any other text gives an empty dict."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def rate_limit(header: str | None, body: bytes, now: datetime) -> RetryAt:
    ends = [retry_after(header, now) or now]
    if named := re.search(rb"Retry after (\d[\d:.T-]+Z)", body):  # Gmail says it in prose
        with suppress(ValueError):
            ends.append(datetime.fromisoformat(named[1].decode()))
    end = max(ends) if max(ends) > now else now + _QUOTA_PERIOD
    return RetryAt("Google is limiting requests; polling resumes when it allows", end)


def api_failure(service: Service, status: int, header: str | None, body: bytes, now: datetime) -> Failure:
    """Classify an API's error reply. `header` is its Retry-After."""
    name = service.title
    said = str(json_object(body).get("error", ""))
    if status == 429 or (status == 403 and _THROTTLED.search(said)) or (status >= 500 and header):
        return rate_limit(header, body, now)
    if not said or status >= 500:
        return Transient(f"{name} answered HTTP {status}; it will be retried")
    if status == 401:
        return NeedsOperator(f"{name} does not accept the credentials; {service.sign_in}")
    if "accessNotConfigured" in said or "SERVICE_DISABLED" in said:
        return NeedsOperator(
            f"the {name} API is off in the credentials' Cloud project; enable it under APIs & Services"
        )
    if "insufficientPermissions" in said or (status == 403 and "scope" in said.lower()):
        return NeedsOperator(f"the credentials may not read {name}; {service.sign_in} and tick every box")
    if status == 403 or "service not enabled" in said:
        return Forbidden(f"{name} is closed to this account or app; ask the Workspace admin to allow it")
    if "failedPrecondition" in said:  # sporadic, whatever was asked
        return Transient(f"{name} failed a request; it will be retried")
    return Rejected(service, status)


def token_failure(service: Service, status: int, body: bytes, *, delegated: bool) -> Failure:
    """Classify a refused token request. `delegated` means that a service account made it."""
    error = json_object(body).get("error")
    if status not in (400, 401, 403) or not error:
        return Transient(f"Google's sign-in service answered HTTP {status}; it will be retried")
    if delegated and error in ("unauthorized_client", "access_denied"):
        return NeedsOperator(
            "the service account may not act as `user`; in the Admin console, give it domain-wide "
            f"delegation for {service.scope}"
        )
    if delegated:
        return NeedsOperator(
            "Google refused the service-account key; check that the key and `user` still exist "
            "and that this machine's clock is right"
        )
    if error == "invalid_grant":
        return NeedsOperator(
            "the Google sign-in has expired or was revoked; publish the Cloud app if it is in Testing, "
            f"where sign-ins last 7 days, then {service.sign_in}"
        )
    return NeedsOperator(
        "Google refused the OAuth client; check that it exists and is allowed, download it, "
        f"and {service.sign_in}"
    )
