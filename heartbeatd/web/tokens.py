"""Signs access tokens with the dashboard's secret token, which never leaves the state directory."""

import hashlib
import hmac
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

TOKEN_FILE = "dashboard.token"
EVERYTHING = "all"
_SEAT = "seat-"
SIGNED_OUT = "signed_out"
"""The key under which the ids of ended grants are stored."""
_TOKEN_BYTES = 32


def read_token(state_dir: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        if len(token := (state_dir / TOKEN_FILE).read_bytes().strip()) >= _TOKEN_BYTES:
            return token
    return None


def new_token(state_dir: Path) -> bytes:
    """Replace the secret, revoking all access tokens. The file is rewritten in place to keep its owner."""
    token = secrets.token_hex(_TOKEN_BYTES).encode()
    with open(state_dir / TOKEN_FILE, "wb", opener=_in_place) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(token)
        file.truncate()
    return token


class Grant(NamedTuple):
    """What a valid access token says."""

    until: int
    id: str
    """Shared by a sign-in link and the sessions made from it, so that they end together."""
    scope: str = EVERYTHING

    @property
    def seat(self) -> str | None:
        """Return the one seat that it opens, if it is a seat's."""
        return (
            bytes.fromhex(self.scope.removeprefix(_SEAT)).decode() if self.scope.startswith(_SEAT) else None
        )


def signed(token: bytes, grant: Grant) -> str:
    claim = f"{grant.until}.{grant.id}.{grant.scope}"
    return f"{claim}.{_sign(token, claim)}"


def owner_token(token: bytes, until: float, seat: str | None = None) -> str:
    """Create an access token that opens one seat, or with None everything, until it expires."""
    scope = EVERYTHING if seat is None else _SEAT + seat.encode().hex()  # safe in a link and in a cookie
    return signed(token, Grant(int(until), secrets.token_hex(8), scope))


def token_in(text: str) -> str:
    """Pick the access token out of a pasted link, whatever was copied along with it."""
    found = re.search(r"\d{1,12}\.[0-9a-f]+\.[\w-]+\.[0-9a-f]{40}", text, re.ASCII)
    return found[0] if found else text.strip()


def metrics_token(token: bytes) -> str:
    """Create an access token for `/metrics` only, so that a scraper's config gives no access to mail."""
    return f"metrics.{_sign(token, 'metrics')}"


def verified(token: bytes, offered: str, now: float) -> Grant | None:
    """Return an access token's grant, unless it is forged or has expired."""
    if not (parts := re.fullmatch(r"(\d{1,12})\.(\w+)\.([!-~]+)\.\w+", offered, re.ASCII)):
        return None
    grant = Grant(int(parts[1]), parts[2], parts[3])
    return grant if grant.until > now and same(offered, signed(token, grant)) else None


def same(offered: str, secret: str) -> bool:
    """Compare two strings in constant time, whatever their lengths."""
    return hmac.compare_digest(
        *(hashlib.sha256(text.encode(errors="replace")).digest() for text in (offered, secret))
    )


def _sign(token: bytes, claim: str) -> str:
    return hmac.new(token, claim.encode(), "sha256").hexdigest()[:40]


def _in_place(path: str, flags: int) -> int:
    """Open a file without truncating it, so that the daemon never finds it empty."""
    return os.open(path, flags & ~os.O_TRUNC | os.O_NOFOLLOW, 0o600)
