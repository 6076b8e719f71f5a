"""Compares a listing with the cursor to find new and changed files."""

import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from heartbeatd.adapter import DAY, MIB, Item
from heartbeatd_adapters.files.content import Content, open_file, unreadable_item
from heartbeatd_adapters.files.listing import File, is_fresh, short_hash

_PAGE_ITEMS = 500
_PAGE_SECONDS = 10
_PAGE_BYTES = 128 * MIB
_PAGE_CHARACTERS = 32_000_000
_GONE_SECONDS = 7 * DAY  # so that a disk that was unmounted for a while does not come back as news
_UNREADABLE = "?"


class Known(NamedTuple):
    stamp: str
    """The file's `File.stamp` when it was read, or empty if it must be read again."""
    digest: str = ""
    """A hash of the content: empty until the baseline reads the file, and "?" if it is unreadable."""
    size: int = 0
    mtime_ns: int = 0
    gone_since: int = 0
    """When the file disappeared, in seconds since 1970, or 0 while it exists."""


def as_copied(known: dict[str, Known], files: dict[str, File]) -> dict[str, Known]:
    """Forget the modification times of copied files, so that their content alone decides what is new."""
    copied = (key for key in known if key not in files or files[key].stamp != known[key].stamp)
    return known | {key: known[key]._replace(mtime_ns=0) for key in copied}


class Comparison:
    """Compares one page of files, updating `known` and collecting `items`."""

    def __init__(
        self, known: dict[str, Known], files: dict[str, File], folder: Path, *, confined: bool
    ) -> None:
        self.known = known
        self.items: list[Item] = []
        self.more = False
        self.settled = True
        """False if a file must be read again, though its stamp stays the same."""
        self._files = files
        self._folder = folder
        self._confined = confined
        self._bytes_read = 0
        self._deadline = time.monotonic() + _PAGE_SECONDS
        self._vanished = defaultdict[str, list[str]](list)
        for key in sorted(known.keys() - files.keys()):
            self._vanished[known[key].digest].append(key)

    def run(self) -> None:
        for key, file in self._files.items():
            before = self.known.get(key)
            if before and before.stamp == file.stamp and before.digest not in ("", _UNREADABLE):
                if before.gone_since:
                    self.known[key] = before._replace(gone_since=0)
            elif self._is_full():
                self.more = True
                return
            else:
                self._examine(key, file, before)
                after = self.known.get(key)
                self.settled &= bool(after and after.stamp == file.stamp and after.digest != _UNREADABLE)

    def retire_vanished(self, now: datetime) -> None:
        for keys in self._vanished.values():
            for key in keys:
                gone_since = self.known[key].gone_since or int(now.timestamp())
                self.known[key] = self.known[key]._replace(gone_since=gone_since)
                if now.timestamp() - gone_since > _GONE_SECONDS:
                    del self.known[key]

    def _is_full(self) -> bool:
        overdue = self._bytes_read > 0 and time.monotonic() > self._deadline
        too_long = sum(len(item.text) for item in self.items) >= _PAGE_CHARACTERS
        return overdue or too_long or len(self.items) >= _PAGE_ITEMS or self._bytes_read >= _PAGE_BYTES

    def _examine(self, key: str, file: File, before: Known | None) -> None:
        same_stamp = before is not None and before.stamp == file.stamp
        in_baseline = same_stamp and not self.known[key].digest
        try:
            with open_file(self._folder, file, confined=self._confined) as stream:
                content = Content(file, stream)
                if file.is_mail and not content.size:
                    return  # it is still to be written
                if not in_baseline and self._is_news(file, content, before):
                    self.items.append(_item(file, content, before))
        except FileNotFoundError:
            return  # it has just moved, and the next listing shows where
        except OSError as error:
            if not same_stamp:
                self.items.append(unreadable_item(short_hash(key, file.stamp), file, error))
                self.known[key] = Known(file.stamp, _UNREADABLE)
            return
        stamp = "" if is_fresh(content.status) else file.stamp
        self.known[key] = Known(stamp, content.digest, content.size, content.status.st_mtime_ns)
        if self.known[key] != before:  # only progress fills a page, or paging might never end
            self._bytes_read += content.bytes_hashed

    def _is_news(self, file: File, content: Content, before: Known | None) -> bool:
        if before and before.digest == content.digest:
            if before.gone_since:
                return not content.is_unique_mail()
            # The digest leaves out the middle of a very large file.
            in_doubt = content.bytes_hashed < content.size and not file.is_mail
            return in_doubt and before.mtime_ns not in (0, content.status.st_mtime_ns)
        for key in self._vanished.get(content.digest, ()):
            old = self.known[key]
            renamed = not old.gone_since and old.mtime_ns in (0, content.status.st_mtime_ns)
            if renamed or content.is_unique_mail():
                self._vanished[content.digest].remove(key)
                del self.known[key]
                return False
        return True


def _item(file: File, content: Content, before: Known | None) -> Item:
    # A file that returns to what it once held is a new occurrence.
    revision = None if file.in_maildir else (file.stamp, before and (before.digest, before.gone_since))
    id = short_hash(file.key, content.digest, revision)
    if file.is_mail:
        return content.mail_item(id)
    if not before or before.gone_since or before.digest == _UNREADABLE:
        return content.file_item(id, event="New file", start=0)
    if content.extends(before.size, before.digest):
        return content.file_item(id, event="Added to file", start=before.size)
    return content.file_item(id, event="Changed file", start=0)
