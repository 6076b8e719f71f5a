"""Loads a user's sign-in or a service-account key from its JSON."""

# mypy: allow-untyped-calls

from functools import lru_cache
from typing import Any, cast

from google.auth.credentials import Credentials
from google.oauth2 import credentials as authorized_user
from google.oauth2 import service_account

from heartbeatd.adapter import NeedsOperator
from heartbeatd_adapters.google.errors import json_object
from heartbeatd_adapters.google.services import Service
from heartbeatd_adapters.google.settings import GoogleSettings

_TOKEN_URI = "https://oauth2.googleapis.com/token"


def load_credentials(settings: GoogleSettings, service: Service) -> Credentials:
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
