"""The `command` source: what changed in a program's output."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from heartbeatd.adapter import (
    Adapter,
    Changes,
    MostlySettings,
    NeedsOperator,
    Program,
    Secret,
    Transient,
    in_thread,
)
from heartbeatd_adapters.fallback.content import Content
from heartbeatd_adapters.fallback.gate import Cursor, compare, compared_text, is_format_1
from heartbeatd_adapters.fallback.reading import parse_as, read_content
from heartbeatd_adapters.fallback.settings import FallbackSettings, JmesPath

_SHELL_STATUSES = {126: "is not executable; check its mode", 127: "was not found; give its full path"}


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("a variable's name has only letters, digits and underscores")
    return name


class CommandSettings(FallbackSettings):
    keeps_cursor = True

    command: Program = Field(description="A list of arguments, or one string for the shell.")
    format: Literal["text", "json", "jsonl", "csv"] | None = Field(
        default=None, description="What it prints: by default text, or JSON if `rows` or `id` is set."
    )
    rows: JmesPath | None = Field(default=None, description="The part of the JSON to watch.")
    env: Annotated[dict[Annotated[str, AfterValidator(_variable_name)], Secret], MostlySettings] = Field(
        default={}, description="Variables to set for it."
    )

    @property
    def output_format(self) -> str:
        return self.format or ("json" if self.rows or self.id else "text")

    def identity(self) -> str:
        return repr(self.command.argv)

    def view(self) -> str:
        return repr((self.output_format, self.rows))

    @model_validator(mode="after")
    def _rows_need_json(self) -> Self:
        if self.format == "text" and (self.rows or self.id):
            raise ValueError('`rows` and `id` need `format` to be "json", "jsonl" or "csv" instead')
        return self


class Command(Adapter[CommandSettings, Cursor]):
    settings_type = CommandSettings
    cursor_type = Cursor
    compared_text = staticmethod(compared_text)

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        output = await self._run()
        upgrading = is_format_1(cursor)
        content = await in_thread(lambda: read_content(output, None, self._read, upgrading=upgrading))
        return await in_thread(lambda: compare(content, cursor, self.settings, self.context))

    async def _run(self) -> bytes:
        """Run the program and return its stdout. Errors never quote the output, which may hold a secret."""
        program = self.settings.command
        finished = await program.run(
            env={name: secret.reveal() for name, secret in self.settings.env.items()}
        )
        status = finished.status
        if status in _SHELL_STATUSES:
            raise NeedsOperator(f"a program that {program.name} runs {_SHELL_STATUSES[status]}")
        if status < 0:
            raise Transient(f"{program.name} was ended by signal {-status}; run it by hand to see why")
        if status:
            raise Transient(
                f"{program.name} exited with status {status}; run it by hand to see why, "
                f"or end it with `|| [ $? = {status} ]` if that is normal"
            )
        # A pipeline whose first part fails exits 0 and prints nothing, which would pass for health.
        if self.settings.expect_empty and finished.stderr.strip() and not finished.stdout.strip():
            raise Transient(
                f"{program.name} printed only to stderr, which is not silence; run it by hand to see why, "
                "or redirect its stderr"
            )
        return finished.output

    def _read(self, output: str) -> Content:
        if self.settings.output_format == "text" or (self.settings.expect_empty and not output.strip()):
            return Content(output)
        return parse_as(self.settings.output_format, output, self.settings, self.settings.rows)
