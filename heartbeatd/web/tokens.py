"""The dashboard's token, and the passes made from it. The token itself never leaves the state directory."""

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
    """Every pass made from the old one ends. It is written in place, so it keeps its owner under sudo."""
    token = secrets.token_hex(_TOKEN_BYTES).encode()
    with open(state_dir / TOKEN_FILE, "wb", opener=_in_place) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(token)
        file.truncate()
    return token


def owner_pass(token: bytes, until: float) -> str:
    """Opens everything, for a time."""
    return f"{int(until)}.{_sign(token, str(int(until)))}"


def metrics_pass(token: bytes) -> str:
    """Opens `/metrics` alone, so that a scraper's config is no way into the mail."""
    return f"metrics.{_sign(token, 'metrics')}"


def is_owner_pass(token: bytes, offered: str, now: float) -> bool:
    until = offered.partition(".")[0][:12]
    return until.isdecimal() and int(until) > now and same(offered, owner_pass(token, int(until)))


def same(offered: str, secret: str) -> bool:
    """In constant time, whatever the lengths."""
    return hmac.compare_digest(
        *(hashlib.sha256(text.encode(errors="replace")).digest() for text in (offered, secret))
    )


def _sign(token: bytes, claim: str) -> str:
    return hmac.new(token, claim.encode(), "sha256").hexdigest()[:40]


def _in_place(path: str, flags: int) -> int:
    """The daemon must never find it empty."""
    return os.open(path, flags & ~os.O_TRUNC | os.O_NOFOLLOW, 0o600)
