"""The keys of an `imap` source."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, PlainValidator

from heartbeatd.adapter import NetworkSettings, OneOrMany, Secret
from heartbeatd_adapters.addresses import Addresses

_TLS_PORT, _PLAIN_PORT = 993, 143


def _host(host: str) -> str:
    if not re.fullmatch(r"([\w-]{1,63}\.?)++|[\da-f]*:[\da-f]*:[\da-f:.]*", host, re.IGNORECASE):
        raise ValueError('expected a name alone, such as "imap.example.org"; a port goes in `port`')
    return host.lower()


def _tls(value: object) -> object:
    if str(value).strip().lower() == "starttls":
        return "starttls"
    if not isinstance(value, bool):
        raise ValueError('expected true, "starttls" or false')
    return value


Folder = Annotated[
    str, Field(min_length=1), AfterValidator(lambda name: "INBOX" if name.upper() == "INBOX" else name)
]


class ImapSettings(NetworkSettings):
    host: Annotated[str, AfterValidator(_host)] = Field(description="The server's name.")
    port: int | None = Field(default=None, ge=1, le=65535, description="993, or 143 if `tls` is not true.")
    tls: Annotated[bool | Literal["starttls"], PlainValidator(_tls)] = Field(
        default=True, description='true, "starttls", or false to send the password in the clear.'
    )
    user: str = Field(min_length=1, description="The name to sign in with.")
    password: Secret = Field(description="With most providers, an app password.")
    folders: Annotated[tuple[Folder, ...], OneOrMany] = Field(
        default=("INBOX",), min_length=1, description="The folders to watch."
    )
    addresses: Addresses = Field(default=(), description="All your addresses, aliases included.")
    sent: Folder | None = Field(default=None, description="The folder of sent mail, if it is not found.")

    @property
    def server_port(self) -> int:
        return self.port or (_TLS_PORT if self.tls is True else _PLAIN_PORT)

    @property
    def starttls(self) -> bool:
        return self.tls == "starttls" or (self.tls is True and self.port == _PLAIN_PORT)

    @property
    def me(self) -> tuple[str, ...]:
        user = (self.user,) if "@" in self.user and self.user.isprintable() else ()
        return tuple(dict.fromkeys(address.lower() for address in (*user, *self.addresses)))

    def identity(self) -> str:
        return repr((self.host, self.user.casefold()))
