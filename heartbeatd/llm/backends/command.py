"""The owner's own program: the request on stdin, the answer on stdout."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.llm.backend import Backend, MaybeBilled, Prompt, Reply
from heartbeatd.llm.backends.outcomes import outside_reply

_MAX_IN_VARIABLE = 120_000  # Linux starts no program that has a variable of 128 KiB
_SEE_FILE = "\n\n[Cut short. The whole text is in the file that HEARTBEATD_INSTRUCTIONS_FILE names.]"
_SHELL_CANNOT_RUN = (126, 127)


class Command(Backend):
    async def ask(self, prompt: Prompt) -> Reply:
        program = self.config.command
        assert program
        env = {name: secret.reveal() for name, secret in self.config.env.items()}
        instructions = prompt.system_text
        with private_folder({"instructions.txt": instructions}) as folder:
            env["HEARTBEATD_INSTRUCTIONS"] = _fitted(instructions)
            env["HEARTBEATD_INSTRUCTIONS_FILE"] = str(folder / "instructions.txt")
            env["HEARTBEATD_MODEL"] = prompt.model
            finished = await program.run(prompt.request, env)
        if finished.status in _SHELL_CANNOT_RUN:
            raise NeedsOperator(f"{program.name} names a program that cannot be run; check it and PATH")
        if finished.status:  # its stderr may quote an item
            raise MaybeBilled(
                f"{program.name} ended with status {finished.status}; run it by hand to see why"
            )
        return outside_reply(finished.stdout, name=program.name, delivers=self.config.delivers)


def _fitted(text: str) -> str:
    data = text.replace("\0", "").encode(errors="replace")
    start = data[:_MAX_IN_VARIABLE].decode(errors="ignore")
    return start + _SEE_FILE if len(data) > _MAX_IN_VARIABLE else start


@contextmanager
def private_folder(files: Mapping[str, str]) -> Iterator[Path]:
    """A short-lived folder that no other user can read. Unlike an argument, a file can be any size."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(TemporaryDirectory(prefix="heartbeatd-", ignore_cleanup_errors=True))
            for name, text in files.items():
                Path(folder, name).write_text(text, "utf-8", "replace")
        except OSError as error:
            raise Transient(f"cannot write a temporary file ({error.strerror}); check TMPDIR") from None
        yield Path(folder)
