"""Signs access tokens with the dashboard's secret token, which never leaves the state directory."""

import hashlib
import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path

TOKEN_FILE = "dashboard.token"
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


def owner_token(token: bytes, until: float) -> str:
    """Create an access token that opens everything until it expires."""
    return f"{int(until)}.{_sign(token, str(int(until)))}"


def metrics_token(token: bytes) -> str:
    """Create an access token for `/metrics` only, so that a scraper's config gives no access to mail."""
    return f"metrics.{_sign(token, 'metrics')}"


def is_owner_token(token: bytes, offered: str, now: float) -> bool:
    until = offered.partition(".")[0][:12]
    return until.isdecimal() and int(until) > now and same(offered, owner_token(token, int(until)))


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
