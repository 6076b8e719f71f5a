"""The keys of an `outlook` source."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from heartbeatd.adapter import NetworkSettings, OneOrMany, Secret, WebUrl
from heartbeatd_adapters.addresses import Address, Addresses
from heartbeatd_adapters.events.reminders import RemindBefore
from heartbeatd_adapters.oauth import path_unless_json

PERSONAL = "consumers"


def checked_tenant(tenant: str) -> str:
    if tenant.lower() == "common":
        raise ValueError(
            f'a personal sign-in through "common" ends after an hour; use "{PERSONAL}" or your tenant'
        )
    if not re.fullmatch(r"[\w-][\w.-]*", tenant, re.ASCII):
        raise ValueError('expected a tenant\'s id or domain, such as "acme.example"')
    return tenant.lower()


Folder = Annotated[str, Field(min_length=1), AfterValidator(str.casefold)]


class OutlookSettings(NetworkSettings):
    credentials: Secret | None = Field(
        default=None, description="What `heartbeatd auth microsoft` saved: a path or a secret."
    )
    tenant: Annotated[str, AfterValidator(checked_tenant)] | None = Field(
        default=None, description="App-only, in place of `credentials`: the tenant's id or domain."
    )
    client_id: str | None = Field(default=None, min_length=1, description="App-only: the application's id.")
    client_secret: Secret | None = Field(default=None, description="App-only: the application's secret.")
    user: Address | None = Field(default=None, description="App-only: the mailbox to read.")
    watch: Literal["mail", "calendar"] = Field(default="mail", description="What this source reads.")
    folders: Annotated[tuple[Folder, ...], OneOrMany] = Field(
        default=("inbox",), min_length=1, description='Mail folders, such as "Inbox/Clients".'
    )
    addresses: Addresses = Field(default=(), description="All your addresses, aliases included.")
    remind_before: RemindBefore = None
    base_url: WebUrl | None = Field(default=None, description="The server's root, in place of Microsoft's.")

    @field_validator("credentials", mode="before")
    @classmethod
    def _path_unless_json(cls, value: object) -> object:
        return path_unless_json(value)

    @model_validator(mode="after")
    def _one_way_to_sign_in(self) -> Self:
        app_only = (self.tenant, self.client_id, self.client_secret, self.user)
        if any(app_only) if self.credentials else not all(app_only):
            raise ValueError(
                "give either `credentials`, from `heartbeatd auth microsoft`, "
                "or all of `tenant`, `client_id`, `client_secret` and `user`"
            )
        return self

    @model_validator(mode="after")
    def _keys_fit_what_is_watched(self) -> Self:
        key, needs = ("remind_before", "calendar") if self.watch == "mail" else ("folders", "mail")
        if key in self.model_fields_set:
            raise ValueError(f'`{key}` needs watch = "{needs}"; mail and calendar are a source each')
        return self

    def identity(self) -> str:
        # The cursor holds the mailbox's address, so another way of signing in to it keeps its place.
        return self.watch
