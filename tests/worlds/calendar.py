from datetime import datetime, timedelta

from tests.fakes.calendar import BOSS, ME, FakeCalendar
from tests.fakes.google import GoogleWorld


class World(GoogleWorld):
    kind, fake = "calendar", FakeCalendar
    notice = timedelta(days=30)
    """How long before a meeting its invitation comes."""

    def publish(self, marker):
        start = self.server.clock() + self.notice
        self.server.invite(start=start, description=f"We will go over {marker} together.")

    @property
    def calendar_table(self):
        return self.table

    def schedule(self, title, start, place="", declined=False, daily=False):
        fields = {"location": place} | ({"recurrence": ["RRULE:FREQ=DAILY"]} if daily else {})
        if declined:
            fields["attendees"] = [BOSS, ME | {"responseStatus": "declined"}]
        if isinstance(start, datetime):
            self.server.invite(title, start=start, **fields)
        else:
            days = {"start": {"date": str(start)}, "end": {"date": str(start + timedelta(days=1))}}
            self.server.edit(self.server.invite(title, **fields), **days)
