"""Keeps files readable by the daemon, even when root writes them."""

import os
import pwd
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.config.files import SYSTEM_CONFIG

SERVICE_USER = "heartbeatd"
_EACH_UNREADABLE = r'for path; do [ -r "$path" ] || printf "%s\0" "$path"; done'


class Account(NamedTuple):
    name: str
    uid: int
    gid: int


def service_account() -> Account | None:
    with suppress(KeyError):
        entry = pwd.getpwnam(SERVICE_USER)
        return Account(SERVICE_USER, entry.pw_uid, entry.pw_gid)
    return None


def acting_for(config: Path) -> Account | None:
    """Return the user that this config's daemon runs as, if we are root and it is another user."""
    if os.geteuid():
        return None
    service = service_account()
    if service and config.parent == SYSTEM_CONFIG.parent:
        return service
    for path in filter(os.path.exists, (nearest_existing(config.parent), config)):
        status = path.stat()
        if status.st_uid:
            with suppress(KeyError):
                return Account(pwd.getpwuid(status.st_uid).pw_name, status.st_uid, status.st_gid)
            return Account(f"#{status.st_uid}", status.st_uid, status.st_gid)
        if service and status.st_gid == service.gid:
            return service
    return None


def nearest_existing(path: Path) -> Path:
    return next(filter(os.path.exists, (path, *path.parents)))


def unreadable_to(account: Account, paths: Iterable[Path]) -> list[Path]:
    """List the existing paths that a user cannot read. It asks the kernel as root, so ACLs count too."""
    answer = subprocess.run(
        ["/bin/sh", "-c", _EACH_UNREADABLE, "sh", *filter(os.path.exists, dict.fromkeys(paths))],
        user=account.uid,
        group=account.gid,
        extra_groups=os.getgrouplist(account.name, account.gid),
        env={},
        capture_output=True,
        check=True,
    )
    return [Path(os.fsdecode(name)) for name in answer.stdout.split(b"\0") if name]


def make_folder(folder: Path, owner: Account | None, mode: int = 0o700) -> None:
    with _explained(folder):
        for missing in reversed([path for path in (folder, *folder.parents) if not path.is_dir()]):
            missing.mkdir(mode)
            if owner:
                os.chown(missing, owner.uid, owner.gid, follow_symlinks=False)


def require_writable(path: Path) -> None:
    """Fail early if the path is not writable, before the owner has done any work."""
    folder = nearest_existing(path.parent)
    with _explained(path):
        if path.exists() and not path.is_file():
            raise NeedsOperator(f"cannot write {path}: it is there, and is not a plain file")
        tempfile.TemporaryFile(dir=folder).close()


def save(path: Path, text: str, owner: Account | None = None, *, public: bool = False) -> None:
    """Write a file atomically, so that a running daemon never reads half of it."""
    require_writable(path)
    make_folder(path.parent, owner, 0o755 if public else 0o700)
    with replacing(path) as draft:
        os.fchmod(draft.fileno(), 0o644 if public else 0o600)
        if owner:
            os.fchown(draft.fileno(), owner.uid, owner.gid)
        draft.write(text.encode())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a private temporary file, which is synced and renamed to `path` if the block succeeds."""
    with (
        _explained(path),
        tempfile.NamedTemporaryFile(dir=path.parent, prefix=".heartbeatd-", delete=False) as draft,
    ):
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "; run this as its owner, or with sudo" if isinstance(error, PermissionError) else ""
        raise NeedsOperator(f"cannot write {path} ({error.strerror}){advice}") from None
