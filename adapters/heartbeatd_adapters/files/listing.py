"""Lists the watched files without opening them."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from heartbeatd.adapter import NeedsOperator

_TEMPORARY = re.compile(
    r"(~\$.*|#.*#|.*~|4913|.*___jb_\w+___|thumbs\.db|desktop\.ini|lost\+found"
    r"|heartbeatd\.(db(-wal|-shm)?|lock)|dashboard\.token"  # our own state is private, and never still
    r"|.*\.(sw[opx]|tmp|temp|part|partial|filepart|crdownload|crswap|kate-swp))",
    re.IGNORECASE,
)
_SENT = re.compile(r"(.*\.)?sent([ -](mail|items|messages))?", re.IGNORECASE)
_NOT_INCOMING = re.compile(
    r"(.*\.)?(drafts|outbox|trash|deleted( items| messages)?|junk|spam)", re.IGNORECASE
)
_FLAGS = re.compile("[:;!]2,([A-Z]*)")  # the end of a Maildir name; Windows cannot have the colon
_BOXES = ("new", "cur")  # in this order, so that a message on the move is found in one of them
_COARSEST_CLOCK_NS = 2 * 10**9  # FAT's


class File(NamedTuple):
    name: str
    stamp: str
    """A hash of the file's size and times, which changes whenever its content may have."""
    in_maildir: bool = False

    @property
    def key(self) -> str:
        """Return the file's key, which survives a Maildir message's move to cur/ and changes of its flags."""
        if not self.in_maildir:
            return short_hash(self.name)
        box, _, message = self.name.rpartition("/")
        return short_hash(box.rpartition("/")[0], _FLAGS.split(message)[0])

    @property
    def is_mail(self) -> bool:
        return self.in_maildir or self.name.lower().endswith(".eml")

    @property
    def is_flagged_seen(self) -> bool:
        return any("S" in flags for flags in _FLAGS.findall(self.name))

    def matches(self, globs: Sequence[str]) -> bool:
        """Return whether a glob matches. `*.eml` also matches Maildir messages, which have no suffix."""
        parts = self.name.lower().split("/")
        names = [parts, [*parts[:-1], parts[-1] + ".eml"]] if self.in_maildir else [parts]
        return "*" in globs or any(
            _fits(name if "/" in glob else name[-1:], glob.lower().removeprefix("./").split("/"))
            for glob in globs
            for name in names
        )


class Listing:
    """One scan of the watched path. A Maildir's messages are listed only when `files` is called."""

    def __init__(
        self, path: Path, globs: Sequence[str], *, sent: Path | None = None, key: str = "path"
    ) -> None:
        """Scan `path`, except the folder `sent`. `key` is the config key to name in errors."""
        self.folder = path
        self.sent_folders: list[Path] = []
        self.problem: NeedsOperator | None = None
        self.settled = True
        """Whether any later change is sure to alter the fingerprint."""
        self._globs, self._sent, self._key = globs, sent, key
        self._files: list[File] = []
        self._boxes: dict[str, str] = {}
        try:
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                self.folder = path.parent
                self._files.append(File(path.name, self._stamp(status)))
            elif path.name in _BOXES and _is_maildir(path.parent):
                self._boxes[""] = self._stamp(status)
            else:
                self._walk()
        except OSError as error:
            raise unreadable(path, error, key) from None

    def fingerprint(self) -> int:
        return hash((*self._files, *self._boxes.items()))

    def files(self) -> dict[str, File]:
        files = list(self._files)
        for box in self._boxes:
            with self._within(box), os.scandir(self.folder / box) as entries:
                # A delivered message never changes, so its name is stamp enough.
                messages = (
                    File(box + entry.name, "-", in_maildir=True)
                    for entry in entries
                    if not self._is_skipped(entry.name) and entry.is_file()
                )
                files += (message for message in messages if message.matches(self._globs))
        return {file.key: file for file in sorted(files)}

    def _walk(self) -> None:
        waiting = self._enter("")
        while waiting:
            prefix = waiting.pop()
            with self._within(prefix):
                waiting += self._enter(prefix)

    def _enter(self, prefix: str) -> list[str]:
        folder = self.folder / prefix
        if prefix and folder == self._sent:
            return []
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        maildir = all(box in entries and entries[box].is_dir() for box in _BOXES)
        if maildir:
            if _SENT.fullmatch(Path(prefix).name):
                self.sent_folders.append(folder)
                return []
            if _NOT_INCOMING.fullmatch(Path(prefix).name):
                return []
            self._boxes |= {f"{prefix}{box}/": self._stamp(entries.pop(box).stat()) for box in _BOXES}
            entries.pop("tmp", None)
        folders = []
        for name, entry in entries.items():
            if entry.is_dir(follow_symlinks=False):
                if not self._is_skipped(name) or (maildir and _is_maildir(Path(entry))):
                    folders.append(f"{prefix}{name}/")
            elif not self._is_skipped(name):
                file = File(prefix + name, "")
                # Beside a Maildir's boxes lie its server's index files.
                if (file.is_mail or not maildir) and file.matches(self._globs):
                    self._note(file.name, entry)
        return folders

    def _note(self, name: str, entry: os.DirEntry[str]) -> None:
        # Unlike the entry's own test, this one does not raise on a link that loops.
        follow = entry.is_symlink() and os.path.isfile(entry)  # noqa: PTH113
        try:
            status = entry.stat(follow_symlinks=follow)
        except FileNotFoundError:
            return
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            self._files.append(File(name, self._stamp(status)))

    def _is_skipped(self, name: str) -> bool:
        """Return whether a name is hidden or temporary, and no glob asks for it explicitly."""
        if not (name.startswith(".") or _TEMPORARY.fullmatch(name)):
            return False
        asked_for = (part for glob in self._globs for part in glob.split("/") if part.strip("*"))
        return not any(
            fnmatchcase(name, part) and (part.startswith(".") or _TEMPORARY.fullmatch(part))
            for part in asked_for
        )

    def _stamp(self, status: os.stat_result) -> str:
        self.settled &= not is_fresh(status)
        return short_hash(status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    @contextmanager
    def _within(self, prefix: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            self.settled = False
        except OSError as error:
            self.problem = unreadable(self.folder / prefix, error, self._key)


def sent_folders(path: Path) -> list[Path]:
    """Find the Maildirs of sent mail inside `path` or, if `path` is a Maildir, beside it."""
    maildir = path.parent if path.name in _BOXES and _is_maildir(path.parent) else path
    found = Listing(maildir, ("*",)).sent_folders
    if found or not _is_maildir(maildir):
        return found
    return [other for other in maildir.parent.glob("*") if _SENT.fullmatch(other.name) and _is_maildir(other)]


def is_fresh(status: os.stat_result) -> bool:
    """Return whether a file changed so recently that another write might not change its timestamp."""
    return abs(time.time_ns() - status.st_ctime_ns) < _COARSEST_CLOCK_NS


def short_hash(*values: object) -> str:
    return hashlib.blake2b(ascii(values).encode(), digest_size=8).hexdigest()


def printable(name: str | Path) -> str:
    """Return a file name, which may hold any bytes, as one line of text."""
    return " ".join(os.fsencode(name).decode(errors="replace").split())


def _is_maildir(folder: Path) -> bool:
    return all(os.path.isdir(folder / box) for box in _BOXES)  # noqa: PTH112 (never raises)


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_fits(parts[skip:], pattern[1:]) for skip in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:])


def unreadable(path: Path, error: OSError, key: str) -> NeedsOperator:
    if not isinstance(error, FileNotFoundError):
        advice = f"let the user that runs heartbeatd read it, or correct `{key}`"
    elif "*" in str(path) and key == "path":
        advice = "put the folder in `path` and the pattern in `glob`"
    else:
        advice = f"create or mount it, or correct `{key}`"
    return NeedsOperator(f"cannot read {printable(path)} ({error.strerror}); {advice}")
