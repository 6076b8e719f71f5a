"""Gets tokens from the Microsoft identity platform with msal. Every call blocks."""

import json
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx
import msal
from pydantic import BaseModel, ValidationError

from heartbeatd.adapter import Failure, NeedsOperator, Renewals, Transient, tls_context
from heartbeatd_adapters.outlook.errors import busy, garbled, json_object, unreachable
from heartbeatd_adapters.outlook.settings import PERSONAL, OutlookSettings

SCOPES = ["https://graph.microsoft.com/Mail.Read", "https://graph.microsoft.com/Calendars.Read"]
_APP_SCOPES = ["https://graph.microsoft.com/.default"]
_LOGIN = "https://login.microsoftonline.com"
_SIGN_IN = "run `heartbeatd auth microsoft CLIENT_ID` again"
_CONSENT = "an administrator must grant the app Mail.Read and Calendars.Read"
_ADVICE = {
    "50059": "name your organization with --tenant",
    "50194": "the app is for one organization, so name it with --tenant",
    "53003": "Conditional Access blocks it; sign in without --device-code, or ask an administrator",
    "65001": _CONSENT,
    "90094": _CONSENT,
    "700016": "check the application's id and the tenant",
    "7000215": "`client_secret` is wrong; give the secret's value, not its id",
    "7000218": 'turn on "Allow public client flows" in the app registration',
    "7000222": "`client_secret` has expired; create a new one",
}
_renewing = defaultdict[str, threading.Lock](threading.Lock)


class Token(NamedTuple):
    value: str
    seconds: float
    address: str
    """The mailbox that it opens."""


class Saved(BaseModel):
    """What `heartbeatd auth microsoft` saves."""

    client_id: str
    tenant: str = PERSONAL
    cache: dict[str, dict[str, dict[str, Any]]] = {}
    """msal's token cache."""


class Transport:
    """msal's HTTP client. It sends every request to the one sign-in server, whichever host msal names."""

    def __init__(
        self,
        base_url: str | None,
        now: Callable[[], datetime],
        timeout: Callable[[], float],
        ca_file: Path | None = None,
    ) -> None:
        self._root, self._now, self._timeout = (base_url or _LOGIN).rstrip("/"), now, timeout
        self._tls = tls_context(ca_file)

    def get(self, url: str, **options: Any) -> httpx.Response:
        return self._send("GET", url, options)

    def post(self, url: str, **options: Any) -> httpx.Response:
        return self._send("POST", url, options)

    def _send(self, method: str, url: str, options: Mapping[str, Any]) -> httpx.Response:
        try:
            response = httpx.request(
                method,
                self._root + urlsplit(url).path,
                params=options.get("params"),
                data=options.get("data"),
                headers=options.get("headers"),
                timeout=self._timeout(),
                verify=self._tls,
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise unreachable(error) from None
        if failure := busy(response.status_code, response.headers, self._now()):
            raise failure
        reply = json_object(response.content)
        if "error" in reply and method == "GET":
            raise refusal(reply, "check the tenant")
        if reply.keys().isdisjoint(("error", "access_token", "token_endpoint", "device_code")):
            raise garbled()
        return response


def public_app(saved: Saved, transport: Transport) -> Any:
    cache = msal.SerializableTokenCache()
    cache.deserialize(json.dumps(saved.cache))
    return msal.PublicClientApplication(
        saved.client_id, token_cache=cache, **_options(saved.tenant, transport)
    )


def serialized(saved: Saved, app: Any) -> str:
    cache = json.loads(app.token_cache.serialize())
    return saved.model_copy(update={"cache": cache}).model_dump_json(indent=2) + "\n"


def acquire(settings: OutlookSettings, transport: Transport, renewals: Renewals, stale: str) -> Token:
    """Return an access token other than `stale`. The app is built anew, as msal remembers refusals."""
    if settings.credentials:
        original = settings.credentials.reveal()
        with _renewing[original]:  # sources that share a sign-in take turns, and share its renewal
            return _delegated(original, transport, renewals, stale)
    assert settings.client_secret and settings.tenant and settings.user
    app = msal.ConfidentialClientApplication(
        settings.client_id,
        client_credential=settings.client_secret.reveal(),
        azure_region=False,  # or msal may ask the machine's metadata service
        **_options(settings.tenant, transport),
    )
    result = app.acquire_token_for_client(_APP_SCOPES)
    return _token(result, settings.user, "check `tenant`, `client_id` and `client_secret`")


def refusal(reply: Mapping[str, Any], advice: str) -> Failure:
    """Word an OAuth error. Only its code is quoted, since its description may hold anything."""
    found = re.search(r"AADSTS(\d+)", str(reply.get("error_description")))
    code = found[0] if found else re.sub(r"\W", "", str(reply.get("error")))[:40]
    if reply.get("error") in ("temporarily_unavailable", "server_error"):
        return Transient(f"Microsoft cannot sign in just now ({code})")
    return NeedsOperator(
        f"Microsoft refused the sign-in ({code}); {_ADVICE.get(code.removeprefix('AADSTS'), advice)}"
    )


def _delegated(original: str, transport: Transport, renewals: Renewals, stale: str) -> Token:
    try:
        saved = Saved.model_validate_json(renewals.latest(original))
    except ValidationError:
        raise NeedsOperator(f"`credentials` is not a saved Microsoft sign-in; {_SIGN_IN}") from None
    app = public_app(saved, transport)
    if not (accounts := app.get_accounts()):
        raise NeedsOperator(f"`credentials` holds no account; {_SIGN_IN}")
    result = app.acquire_token_silent_with_error(SCOPES, accounts[0])
    if result and result.get("access_token") == stale:
        result = app.acquire_token_silent_with_error(SCOPES, accounts[0], force_refresh=True)
    token = _token(result or {"error": "no_refresh_token"}, str(accounts[0]["username"]).lower(), _SIGN_IN)
    if app.token_cache.has_state_changed:
        renewals.save(original, serialized(saved, app))
    return token


def _token(result: Mapping[str, Any], address: str, advice: str) -> Token:
    if "access_token" not in result:
        raise refusal(result, advice)
    return Token(result["access_token"], float(result.get("expires_in", 0)), address)


def _options(tenant: str, transport: Transport) -> dict[str, object]:
    return {"authority": f"{_LOGIN}/{tenant}", "instance_discovery": False, "http_client": transport}
