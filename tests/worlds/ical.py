"""A calendar file behind a password."""

import itertools
from base64 import b64encode
from datetime import timedelta

from tests.fakes.ical import FakeIcal, event
from tests.worlds import ServedWorld

OWNER = "owner@acme.example"


class World(ServedWorld):
    notice = timedelta(days=30)
    """How long before a meeting its invitation comes."""

    def __init__(self, folder, clock):
        self.server = FakeIcal(clock)
        login = {"user": "owner", "password": "dummy-password", "addresses": OWNER}
        self.table = self.calendar_table = self.server.table | login
        self._serial = itertools.count()
        self.restore()

    def publish(self, marker):
        self.schedule("Planning", self.server.clock() + self.notice, lines=[f"DESCRIPTION:{marker}"])

    def schedule(self, title, start, place="", declined=False, daily=False, lines=()):
        lines = [
            *lines,
            f"LOCATION:{place}",
            "URL:https://calendar.example/event",
            "ORGANIZER;CN=Boss:mailto:boss@acme.example",
            f"ATTENDEE;PARTSTAT={'DECLINED' if declined else 'NEEDS-ACTION'}:mailto:{OWNER}",
            *["RRULE:FREQ=DAILY"] * daily,
        ]
        self.server.add(event(f"event-{next(self._serial)}", title, start, *lines))

    def keep_newest(self, count):
        self.server.show(*self.server.parts[-count:])

    def revoke(self):
        self.server.token = "Basic another"

    def restore(self):
        self.server.token = "Basic " + b64encode(b"owner:dummy-password").decode()
