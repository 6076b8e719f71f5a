"""Detects an unchanged resource by its validators (ETag, Last-Modified) or its hash."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Self

from heartbeatd_adapters.http.fetch import Reply

_TRUST_FOR = timedelta(days=1)  # some servers keep an ETag while the content changes
_CONDITIONS = {b"etag": "If-None-Match", b"last-modified": "If-Modified-Since"}


@dataclass(frozen=True)
class Version:
    """The hash and validators of a full reply whose content the cursor already covers."""

    body: str
    conditions: dict[str, str]
    at: datetime
    settings: str = ""
    """A hash of the settings that read the reply, since other settings may find more in it."""

    @classmethod
    def of(cls, reply: Reply, now: datetime, settings: str = "") -> Self:
        headers = {name.lower(): value.decode("latin-1") for name, value in reply.headers.raw}
        if headers.get(b"last-modified") == headers.get(b"date"):  # it could change again within that second
            headers.pop(b"last-modified", None)
        conditions = {
            condition: headers[name] for name, condition in _CONDITIONS.items() if headers.get(name)
        }
        # On a POST, conditions would mean something else.
        return cls(short_hash(reply.body), conditions if reply.request.method == "GET" else {}, now, settings)

    def is_trusted(self, now: datetime) -> bool:
        return abs(now - self.at) < _TRUST_FOR


def short_hash(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
