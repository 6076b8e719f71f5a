"""Makes one account's calls through Google's SDK. Everything here blocks."""

# mypy: allow-untyped-calls

import json
import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache
from typing import Any

import httplib2
from googleapiclient.discovery import build_from_document
from googleapiclient.discovery_cache import get_static_doc

from heartbeatd_adapters.google.credentials import load_credentials
from heartbeatd_adapters.google.errors import api_failure, garbled, json_object, rate_limit, token_failure
from heartbeatd_adapters.google.services import Service
from heartbeatd_adapters.google.settings import GoogleSettings
from heartbeatd_adapters.google.transport import Reply, send

_building = threading.Lock()  # the SDK edits a discovery document as it builds from it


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
        self._credentials = load_credentials(settings, service)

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
        reply = send(method, uri, headers, body, self._timeout())
        if reply.status == 401:  # the access token was withdrawn before its time
            self._credentials.refresh(self._ask_for_token)
            self._credentials.apply(headers)
            reply = send(method, uri, headers, body, self._timeout())
        if reply.status != 200:
            wait = reply.headers.get("Retry-After")
            raise api_failure(self._service, reply.status, wait, reply.data, self._now())
        return httplib2.Response({"status": "200"}), reply.data

    def _ask_for_token(self, *, method: str, url: str, headers: dict[str, str], body: bytes) -> Reply:
        """Send google-auth's token request. A refusal raises here, or google-auth would sleep and retry."""
        reply = send(method, url, headers, body, self._timeout())
        if reply.status == 429:
            raise rate_limit(reply.headers.get("Retry-After"), reply.data, self._now())
        if reply.status != 200:
            raise token_failure(self._service, reply.status, reply.data, delegated=bool(self._settings.user))
        if "access_token" not in json_object(reply.data):
            raise garbled()
        return reply
