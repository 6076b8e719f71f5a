"""Sign in to Google from a machine with no browser: the owner pastes back where they were redirected."""

import base64
import hashlib
import json
import secrets
from urllib.parse import urlencode

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd_adapters.google.errors import garbled, json_object
from heartbeatd_adapters.google.settings import CALENDAR, DRIVE, GMAIL
from heartbeatd_adapters.google.transport import send
from heartbeatd_adapters.oauth import pasted_answer

_CLIENT_FIELDS = ("client_id", "client_secret", "auth_uri", "token_uri")
# Nothing listens there: the browser shows an error, with the code in its address bar.
_REDIRECT = "http://127.0.0.1:53817/"
_GET_A_CLIENT = 'create an OAuth client of type "Desktop app" in the Cloud console and download its JSON'


class SignIn:
    """Show `url`, then give `finish` what the owner pastes. After a failure both can be used again."""

    user_code = ""

    def __init__(self, client_json: str, *, drive: bool = False) -> None:
        self._services = (GMAIL, CALENDAR, DRIVE) if drive else (GMAIL, CALENDAR)
        self._client = _desktop_client(client_json)
        self._state = secrets.token_urlsafe(16)
        self._verifier = secrets.token_urlsafe(64)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self._verifier.encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self._client["client_id"],
            "redirect_uri": _REDIRECT,
            "scope": " ".join(service.scope for service in self._services),
            "access_type": "offline",
            "prompt": "consent",  # or a second sign-in gets no refresh token
            "state": self._state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        self.url = f"{self._client['auth_uri']}?{urlencode(query)}"

    def finish(self, pasted_url: str) -> str:
        """Return the authorized-user JSON to save. Raises a `Failure`."""
        grant = self._exchange(self._code_in(pasted_url))
        scopes = [service.scope for service in self._services]
        granted = grant["scope"].split() if "scope" in grant else scopes
        if refused := [service.title for service in self._services if service.scope not in granted]:
            raise NeedsOperator(
                f"access to {' and '.join(refused)} was not granted; open the link again and tick every box"
            )
        if not grant.get("refresh_token"):
            raise NeedsOperator(
                "Google gave no refresh token; remove the app at https://myaccount.google.com/connections "
                "and open the whole link again"
            )
        saved = {
            "type": "authorized_user",
            **{name: self._client[name] for name in ("client_id", "client_secret", "token_uri")},
            "refresh_token": grant["refresh_token"],
            "scopes": scopes,
        }
        return json.dumps(saved, indent=2) + "\n"

    def _code_in(self, pasted_url: str) -> str:
        answer = pasted_answer(pasted_url, service="Google", redirect=_REDIRECT, state=self._state)
        if answer.get("error") == "access_denied":
            raise NeedsOperator(
                "access was denied; publish the Cloud app or add yourself as a test user, "
                "then open the link again and allow it"
            )
        if "error" in answer:
            raise NeedsOperator("Google refused the sign-in; ask the Workspace admin to allow the app")
        return answer["code"]

    def _exchange(self, code: str) -> dict[str, str]:
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": self._verifier,
            "redirect_uri": _REDIRECT,
            "client_id": self._client["client_id"],
            "client_secret": self._client["client_secret"],
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = send("POST", self._client["token_uri"], headers, urlencode(form), timeout=20)
        grant = json_object(reply.data)
        if grant.get("error") == "invalid_grant":
            raise NeedsOperator("that code has expired or was used; open the link again for a new one")
        if reply.status in (400, 401, 403) and "error" in grant:
            raise NeedsOperator(f"Google refused the OAuth client; {_GET_A_CLIENT}")
        if reply.status != 200:
            raise Transient(f"Google's sign-in service answered HTTP {reply.status}; try again")
        if "access_token" not in grant:
            raise garbled()
        return grant


def _desktop_client(text: str) -> dict[str, str]:
    info = json_object(text.removeprefix("\ufeff"))
    if "web" in info:
        raise NeedsOperator(f'that client is a "Web application"; {_GET_A_CLIENT}')
    if info.get("type") == "service_account":
        raise NeedsOperator(
            "that is a service-account key, which needs no sign-in; name it as `credentials` and set `user`"
        )
    if "refresh_token" in info:
        raise NeedsOperator("that is a saved sign-in; give the client JSON from the Cloud console instead")
    client = info.get("installed")
    if not isinstance(client, dict) or not all(isinstance(client.get(key), str) for key in _CLIENT_FIELDS):
        raise NeedsOperator(f"that is not a whole OAuth client file; {_GET_A_CLIENT}")
    return client
