"""Lists a period's meetings. That needs its own query, since sync returns only changes."""

from datetime import datetime

from heartbeatd_adapters.calendar.shape import events_of
from heartbeatd_adapters.google.api import Api, Json


async def list_meetings(api: Api, calendar: str, start: datetime, end: datetime) -> list[Json]:
    page: Json = {}
    events: list[Json] = []
    while not page or "nextPageToken" in page:
        page = await api.call(
            "events.list",
            expect=("items", "accessRole"),
            calendarId=calendar,
            timeMin=start.isoformat(timespec="seconds"),
            timeMax=end.isoformat(timespec="seconds"),
            pageToken=page.get("nextPageToken"),
            singleEvents=True,  # Google expands the rules, with their zones and exceptions
            orderBy="startTime",
            maxAttendees=50,
        )
        events += events_of(page)
    return events
