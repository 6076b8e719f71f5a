"""The keys of an `sql` source, and its poll."""

import re
from importlib import import_module
from pathlib import Path
from typing import Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from heartbeatd.adapter import (
    Adapter,
    Changes,
    NeedsOperator,
    NetworkSettings,
    Secret,
    in_thread,
    resolve_path,
)
from heartbeatd_adapters.fallback.content import Content
from heartbeatd_adapters.fallback.gate import Cursor, compare, compared_text
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.sql import sqlite
from heartbeatd_adapters.sql.result import only_reading

_SQLITE = "sqlite:///"
_SCHEMES = (_SQLITE, "postgresql://", "postgres://")
_URL_FORMS = "sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE"
_READING = re.compile(r"(?:[\s(]|--[^\n]*|/\*.*?\*/)*+(?:select|with|values)\b", re.IGNORECASE | re.DOTALL)


class SqlSettings(NetworkSettings, FallbackSettings):
    keeps_cursor = True

    url: Secret = Field(description=f"The database, as {_URL_FORMS}.")
    query: str = Field(min_length=1, description="One SELECT statement.")
    _folder: Path = PrivateAttr()

    def identity(self) -> str:
        """Return the query. The URL is a secret, so `Content.origin` identifies the database."""
        return " ".join(self.query.split())

    def file(self, url: str) -> Path:
        return self._folder / Path(url.removeprefix(_SQLITE)).expanduser()

    @field_validator("url")
    @classmethod
    def _known_scheme(cls, url: Secret) -> Secret:
        if url.origin == "literal" and not url.name.startswith(_SCHEMES):
            raise ValueError(f"expected {_URL_FORMS}")
        return url

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> Self:
        self._folder = resolve_path(".", info)
        return self


class Sql(Adapter[SqlSettings, Cursor]):
    settings_type = SqlSettings
    cursor_type = Cursor
    compared_text = staticmethod(compared_text)

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        content = await self._ask(self.settings.url.reveal(), self.settings.query)
        return await in_thread(lambda: compare(content, cursor, self.settings, self.context))

    async def _ask(self, url: str, query: str) -> Content:
        # A read-only connection alone would allow ATTACH, PRAGMA, VACUUM INTO and COPY TO.
        if not _READING.match(query):
            raise only_reading()
        if not url.startswith(_SCHEMES):
            raise NeedsOperator(f"{self.settings.url} does not hold {_URL_FORMS}; correct it")
        if url.startswith(_SQLITE):
            return await sqlite.ask(self.settings.file(url), query)
        try:
            await in_thread(lambda: import_module("psycopg"))
        except ImportError:
            raise NeedsOperator(
                "PostgreSQL needs the psycopg package; install heartbeatd again as heartbeatd[postgres]"
            ) from None
        from heartbeatd_adapters.sql import postgres

        return await postgres.ask(url, query, self.settings.ca_file)
