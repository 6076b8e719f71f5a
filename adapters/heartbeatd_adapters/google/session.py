"""Loads one account's credentials and makes its calls through Google's SDK. Everything here blocks."""

# mypy: allow-untyped-calls

import json
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, cast

import httplib2
from google.auth.credentials import Credentials
from google.oauth2 import credentials as authorized_user
from google.oauth2 import service_account
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc

from heartbeatd.adapter import NeedsOperator
from heartbeatd_adapters.google.errors import api_failure, garbled, json_object, rate_limit, token_failure
from heartbeatd_adapters.google.settings import GoogleSettings, Service
from heartbeatd_adapters.google.transport import Reply, send

_building = threading.Lock()  # the SDK edits a discovery document as it builds from it
_TOKEN_URI = "https://oauth2.googleapis.com/token"


@cache
def _resource(service: Service, root_url: str | None, path: tuple[str, ...]) -> Any:
    """Build an API resource, once for all accounts. It holds no credential and sends nothing itself."""
    if path:
        return getattr(_resource(service, root_url, path[:-1]), path[-1])()
    document = json.loads(get_static_doc(service.name, service.version))
    if root_url:
        document["rootUrl"] = root_url.rstrip("/") + "/"
    return build_from_document(document, http=object())


class Session:
    def __init__(
        self,
        service: Service,
        settings: GoogleSettings,
        now: Callable[[], datetime],
        timeout: Callable[[], float],
    ) -> None:
        self._service = service
        self._settings = settings
        self._now = now
        self._timeout = timeout
        self._credentials = _load_credentials(settings, service)

    def call(self, method: str, params: Mapping[str, object]) -> object:
        *path, name = method.split(".")
        with _building:
            resource = _resource(self._service, self._settings.base_url, tuple(path))
        request = getattr(resource, name)(**params)
        try:
            return request.execute(http=self)
        except (UnicodeDecodeError, RecursionError):
            raise garbled() from None

    def request(
        self, uri: str, method: str, body: str | None, headers: dict[str, str]
    ) -> tuple[httplib2.Response, bytes]:
        """Send a request with the access token. The SDK calls this in place of httplib2."""
        if not self._credentials.valid:
            self._credentials.refresh(self._ask_for_token)
        self._credentials.apply(headers)
        reply = send(method, uri, headers, body, self._timeout(), self._settings.ca_file)
        if reply.status == 401:  # the access token was withdrawn before its time
            self._credentials.refresh(self._ask_for_token)
            self._credentials.apply(headers)
            reply = send(method, uri, headers, body, self._timeout(), self._settings.ca_file)
        if reply.status != 200:
            wait = reply.headers.get("Retry-After")
            raise api_failure(self._service, reply.status, wait, reply.data, self._now())
        return httplib2.Response({"status": "200"}), reply.data

    def _ask_for_token(self, *, method: str, url: str, headers: dict[str, str], body: bytes) -> Reply:
        """Send google-auth's token request. A refusal raises here, or google-auth would sleep and retry."""
        reply = send(method, url, headers, body, self._timeout(), self._settings.ca_file)
        if reply.status == 429:
            raise rate_limit(reply.headers.get("Retry-After"), reply.data, self._now())
        if reply.status != 200:
            raise token_failure(self._service, reply.status, reply.data, delegated=bool(self._settings.user))
        if "access_token" not in json_object(reply.data):
            raise garbled()
        return reply


def _load_credentials(settings: GoogleSettings, service: Service) -> Credentials:
    secret, scope, sign_in = settings.credentials, service.scope, service.sign_in
    info = json_object(secret.reveal())
    if not info:
        raise NeedsOperator(f"{secret} is not a whole JSON object; {sign_in}, or copy the file again")
    if "installed" in info or "web" in info:
        raise NeedsOperator(f"{secret} is an OAuth client, not a sign-in; {sign_in} and use what it saves")

    def field(name: str, default: str | None = None) -> str:
        value = info.get(name) or default
        if not isinstance(value, str):
            raise NeedsOperator(f"{secret} has no `{name}`; {sign_in}, or download a service-account key")
        return value

    token_uri = field("token_uri", _TOKEN_URI)
    if info.get("type") == "service_account":
        if not settings.user:
            raise NeedsOperator(f"{secret} is a service-account key; set `user` to the address to act as")
        try:
            account = _service_account(field("client_email"), field("private_key"), token_uri, scope)
        except ValueError:
            raise NeedsOperator(f"the private key in {secret} is damaged; download a new key") from None
        return cast(Credentials, account.with_subject(settings.user))
    if settings.user:
        raise NeedsOperator(f"{secret} is one person's sign-in and cannot act as another; remove `user`")
    # Not from_authorized_user_info, which ignores token_uri.
    return authorized_user.Credentials(
        None,
        refresh_token=field("refresh_token"),
        client_id=field("client_id"),
        client_secret=field("client_secret"),
        token_uri=token_uri,
        quota_project_id=field("quota_project_id", ""),
    )


@lru_cache(maxsize=16)
def _service_account(email: str, key: str, token_uri: str, scope: str) -> Any:
    """Parse a service-account key. It is cached, since parsing is slow and many seats share one key."""
    info = {"client_email": email, "private_key": key, "token_uri": token_uri}
    return service_account.Credentials.from_service_account_info(info, scopes=[scope])
