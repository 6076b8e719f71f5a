"""Signs in to Microsoft from a machine with no browser: by a pasted address, or by a device code."""

import json
import warnings
from datetime import UTC, datetime

from heartbeatd.adapter import NeedsOperator
from heartbeatd_adapters.oauth import pasted_answer
from heartbeatd_adapters.outlook.identity import SCOPES, Saved, Transport, public_app, refusal, serialized
from heartbeatd_adapters.outlook.settings import PERSONAL, checked_tenant

# Nothing listens there: the browser shows an error, with the code in its address bar.
_REDIRECT = "http://localhost:53817"


class SignIn:
    def __init__(self, client: str) -> None:
        """`client` is JSON with `client_id`, and optionally `tenant`, `device_code` and `base_url`."""
        asked = json.loads(client)
        try:
            self._saved = Saved(
                client_id=asked["client_id"], tenant=checked_tenant(asked.get("tenant") or PERSONAL)
            )
        except ValueError as error:
            raise NeedsOperator(f"--tenant: {error}") from None
        self._app = public_app(
            self._saved, Transport(asked.get("base_url"), lambda: datetime.now(UTC), lambda: 20)
        )
        if asked.get("device_code"):
            self._flow = self._app.initiate_device_flow(SCOPES)
            if "user_code" not in self._flow:
                raise refusal(self._flow, "check the application's id and --tenant")
        else:
            # msal advises a form post, which would need a server here. PKCE protects the pasted code.
            with warnings.catch_warnings(action="ignore"):
                self._flow = self._app.initiate_auth_code_flow(SCOPES, _REDIRECT, prompt="select_account")
        self.url: str = self._flow.get("auth_uri") or self._flow["verification_uri"]
        self.user_code: str = self._flow.get("user_code", "")

    def finish(self, pasted_url: str) -> str:
        if self.user_code:
            result = self._app.acquire_token_by_device_flow(self._flow)
        else:
            answer = pasted_answer(
                pasted_url, service="Microsoft", redirect=_REDIRECT, state=self._flow["state"]
            )
            result = self._app.acquire_token_by_auth_code_flow(self._flow, answer)
        if "access_token" not in result:
            raise refusal(result, "try again; a work account may need an administrator's consent")
        if "refresh_token" not in result or not self._app.get_accounts():
            raise NeedsOperator("Microsoft gave no refresh token; the app must be allowed offline_access")
        return serialized(self._saved, self._app)
