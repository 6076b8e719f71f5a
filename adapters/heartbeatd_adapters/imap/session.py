"""A blocking, read-only IMAP connection that turns every error into a `Failure`.

The server's own messages are never passed on, since they can quote the password or a mail.
"""

import re
import socket
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import CapabilityError, IMAPClientAbortError, IMAPClientError, LoginError

from heartbeatd.adapter import (
    Failure,
    Lasting,
    NeedsOperator,
    Retrier,
    Transient,
    certificate_problem,
    tls_context,
)
from heartbeatd_adapters.imap.settings import ImapSettings

T = TypeVar("T")

_BUSY = re.compile(r"\[(UNAVAILABLE|LIMIT|INUSE|SERVERBUG)\]|too many|try again|temporar", re.IGNORECASE)


class Refused(Transient):
    """The server refused one command, and the connection is still usable."""


@dataclass(frozen=True)
class Opened:
    validity: int
    count: int
    newest: int | None
    """The highest UID given out, if the server says."""


@dataclass(frozen=True)
class Message:
    raw: bytes
    received: datetime | None
    flags: frozenset[bytes]


class Session:
    def __init__(self, settings: ImapSettings, retrier: Retrier) -> None:
        self.retrier = retrier
        self._settings, self._host = settings, settings.host
        self._client: IMAPClient = None
        self._examined: tuple[str, int] | None = None
        """The open folder and its UIDVALIDITY, to restore after a reconnection."""

    @contextmanager
    def signed_in(self) -> Iterator[None]:
        """Sign in on a new connection, because a reused one has a stale view of its folder."""
        try:
            self.retrier.call_blocking(self._enter)
            yield
            if self._client:
                with suppress(OSError, IMAPClientError):
                    # The work is done, and must not wait for a slow logout.
                    self._client.socket().settimeout(min(self.retrier.timeout(), 1))
                    self._client.logout()
        finally:
            self._disconnect()

    def interrupt(self) -> None:
        """Shut the socket down, so that the thread that uses it fails at once."""
        if client := self._client:
            with suppress(OSError):
                # Not the TLS socket's own method, which would leave it speaking in the clear.
                socket.socket.shutdown(client.socket(), socket.SHUT_RDWR)

    def folders(self) -> dict[str, frozenset[bytes]]:
        listed = self._ask(
            lambda: [(name, _lowered(flags)) for flags, _, name in self._client.list_folders()]
        )
        return {name: flags for name, flags in listed if b"\\noselect" not in flags}

    def examine(self, folder: str, *, key: str = "folders") -> Opened:
        """Open a folder read-only. `key` is the config key to name in errors."""
        self._examined = None
        opened = self._ask(lambda: self._open_or_explain(folder, key))
        self._examined = folder, opened.validity
        return opened

    def search(self, *criteria: str, since: datetime | None = None) -> list[int]:
        """Return matching UIDs in order. `since` admits up to two extra days, as servers use local dates."""
        dated = ("SINCE", (since - timedelta(days=1)).date()) if since and since.year > 1970 else ()
        charset = None if all(map(str.isascii, criteria)) else "UTF-8"
        return self._ask(lambda: sorted(self._client.search([*criteria, *dated], charset)))

    def fetch(self, uids: Sequence[int], *, section: str = "", most: int) -> dict[int, Message]:
        """Fetch the first `most` bytes of each message that still exists."""
        parts = ["FLAGS", "INTERNALDATE", f"BODY.PEEK[{section}]<0.{most}>"]
        return self._ask(
            lambda: {uid: self._message(reply) for uid, reply in self._client.fetch(uids, parts).items()}
        )

    def _message(self, reply: dict[bytes, Any]) -> Message:
        raw = next((value for name, value in reply.items() if name.startswith(b"BODY[")), None)
        if raw is None:
            raise Refused(f"{self._host} left a message out of its answer; it will be retried")
        received = reply.get(b"INTERNALDATE")
        return Message(raw, received and received.astimezone(UTC), _lowered(reply[b"FLAGS"]))

    def _open(self, folder: str) -> Opened:
        reply = self._client.select_folder(folder, readonly=True)
        newest = reply[b"UIDNEXT"] - 1 if reply.get(b"UIDNEXT") else None
        return Opened(reply.get(b"UIDVALIDITY", 0), reply.get(b"EXISTS", 0), newest)

    def _open_or_explain(self, folder: str, key: str) -> Opened:
        with suppress(Refused), self._as_failure():
            return self._open(folder)
        if folder == "INBOX" or folder in (names := self.folders()):
            raise Refused(f'{self._host} cannot open "{folder}" now; it will be retried')
        known = ", ".join(sorted(names, key=lambda name: folder.lower() not in name.lower())[:10])
        raise NeedsOperator(
            f'the account has no folder "{folder}"; create it or correct `{key}` (it has {known})'
        )

    def _ask(self, command: Callable[[], T]) -> T:
        """Run a command with retries, reconnecting if the connection broke."""

        def attempt() -> T:
            if not self._client:
                self.retrier.call_blocking(self._enter)
            with self._as_failure():
                self._client.socket().settimeout(self.retrier.timeout())
                return command()

        return self.retrier.call_blocking(attempt)

    def _enter(self) -> None:
        password = self._settings.password.reveal()
        try:
            self.retrier.call_blocking(self._connect)
            with self._as_failure():
                self._sign_in(self._settings.user, password)
                self._client.capabilities()  # most servers have just named them, and later it costs a command
                if self._examined:
                    folder, validity = self._examined
                    if self._open(folder).validity != validity:  # its UIDs now name other messages
                        raise Lasting(f'"{folder}" was replaced while it was read; it will be retried')
        except Failure:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(OSError):
                client.shutdown()

    def _connect(self) -> None:
        self._disconnect()
        settings = self._settings
        context = tls_context(settings.ca_file, "imap") if settings.tls else None
        with self._as_failure():
            self._client = IMAPClient(
                settings.host,
                settings.server_port,
                ssl=bool(settings.tls) and not settings.starttls,
                ssl_context=context,
                timeout=self.retrier.timeout(),
            )
            self._client.normalise_times = False  # or they lose their zone
            # The library writes a command in pieces, and each would wait for the last to be acknowledged.
            self._client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if settings.starttls:
                self._client.starttls(context)

    def _sign_in(self, user: str, password: str) -> None:
        # LOGIN sends the user unquoted, and can carry neither a line break nor anything beyond ASCII.
        simple = re.fullmatch(r"[\w@.+/=-]+", user, re.ASCII) and re.fullmatch(r"[ -~]+", password)
        try:
            (self._client.login if simple else self._client.plain_login)(user, password)
        except LoginError as error:
            if isinstance(error.__context__, IMAPClientAbortError):  # the library hides a lost connection
                raise error.__context__ from None
            if _BUSY.search(str(error)):
                raise Transient(f"{self._host} is not accepting sign-ins now; it will be retried") from None
            advice = "most providers want an app password" if self._settings.tls else "it may want `tls`"
            raise NeedsOperator(
                f"{self._host} refused the sign-in; check `user` and `password` ({advice})"
            ) from None

    @contextmanager
    def _as_failure(self) -> Iterator[None]:
        try:
            yield
        except Failure:
            raise
        except Exception as error:  # the library has no list of what it raises on a strange reply
            failure = self._failure(error)
            if not isinstance(failure, Refused):
                self._disconnect()
            raise failure from None

    def _failure(self, error: Exception) -> Failure:
        host = self._host
        if problem := certificate_problem(error, host):
            return NeedsOperator(problem)
        if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
            return NeedsOperator(
                f'{host} does not use TLS on this port; set `tls = "starttls"` or fix `port`'
            )
        if isinstance(error, CapabilityError):
            return NeedsOperator(f"{host} does not offer STARTTLS; use its TLS port, usually 993")
        if not self._client:
            return Transient(f"cannot reach IMAP at {host}; check `host`, `port`, `tls` and the network")
        if isinstance(error, OSError | IMAPClientAbortError):
            return Transient(f"the connection to {host} broke off; it will be retried")
        return Refused(f"{host} refused a request or answered it wrongly; it will be retried")


def _lowered(flags: Sequence[bytes | int]) -> frozenset[bytes]:
    return frozenset(flag.lower() for flag in flags if isinstance(flag, bytes))
