"""`claude -p` on the owner's subscription: one turn, with no tools and none of the owner's customisations."""

import re
import shlex
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from heartbeatd.base.errors import NeedsOperator, RetryAt, Transient
from heartbeatd.base.programs import Finished, Program
from heartbeatd.llm.backend import Backend, MaybeBilled, Prompt, Reply
from heartbeatd.llm.backends.command import private_folder
from heartbeatd.llm.backends.outcomes import (
    REFUSED,
    TOO_LARGE,
    UNFINISHED,
    Dollars,
    ModelName,
    parsed,
    why_unusable,
)
from heartbeatd.llm.providers import message_usage

# Not --bare, which would ignore the subscription. Not --json-schema, which may take a second turn.
_FLAGS = (
    *("-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--disallowedTools", "mcp__*"),
    *("--disable-slash-commands", "--no-session-persistence", "--max-turns", "1", "--output-format", "json"),
)
# Even with no tools, "@path" in a prompt attaches that file. In JSON, an escape says the same and does not.
_MENTION = re.compile(r"(?<![A-Za-z0-9])@")
_SIGNED_OUT = re.compile(r"/login|not logged in|authenticat", re.IGNORECASE)
_USED_UP = re.compile(r"limit reached|(hit|reached) your [\w ]*limit", re.IGNORECASE)


class _ModelUsage(BaseModel):
    output: int = Field(0, validation_alias="outputTokens")


class _Result(BaseModel):
    type: Literal["result"]
    subtype: str = "success"
    is_error: bool = False
    result: str = ""
    stop_reason: str | None = None
    api_error_status: Any = None
    total_cost_usd: Dollars = None
    usage: object = None
    models: dict[ModelName, _ModelUsage] = Field(default_factory=dict, validation_alias="modelUsage")

    @model_validator(mode="before")
    @classmethod
    def _last_event(cls, output: object) -> object:
        """With its `verbose` setting on, Claude Code prints a list of every event."""
        return output[-1] if isinstance(output, list) and output else output


class ClaudeCode(Backend):
    async def ask(self, prompt: Prompt) -> Reply:
        env = {name: secret.reveal() for name, secret in self.config.env.items()}
        if prompt.quick:
            env.setdefault("MAX_THINKING_TOKENS", "0")
        with private_folder({"system.txt": prompt.system_text}) as folder, private_folder({}) as empty:
            argv = (*self._command(), *_FLAGS, "--system-prompt-file", str(folder / "system.txt"))
            program = Program((*argv, "--model", prompt.model), empty)
            finished = await program.run(_MENTION.sub(r"\\u0040", prompt.request), env)
        return self._reply(finished, prompt.model)

    def _command(self) -> tuple[str, ...]:
        """It runs in an empty folder, so its path is resolved against the config's folder first."""
        command = self.config.command
        if command is None:
            return (self.config.traits.program,)
        try:
            in_shell = command.argv[:2] == ("/bin/sh", "-c")
            first, *rest = shlex.split(command.argv[2]) if in_shell else command.argv
            return (str(command.folder / Path(first).expanduser()) if "/" in first else first, *rest)
        except (ValueError, RuntimeError):
            raise NeedsOperator('`command` must name Claude Code, such as ["~/.local/bin/claude"]') from None

    def _reply(self, finished: Finished, model: str) -> Reply:
        result = parsed(_Result, finished.stdout)
        if result is None:
            if "unknown option" in finished.stderr:
                raise NeedsOperator("this Claude Code is too old; run `claude update`")
            return self._error(finished.stdout + finished.stderr, None, model)
        out_of_turns = result.subtype == "error_max_turns"
        failed = finished.status or result.is_error or result.subtype != "success"
        if failed and not out_of_turns and result.stop_reason != "refusal":
            return self._error(result.result, result.api_error_status, model)
        return Reply(
            text=result.result,
            model=max(result.models, key=lambda name: result.models[name].output, default=None),
            usage=message_usage(result.usage),
            cost_usd=result.total_cost_usd,
            unusable=UNFINISHED if out_of_turns else why_unusable(result.stop_reason or "end_turn"),
        )

    def _error(self, said: str, status: object, model: str) -> Reply:
        if status in (401, 403) or _SIGNED_OUT.search(said):
            raise NeedsOperator("Claude Code is not signed in; sign in as the user that runs heartbeatd")
        if status == 429 or _USED_UP.search(said):
            raise RetryAt("Claude Code has reached its usage limit", self.now() + timedelta(minutes=15))
        if "prompt is too long" in said.lower():
            return TOO_LARGE
        if "usage policy" in said.lower():
            return Reply(unusable=REFUSED)
        if status in (400, 404):
            raise NeedsOperator(f'Claude Code rejected a request for "{model}"; check `model` and the plan')
        if status in (500, 503, 529):
            raise Transient(f"Claude Code's server is busy or down (HTTP {status})")
        raise MaybeBilled(
            "Claude Code failed; run `claude -p hello` as the user that runs heartbeatd to see why"
        )
