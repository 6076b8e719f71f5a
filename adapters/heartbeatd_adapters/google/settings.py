"""The Google APIs that are read, and the keys that every Google source has."""

import re
from typing import NamedTuple

from pydantic import Field, field_validator

from heartbeatd.adapter import NetworkSettings, Secret, WebUrl
from heartbeatd_adapters.oauth import path_unless_json


class Service(NamedTuple):
    """An API, with the narrowest scope that its source can work with."""

    title: str
    name: str
    version: str
    scope: str
    sign_in: str = "run `heartbeatd auth google CLIENT_JSON`"
    """How to get a credential with that scope."""


GMAIL = Service("Gmail", "gmail", "v1", "https://www.googleapis.com/auth/gmail.readonly")
CALENDAR = Service(
    "Google Calendar", "calendar", "v3", "https://www.googleapis.com/auth/calendar.events.readonly"
)
DRIVE = Service(
    "Google Drive",
    "drive",
    "v3",
    "https://www.googleapis.com/auth/drive.metadata.readonly",
    "run `heartbeatd auth google CLIENT_JSON --drive`",
)


class GoogleSettings(NetworkSettings):
    # No key is part of `identity`. Cursors hold the account that Google names, so another way of
    # signing in to the same account keeps its place.

    credentials: Secret = Field(
        description="What `heartbeatd auth google` saved, or a service-account key: a path or a secret."
    )
    user: str | None = Field(None, description="The address that a service account acts as.")
    base_url: WebUrl | None = Field(None, description="The server's root, in place of Google's.")

    @field_validator("credentials", mode="before")
    @classmethod
    def _path_unless_json(cls, value: object) -> object:
        return path_unless_json(value)

    @field_validator("user")
    @classmethod
    def _address(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"[^@\s<>]+@[^@\s<>]+", value):
            raise ValueError('expected an address, such as "owner@acme.example"')
        return value and value.lower()
