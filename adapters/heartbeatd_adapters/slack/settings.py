"""The keys of a `slack` source."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from heartbeatd.adapter import NetworkSettings, OneOrMany, Secret, WebUrl


def is_channel_id(entry: str) -> bool:
    return re.fullmatch(r"[CDG](?=.*\d)[A-Z\d]+", entry) is not None


def _channel(entry: str) -> str:
    """Normalise a name to `#name`, and leave an id as it is. Slack's names are lower case, its ids upper."""
    if is_channel_id(entry):
        return entry
    if not re.fullmatch(r"#?[^\s#@,/]+", entry):
        raise ValueError('expected one channel name or id in each string, such as ["#ops", "C0123ABCD"]')
    return "#" + entry.removeprefix("#").lower()


class SlackSettings(NetworkSettings):
    token: Secret = Field(description="The Slack app's User OAuth Token.")
    channels: Annotated[tuple[Annotated[str, AfterValidator(_channel)], ...], OneOrMany] = Field(
        default=(), description="Names or ids of the channels to watch whole."
    )
    app: str = Field(default="", description="Any label, the same for all tokens of one Slack app.")
    base_url: WebUrl = Field(default="https://slack.com/api/", description="The Web API's root.")

    def identity(self) -> str:
        return self.base_url.rstrip("/")  # only Slack knows the account, so that is in the cursor
