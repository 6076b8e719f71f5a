"""The keys of an `ical` source."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError, field_validator, model_validator

from heartbeatd.adapter import NeedsOperator, NetworkSettings, Secret
from heartbeatd_adapters.addresses import Addresses
from heartbeatd_adapters.events.reminders import RemindBefore
from heartbeatd_adapters.http.settings import HttpSettings

_EXPECTED = 'an https, http or webcal URL, such as "https://example.org/calendar.ics"'


def _request(url: str, headers: dict[str, Secret], ca_file: Path | None = None) -> HttpSettings:
    return HttpSettings(url=re.sub(r"(?i)^webcals?://", "https://", url), headers=headers, ca_file=ca_file)


class IcalSettings(NetworkSettings):
    # No key is part of `identity`. A secret address can be reset, so the events tell calendars apart.

    url: Secret = Field(description="The calendar's ICS address: https, http or webcal.")
    user: str | None = Field(default=None, min_length=1, description="The name for basic authentication.")
    password: Secret | None = Field(default=None, description="With most providers, an app password.")
    addresses: Addresses = Field(default=(), description="Your addresses, if the calendar is your own.")
    remind_before: RemindBefore = None

    @field_validator("url")
    @classmethod
    def _is_url(cls, url: Secret) -> Secret:
        try:
            if url.origin == "literal":
                _request(url.name, {})
        except ValidationError:
            raise ValueError(f"expected {_EXPECTED}") from None
        return url

    @model_validator(mode="after")
    def _whole_login(self) -> Self:
        if bool(self.user) != bool(self.password):
            raise ValueError("`user` and `password` go together; give both or neither")
        return self

    def request(self) -> HttpSettings:
        """Read the secrets, and return the request that fetches the calendar."""
        headers = {}
        if self.password:
            login = b64encode(f"{self.user}:{self.password.reveal()}".encode()).decode()
            headers["Authorization"] = Secret("literal", f"Basic {login}")
        try:
            return _request(self.url.reveal(), headers, self.ca_file)
        except ValidationError:
            raise NeedsOperator(f"{self.url} does not hold {_EXPECTED}; correct it") from None
