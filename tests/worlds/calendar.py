from datetime import timedelta

from tests.fakes.calendar import FakeCalendar
from tests.fakes.google import GoogleWorld


class World(GoogleWorld):
    kind, fake = "calendar", FakeCalendar
    notice = timedelta(days=30)
    """How long before a meeting its invitation comes."""

    def publish(self, marker):
        start = self.server.clock() + self.notice
        self.server.invite(start=start, description=f"We will go over {marker} together.")
