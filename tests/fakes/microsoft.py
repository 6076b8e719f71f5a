"""The Microsoft identity platform, as msal uses it. Subclasses `serve` the requests that bear a token."""

import json
from base64 import urlsafe_b64encode
from datetime import timedelta
from hashlib import sha256
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.fakes.server import FakeServer, Response

OWNER, CLIENT, SECRET, TENANT = "owner@acme.example", "dummy-client", "dummy-client-secret", "acme.example"
GRAPH = "https://graph.microsoft.com/"
LOGIN = "login.microsoftonline.com"
"""msal's name for the server. The source sends those requests to `base_url`."""


def graph_error(status, code):
    return Response({"error": {"code": code, "message": "Private details."}}, status)


def _refused(code, error="invalid_grant"):
    return Response({"error": error, "error_description": f"{code}: Private details."}, 400)


def _encoded(value):
    data = value if isinstance(value, bytes) else json.dumps(value).encode()
    return urlsafe_b64encode(data).decode().rstrip("=")


class FakeMicrosoft(FakeServer):
    def __init__(self, clock):
        super().__init__()
        self.clock, self.account = clock, OWNER
        self.refusal = None
        """An AADSTS code. While it is set, no token is issued or accepted."""
        self.blocks_device_code = False
        self.grants = []
        """The form of each request for a token."""
        self.access_tokens, self.refresh_tokens, self._codes = {}, {}, {}
        self._serial = count(1)

    def source_table(self, folder, name="microsoft.json"):
        """Saves a sign-in whose access token has expired."""
        who = {"home_account_id": "uid.tid", "environment": LOGIN}
        account = who | {"realm": "consumers", "username": self.account, "authority_type": "MSSTS"}
        token = who | {
            "credential_type": "RefreshToken",
            "client_id": CLIENT,
            "secret": self._refresh_token(),
        }
        cache = {"Account": {f"uid.tid-{LOGIN}-consumers": account}, "RefreshToken": {"first": token}}
        (folder / name).write_text(json.dumps({"client_id": CLIENT, "cache": cache}))
        return {"kind": "outlook", "credentials": name, "base_url": self.url}

    def app_table(self, user=OWNER):
        keys = {"tenant": TENANT, "client_id": CLIENT, "client_secret": SECRET, "user": user}
        return {"kind": "outlook", "base_url": self.url, **keys}

    def consent(self, link):
        """Returns the address that the browser ends at."""
        asked = dict(parse_qsl(urlsplit(link).query))
        self._codes[code := f"code-{next(self._serial)}"] = asked
        return f"{asked['redirect_uri']}/?{urlencode({'code': code, 'state': asked['state']})}"

    def handle(self, request):
        tenant, _, rest = request.path.strip("/").partition("/")
        form = dict(parse_qsl(request.body.decode()))
        if tenant == "v1.0":
            token = self.access_tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
            if self.refusal or not token or token["ends"] < self.clock() or GRAPH not in token["scope"]:
                return graph_error(401, "InvalidAuthenticationToken")
            return self.serve(request, app_only=token["scope"].endswith(".default"))
        if tenant not in ("consumers", TENANT):
            return _refused("AADSTS90002", "invalid_tenant")
        if rest == "v2.0/.well-known/openid-configuration":
            names = {"authorization": "authorize", "token": "token", "device_authorization": "devicecode"}
            root = f"https://{LOGIN}/{tenant}"
            endpoints = {f"{key}_endpoint": f"{root}/oauth2/v2.0/{name}" for key, name in names.items()}
            return Response(endpoints | {"issuer": f"{root}/v2.0"})
        if form.get("client_id") != CLIENT:
            return _refused("AADSTS700016", "unauthorized_client")
        if rest == "oauth2/v2.0/devicecode":
            self._codes["device"] = form
            flow = {"device_code": "device", "user_code": "ABCD1234", "interval": 0, "expires_in": 60}
            return Response(flow | {"verification_uri": "https://microsoft.example/devicelogin"})
        self.grants.append(form)
        return _refused(self.refusal) if self.refusal else self._grant(form)

    def _grant(self, form):
        match form["grant_type"].rpartition(":")[2]:
            case "client_credentials":
                right = form["client_secret"] == SECRET
                return Response(self._access(form["scope"])) if right else _refused("AADSTS7000215")
            case "refresh_token":
                ends = self.refresh_tokens.get(form["refresh_token"])
                return self._sign_in(form) if ends and self.clock() < ends else _refused("AADSTS700082")
            case "device_code":
                return (
                    _refused("AADSTS53003")
                    if self.blocks_device_code
                    else self._sign_in(self._codes["device"])
                )
        asked = self._codes.pop(form["code"], {})
        proven = asked.get("code_challenge") == _encoded(sha256(form["code_verifier"].encode()).digest())
        return self._sign_in(asked) if proven else _refused("AADSTS70008")

    def _sign_in(self, asked):
        claims = {
            "aud": CLIENT,
            "sub": "uid",
            "preferred_username": self.account,
            "nonce": asked.get("nonce"),
        }
        person = {
            "id_token": f"e30.{_encoded(claims)}.",
            "client_info": _encoded({"uid": "uid", "utid": "tid"}),
        }
        return Response(self._access(asked["scope"]) | person | {"refresh_token": self._refresh_token()})

    def _access(self, scope):
        token = f"dummy-access-{next(self._serial)}"
        self.access_tokens[token] = {"scope": scope, "ends": self.clock() + timedelta(hours=1)}
        return {"access_token": token, "token_type": "Bearer", "expires_in": 3600, "scope": scope}

    def _refresh_token(self):
        token = f"dummy-refresh-{next(self._serial)}"
        self.refresh_tokens[token] = self.clock() + timedelta(days=90)
        return token
