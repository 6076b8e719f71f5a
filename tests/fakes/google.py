"""Google's OAuth endpoints and error bodies, under each fake of a Google API."""

import base64
import hashlib
import json
from functools import cache
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

import google.auth.jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.fakes.contracts import breaches, google_breaches
from tests.fakes.server import FakeServer, Response

OWNER = "owner@acme.example"
GMAIL_SCOPE = "https://www.googleapis.com/auth/gmail.readonly"
CALENDAR_SCOPE = "https://www.googleapis.com/auth/calendar.events.readonly"
DRIVE_SCOPE = "https://www.googleapis.com/auth/drive.metadata.readonly"
CLIENT = {"client_id": "dummy-client", "client_secret": "dummy-client-secret"}
REFRESH_TOKEN = "dummy-refresh-token"


def error(status, reason, message="It did not work.", headers=None):
    errors = [{"domain": "global", "reason": reason, "message": message}]
    return Response({"error": {"code": status, "message": message, "errors": errors}}, status, headers or {})


def oauth_error(name, status=400):
    return Response({"error": name, "error_description": "It did not work."}, status)


NOT_FOUND = error(404, "notFound", "Requested entity was not found.")


@cache
def _key_pair():
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public


class FakeGoogle(FakeServer):
    """Subclasses set `api` and `scope`, and write `serve`, which sees only authorized requests."""

    api = scope = None

    def __init__(self, clock=None):
        super().__init__()
        self.clock = clock
        self.account = OWNER
        self.page_size = 3
        self.revoked = False
        self.grants = {REFRESH_TOKEN: {GMAIL_SCOPE, CALENDAR_SCOPE, DRIVE_SCOPE}}
        self.delegated_scopes = {GMAIL_SCOPE, CALENDAR_SCOPE, DRIVE_SCOPE}
        self.access_tokens = {}
        self.intercept = lambda request: None
        """May answer an API request in place of `serve`."""
        self.checked = True
        """Whether `serve` is held to the discovery document. Off only for a test of malformed data."""
        self._codes = {}
        self._serial = count(1)

    def authorized_user(self):
        token = {"refresh_token": REFRESH_TOKEN, "token_uri": f"{self.url}/token"}
        return {"type": "authorized_user", **CLIENT, **token}

    def service_account(self):
        key = {"client_email": "robot@project.example", "private_key": _key_pair()[0]}
        return {"type": "service_account", **key, "token_uri": f"{self.url}/token"}

    def desktop_client(self):
        return {"installed": {**CLIENT, "auth_uri": f"{self.url}/auth", "token_uri": f"{self.url}/token"}}

    def source_table(self, kind, folder):
        """Saves a sign-in in `folder`, and returns a source's table that uses it."""
        path = folder / f"google-{kind}-{urlsplit(self.url).port}.json"
        path.write_text(json.dumps(self.authorized_user()))
        return {"kind": kind, "credentials": str(path), "base_url": self.url}

    def consent(self, url, *, untick=(), refuse=None):
        """What the owner does in a browser. Returns the address that it ends on."""
        asked = dict(parse_qsl(urlsplit(url).query))
        assert url.startswith(f"{self.url}/auth?")
        assert (asked["client_id"], asked["response_type"]) == (CLIENT["client_id"], "code")
        assert asked["code_challenge_method"] == "S256"
        assert urlsplit(asked["redirect_uri"]).hostname == "127.0.0.1"
        code = f"4/code-{next(self._serial)}"
        self._codes[code] = asked, set(asked["scope"].split()) - set(untick)
        answer = {"error": refuse} if refuse else {"code": code, "scope": asked["scope"]}
        return f"{asked['redirect_uri']}?{urlencode({'state': asked['state'], **answer})}"

    def handle(self, request):
        if (request.method, request.path) == ("POST", "/token"):
            return self._token(dict(parse_qsl(request.body.decode())))
        scopes = self.access_tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if scopes is None or self.revoked:
            return error(401, "authError", "Invalid Credentials")
        if self.scope not in scopes:
            return error(403, "insufficientPermissions", "Insufficient Permission")
        if request.method != "GET":
            return error(403, "insufficientPermissions")
        if intercepted := self.intercept(request):
            return intercepted
        response = self.serve(request)
        if self.checked:
            breaches.extend(google_breaches(self.api, self.scope, request, response))
        return response

    def serve(self, request):
        raise NotImplementedError

    def calls(self, fragment):
        return [request for request in self.requests if fragment in request.path]

    def _token(self, form):
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            claims = google.auth.jwt.decode(form["assertion"], certs=_key_pair()[1])
            if self.revoked or claims.get("sub") != self.account:
                return oauth_error("invalid_grant")
            scopes = set(claims["scope"].split())
            allowed = scopes <= self.delegated_scopes
            return self._issue(scopes) if allowed else oauth_error("unauthorized_client", 401)
        if not CLIENT.items() <= form.items():
            return oauth_error("invalid_client", 401)
        if form["grant_type"] == "authorization_code":
            return self._redeem(form)
        if self.revoked or form["refresh_token"] not in self.grants:
            return oauth_error("invalid_grant")
        return self._issue(self.grants[form["refresh_token"]])

    def _redeem(self, form):
        asked, scopes = self._codes.pop(form["code"], ({}, None))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        proof = {"code_challenge": challenge.decode().rstrip("="), "redirect_uri": form["redirect_uri"]}
        if not proof.items() <= asked.items():
            return oauth_error("invalid_grant")
        if (asked.get("access_type"), asked.get("prompt")) != ("offline", "consent"):
            return self._issue(scopes)
        token = f"dummy-refresh-{next(self._serial)}"
        self.grants[token] = scopes
        return self._issue(scopes, refresh_token=token)

    def _issue(self, scopes, **more):
        token = f"dummy-access-{next(self._serial)}"
        self.access_tokens[token] = scopes
        grant = {"access_token": token, "expires_in": 3599, "scope": " ".join(scopes), "token_type": "Bearer"}
        return Response(grant | more)


class GoogleWorld:
    """What the worlds of Google sources share. Subclasses set `kind` and `fake`, and write `publish`."""

    def __init__(self, folder, clock):
        self.server = self.fake(clock)
        self.table = self.server.source_table(self.kind, folder)

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *_):
        self.server.__exit__()

    def revoke(self):
        self.server.revoked = True

    def restore(self):
        self.server.revoked = False
