"""Runs the owner's programs with bounded output, without the daemon's secrets, and leaves no orphans."""

import errno
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from pydantic import GetCoreSchemaHandler, ValidationInfo
from pydantic_core import CoreSchema, core_schema

from heartbeatd.base.decoding import decode_text
from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.base.fields import config_folder
from heartbeatd.base.secrets import secret_variables
from heartbeatd.base.text import SECRET_WORD
from heartbeatd.base.units import MIB

MAX_OUTPUT = 32 * MIB
_DRAIN_SECONDS = 0.5
_PRIVATE_VARIABLE = re.compile(rf"(?i){SECRET_WORD}|credential|webhook|^NOTIFY_SOCKET$|^WATCHDOG_")
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:]*:\S+@")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "ftp_proxy")
_GUARD = 'read -r group || exit; read -r never; kill -s KILL -- "-$group"'
_ADVICE: dict[int | None, str] = {
    errno.ENOENT: "check `command`, which needs a list of separate arguments; a script needs Unix line ends",
    errno.EACCES: "make it executable with chmod +x",
    errno.ENOEXEC: "begin the script with a line such as #!/bin/sh, with no byte order mark",
}


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    output: bytes = b""
    """The bytes of stdout, for a program that may not print UTF-8."""


@dataclass(frozen=True)
class Program:
    """A config field: a list of arguments, or a string for the shell. It runs in the config's folder."""

    argv: tuple[str, ...]
    folder: Path

    @property
    def name(self) -> str:
        """Return a name for messages. It omits the arguments, which may hold a secret."""
        if self.argv[:2] == ("/bin/sh", "-c") or re.search(r"[\s=]", self.argv[0]):
            return "the command"
        return shlex.quote(self.argv[0])

    async def run(self, stdin: str = "", env: Mapping[str, str] | None = None) -> Finished:
        """Run the program to completion. The caller sets the timeout; cancelling kills the process group."""
        with self._guard() as guard:
            process = await self._start(env or {})
            guard(process.pid)
            return await self._finish(process, stdin)

    @contextmanager
    def _guard(self) -> Iterator[Callable[[int], None]]:
        """Start a shell that kills a process group when its stdin closes, as it does if we get SIGKILL."""
        try:
            shell = subprocess.Popen(
                ("/bin/sh", "-c", _GUARD),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,
            )
        except OSError as error:
            raise Transient(f"cannot run {self.name} just now ({error.strerror})") from None

        def guard(group: int) -> None:
            assert shell.stdin
            with suppress(BrokenPipeError):
                shell.stdin.write(b"%d\n" % group)

        with shell:
            try:
                yield guard
            finally:
                shell.kill()

    async def _finish(self, process: Process, stdin: str) -> Finished:
        stdout, stderr = bytearray(), bytearray()

        def kill_group() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

        async def collect(stream: ByteReceiveStream, into: bytearray) -> None:
            async for chunk in stream:
                into += chunk
                if len(into) > MAX_OUTPUT:
                    kill_group()
                    return

        async def supervise(pipes: anyio.CancelScope) -> None:
            await process.wait()
            kill_group()
            # A daemon that it started, such as an ssh control master, may hold the pipes open for ever.
            read = -1
            while read < len(stdout) + len(stderr):
                read = len(stdout) + len(stderr)
                await anyio.sleep(_DRAIN_SECONDS)
            pipes.cancel()

        assert process.stdin and process.stdout and process.stderr
        async with process:
            try:
                async with anyio.create_task_group() as helpers:
                    async with anyio.create_task_group() as pipes:
                        pipes.start_soon(collect, process.stdout, stdout)
                        pipes.start_soon(collect, process.stderr, stderr)
                        helpers.start_soon(_feed, process.stdin, stdin.encode(errors="replace"))
                        helpers.start_soon(supervise, pipes.cancel_scope)
                    status = await process.wait()
                    helpers.cancel_scope.cancel()
            finally:
                kill_group()
        if max(len(stdout), len(stderr)) > MAX_OUTPUT:
            raise NeedsOperator(f"{self.name} printed more than {MAX_OUTPUT // MIB} MiB; make it print less")
        output, errors = bytes(stdout), bytes(stderr)
        return Finished(status, decode_text(output, "utf-8").text, decode_text(errors, "utf-8").text, output)

    async def _start(self, env: Mapping[str, str]) -> Process:
        inherited = {name: value for name, value in os.environ.items() if not _is_private(name, value)}
        try:
            # Cancelled halfway, it would leave a group that nobody kills.
            with anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    list(map(_for_system, self.argv)),
                    cwd=self.folder,
                    env=inherited | {name: _for_system(value) for name, value in env.items()},
                    start_new_session=True,
                )
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise Transient(f"cannot run {self.name} just now ({error.strerror})") from None
            advice = _ADVICE.get(error.errno, "check `command`")
            raise NeedsOperator(f"cannot run {self.name} ({error.strerror}); {advice}") from None
        except ValueError:
            raise NeedsOperator(
                f"cannot run {self.name}: an argument or variable holds a NUL character; remove it"
            ) from None
        return process

    @classmethod
    def parse(cls, value: object, info: ValidationInfo) -> Self:
        folder = config_folder(info).absolute()
        match value:
            case cls():
                return value
            case str() if value.strip():
                return cls(("/bin/sh", "-c", value), folder)
            case [str(first), *rest] if first and all(isinstance(part, str) for part in rest):
                program = os.path.expanduser(first)  # noqa: PTH111 (Path would drop "./")
                return cls((program, *map(str, rest)), folder)
        raise ValueError('expected a list of strings, such as ["df", "-h"], or one string for the shell')

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: type, _handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(cls.parse)


def _for_system(text: str) -> str:
    """Return an argument or variable that reaches a program as UTF-8 if the locale cannot encode it."""
    try:
        return os.fsdecode(os.fsencode(text))
    except UnicodeEncodeError:
        return os.fsdecode(text.encode(errors="replace"))


def _is_private(name: str, value: str) -> bool:
    """Return whether to withhold a variable. A proxy URL is kept even with a password, as it is needed."""
    if name in secret_variables or _PRIVATE_VARIABLE.search(name):
        return True
    return name.lower() not in _PROXY_VARIABLES and bool(_URL_WITH_PASSWORD.search(value))


async def _feed(stream: ByteSendStream, data: bytes) -> None:
    with suppress(anyio.BrokenResourceError, ConnectionError):  # a program need not read its input
        async with stream:
            await stream.send(data)
