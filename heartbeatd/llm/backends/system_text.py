"""The system prompt as one text, for backends that have no blocks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from heartbeatd.base.errors import Transient
from heartbeatd.llm.backend import Block


def joined(blocks: Sequence[Block]) -> str:
    return "\n\n".join(block.text for block in blocks)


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
