"""Checks the owner's sent mail for a reply."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from heartbeatd.adapter import Failure, Item, NeedsOperator, Transient, read_mail
from heartbeatd_adapters.files.content import open_file
from heartbeatd_adapters.files.listing import Listing, printable, sent_folders, unreadable

_HEADER_BYTES = 2**16
_CLOCK_SLACK = timedelta(days=1)


def reply_time(path: Path, sent: Path | None, thread: str, asked: datetime) -> datetime | None:
    """Return when the owner first replied, of the replies that can be read."""
    folders = [sent] if sent else sent_folders(path)
    if not folders:
        raise NeedsOperator(
            f"no Sent folder is in or beside {printable(path)}, so replies cannot be checked; "
            "name the folder of your sent mail in `sent`, or remove `unanswered_after`"
        )
    times = []
    try:
        for folder in folders:
            for mail in _mentioning(folder, thread, asked - _CLOCK_SLACK):
                automatic = mail.bulk or mail.auto_reply
                if mail.thread == thread and not automatic and mail.at and mail.at >= asked:
                    times.append(mail.at)
    except Failure:
        if not times:
            raise
    return min(times, default=None)


def _mentioning(folder: Path, thread: str, since: datetime) -> Iterator[Item]:
    listing = Listing(folder, ("*",), key="sent")
    files = listing.files()
    doubt: Failure | None = listing.problem
    for file in files.values():
        try:
            written = (listing.folder / file.name).lstat().st_mtime
            if not file.is_mail or written < since.timestamp():
                continue
            with open_file(listing.folder, file, confined=True) as stream:
                head = stream.read(_HEADER_BYTES)
        except FileNotFoundError:
            doubt = Transient("sent mail moved while it was read; it will be checked again")
        except OSError as error:
            doubt = unreadable(folder / file.name, error, "sent")
        else:
            if thread.encode() in head:
                mail = read_mail(head, id="")
                yield replace(mail, at=mail.at or datetime.fromtimestamp(written, UTC))
    if doubt:  # what could not be read may be the reply
        raise doubt
