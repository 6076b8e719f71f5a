"""Stores credentials that a service rotates, in the state folder, since the config's may be read-only."""

import os
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from heartbeatd.base.errors import NeedsOperator


@dataclass(frozen=True)
class Renewals:
    """Each renewal is filed under the credential in the config, so a new sign-in takes over at once."""

    state_dir: Path | None = None
    read_only: bool = False
    """True for a trial, which may run as root and would leave a file that the daemon cannot read."""

    def latest(self, original: str) -> str:
        """Return the last renewal of a credential, or the credential itself if there is none. It blocks."""
        with suppress(OSError, UnicodeDecodeError):
            if path := self._path(original):
                return path.read_text("utf-8")
        return original

    def save(self, original: str, renewed: str) -> None:
        """Store a renewal atomically, where only this user can read it. It blocks."""
        if self.read_only or not (path := self._path(original)):
            return
        try:
            path.parent.mkdir(0o700, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = Path(folder, "draft")
                draft.touch(0o600)
                with draft.open("w", encoding="utf-8") as file:
                    file.write(renewed)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
        except OSError as error:
            raise NeedsOperator(
                f"cannot save the renewed sign-in in {path.parent} ({error.strerror}); make it writable"
            ) from None

    def _path(self, original: str) -> Path | None:
        return self.state_dir and self.state_dir / "sign-ins" / sha256(original.encode()).hexdigest()[:32]
