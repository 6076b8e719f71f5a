"""A folder that mail is dropped into."""

from email.utils import format_datetime
from itertools import count


class World:
    server = None

    def __init__(self, folder, clock):
        self.inbox = folder / "inbox"
        self.inbox.mkdir()
        self.table = {"kind": "files", "path": str(self.inbox)}
        self._away = folder / "inbox-away"
        self._clock = clock
        self._numbers = count(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def publish(self, marker):
        number = next(self._numbers)
        # Written aside and moved in, so that a running daemon never sees half of it.
        draft = (self.inbox if self.inbox.exists() else self._away) / f".{number}"
        draft.write_text(
            "From: A Colleague <colleague@acme.example>\n"
            "To: owner@acme.example\n"
            f"Subject: Question {number}\n"
            f"Date: {format_datetime(self._clock())}\n"
            f"Message-ID: <{number}@acme.example>\n"
            f"\n{marker}\n"
        )
        draft.rename(draft.with_name(f"{number:06}.eml"))

    def keep_newest(self, count):
        for mail in sorted(self.inbox.glob("*.eml"))[:-count]:
            mail.unlink()

    def revoke(self):
        self.inbox.rename(self._away)

    def restore(self):
        self._away.rename(self.inbox)
