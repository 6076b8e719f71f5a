"""Finds the owner's replies in their sent mail."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from heartbeatd.adapter import FollowUp, Item, NeedsOperator
from heartbeatd_adapters.imap.message import MAX_HEADER_BYTES, to_item
from heartbeatd_adapters.imap.session import Session
from heartbeatd_adapters.imap.settings import ImapSettings

_SENT = re.compile(r"(.*[./])?sent([ -](mail|items|messages))?", re.IGNORECASE)
_BATCH = 100


@dataclass(frozen=True)
class Replies:
    since: datetime
    sent: dict[str, list[datetime]]
    """The times of the owner's sent mail in each thread."""
    received: dict[str, list[datetime]]
    """The same for mail from their address in a watched folder, which anybody could have forged."""
    complete: bool
    """Whether the folder of sent mail was found."""

    def what_came_of(self, thread: str, asked: datetime) -> FollowUp:
        for threads, certain in ((self.sent, True), (self.received, False)):
            if times := [at for at in threads.get(thread, ()) if at >= asked]:
                return FollowUp("replied", min(times), certain)
        return FollowUp("nothing" if self.complete else "unknown")

    def answer(self, thread: str, asked: datetime) -> bool:
        if self.what_came_of(thread, asked).acted:
            return True
        if not self.complete:
            raise NeedsOperator(
                "no sent mail can be seen, so replies cannot be checked; "
                "name its folder in `sent`, or remove `unanswered_after`"
            )
        return False


def read_replies(session: Session, settings: ImapSettings, since: datetime) -> Replies:
    """Read the owner's recent mail. Threads are matched locally, since servers search headers differently."""
    sent = [settings.sent] if settings.sent else _sent_folders(session)
    complete = bool(sent)
    written, received = list[Item](), list[Item]()
    for folder in sent:
        if session.examine(folder, key="sent").count:
            written += _headers(session, settings, session.search("UNDRAFT", since=since))
    for folder in settings.folders:
        if folder in sent or not _holds_mail(session, folder):
            continue
        for me in settings.me:
            mails = _headers(session, settings, session.search("UNDRAFT", "FROM", me, since=since))
            received += (mail for mail in mails if mail.sender == me and not mail.unverified)
            # Mail to others shows that sent mail is kept here. A note to oneself does not.
            complete = complete or bool(session.search("UNDRAFT", "FROM", me, "NOT", "TO", me))
    return Replies(since, _by_thread(written), _by_thread(received), complete)


def _by_thread(mails: list[Item]) -> dict[str, list[datetime]]:
    threads: dict[str, list[datetime]] = {}
    for mail in mails:
        if mail.at and not (mail.bulk or mail.auto_reply):
            threads.setdefault(mail.thread, []).append(mail.at)
    return threads


def _sent_folders(session: Session) -> list[str]:
    """Return every folder of sent mail, since each mail program may keep its own."""
    return [name for name, flags in session.folders().items() if b"\\sent" in flags or _SENT.fullmatch(name)]


def _holds_mail(session: Session, folder: str) -> bool:
    try:
        return session.examine(folder).count > 0
    except NeedsOperator:  # the poll has reported it
        return False


def _headers(session: Session, settings: ImapSettings, uids: list[int]) -> Iterator[Item]:
    for start in range(0, len(uids), _BATCH):
        messages = session.fetch(uids[start : start + _BATCH], section="HEADER", most=MAX_HEADER_BYTES)
        yield from (to_item(message, settings) for message in messages.values())
