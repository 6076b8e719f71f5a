"""The keys of a `github` source."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from heartbeatd.adapter import NetworkSettings, OneOrMany, Secret, WebUrl

Watch = Literal["issues", "comments", "releases", "runs"]


def _repo_name(value: str) -> str:
    if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", value, re.ASCII):
        raise ValueError('write a repository as OWNER/NAME, such as "acme/api"')
    return value.lower()


class GitHubSettings(NetworkSettings):
    token: Secret = Field(description="A classic personal access token.")
    notifications: bool = Field(default=True, description="Watch the notifications of the token's user.")
    repos: Annotated[tuple[Annotated[str, AfterValidator(_repo_name)], ...], OneOrMany] = Field(
        default=(), description="Repositories to watch, as OWNER/NAME."
    )
    watch: Annotated[tuple[Watch, ...], OneOrMany] = Field(
        default=("issues", "comments", "releases", "runs"), description="What to watch in `repos`."
    )
    base_url: WebUrl = Field(default="https://api.github.com", description="The API's root.")

    @model_validator(mode="after")
    def _watches_something(self) -> Self:
        if not self.notifications and not (self.repos and self.watch):
            raise ValueError("nothing is watched; set `notifications = true`, or fill `repos` and `watch`")
        return self

    def identity(self) -> str:
        return self.base_url.rstrip("/").lower()
