"""One account's Google calendars."""

import json
import zlib
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote

from tests.fakes.google import CALENDAR_SCOPE, NOT_FOUND, OWNER, FakeGoogle, error
from tests.fakes.server import Response

BOSS = {"email": "boss@acme.example", "displayName": "Boss"}
ME = {"email": OWNER, "self": True}
_NOT_WITH_TOKEN = {"iCalUID", "orderBy", "q", "timeMin", "timeMax", "updatedMin"}
_GONE = error(410, "fullSyncRequired", "Sync token is no longer valid, a full sync is required.")


def times(start, minutes=30):
    end = start + timedelta(minutes=minutes)
    return {"start": {"dateTime": start.isoformat()}, "end": {"dateTime": end.isoformat()}}


class FakeCalendar(FakeGoogle):
    api = "calendar.v3"
    scope = CALENDAR_SCOPE

    def __init__(self, clock):
        super().__init__(clock)
        self.calendars = {"primary": {}}
        """Events by id, by calendar."""
        self.access_role = "owner"
        self.name = ""
        """Of the primary calendar, once it is renamed."""
        self.ended_series = set()
        """Those whose last meeting is past, which a sync does not work out."""
        self._revision = self._oldest = 0
        self._revisions = {}

    def invite(self, summary="Planning", *, start=None, calendar="primary", **fields):
        """An invitation from the boss, unless `fields` say otherwise."""
        with self.lock:
            id = fields.pop("id", f"event{next(self._serial):021}")
            self.calendars.setdefault(calendar, {})[id] = {
                "id": id,
                "status": "confirmed",
                "summary": summary,
                "htmlLink": f"https://calendar.example/event?eid={id}",
                "created": "2020-01-01T00:00:00.000Z",
                "creator": BOSS,
                "organizer": BOSS,
                "attendees": [BOSS | {"responseStatus": "accepted"}, ME | {"responseStatus": "needsAction"}],
                **times(start or self.clock() + timedelta(days=30)),
            }
            self.edit(id, calendar=calendar, **fields)
            return id

    def edit(self, id, *, calendar="primary", **fields):
        with self.lock:
            self._revision += 1
            self._revisions[calendar, id] = self._revision
            self.calendars[calendar][id] |= {"updated": self.clock().isoformat(), **fields}

    def detach(self, series, start):
        """Make one meeting of a series an event of its own, as any edit or reply to it does."""
        meeting = _instance(self.calendars["primary"][series], start)
        with self.lock:
            self.calendars["primary"][meeting["id"]] = meeting
            self.edit(meeting["id"])
        return meeting["id"]

    def cancel(self, id, calendar="primary"):
        with self.lock:
            for event in self.calendars[calendar].values():
                if id in (event["id"], event.get("recurringEventId")):
                    self.edit(event["id"], calendar=calendar, status="cancelled")

    def expire_tokens(self):
        """Deleted events are forgotten too, but for the gaps in a living series."""
        with self.lock:
            self._oldest = self._revision = self._revision + 1
            for name, events in self.calendars.items():
                alive = {id for id, event in events.items() if event["status"] != "cancelled"}
                self.calendars[name] = {
                    id: event for id, event in events.items() if event.get("recurringEventId", id) in alive
                }

    def serve(self, request):
        match [unquote(part) for part in request.path.removeprefix("/calendar/v3/calendars/").split("/")]:
            case [calendar, "events"] if calendar in self.calendars:
                return self._list(calendar, request)
            case [calendar, "events", id] if id in self.calendars.get(calendar, ()):
                return Response(_shown(self.calendars[calendar][id]))
        return NOT_FOUND

    def _list(self, calendar, request):
        query = {name: values[0] for name, values in request.query.items()}
        page_token = query.pop("pageToken", None)
        if query.get("singleEvents") == "true":
            return self._meetings(calendar, query, int(page_token or 0))
        if "syncToken" in query and (_NOT_WITH_TOKEN & query.keys() or query.get("showDeleted") == "false"):
            return error(400, "invalid", "Sync token cannot be used with other request restrictions.")
        same_query = _seal(query)
        same_sync = _seal(
            [self.account, calendar, {k: query[k] for k in query.keys() - {"syncToken", "timeMin"}}]
        )
        seal, after, *_ = query.get("syncToken", f"{same_sync}:0").split(":")
        if seal != same_sync or ("syncToken" in query and int(after) < self._oldest):
            return _GONE
        head = self._revision
        if page_token:
            seal, after, head = page_token.split(":")
            if seal != same_query:
                return error(400, "invalid", "Invalid page token value.")
        rest = sorted(
            (self._revisions[calendar, id], id)
            for id in self.calendars[calendar]
            if int(after) < self._revisions[calendar, id] <= int(head)
        )
        page = rest[: self.page_size]
        events = [self.calendars[calendar][id] for _, id in page]
        name = self.account if self.name == "" else self.name
        reply = {
            "kind": "calendar#events",
            "summary": name if calendar == "primary" else "Shared",
            "accessRole": self.access_role,
            "items": [_shown(event) for event in events if self._matches(event, query)],  # may be empty
        }
        if len(rest) > len(page):
            return Response(reply | {"nextPageToken": f"{same_query}:{page[-1][0]}:{head}"})
        return Response(reply | {"nextSyncToken": f"{same_sync}:{head}:{next(self._serial)}"})

    def _meetings(self, calendar, query, offset):
        """Rules are expanded only as far as `timeMax`, and only as plain daily or weekly ones."""
        if "syncToken" in query or "timeMax" not in query:
            return error(400, "invalid", "The series have no end.")
        until, events = datetime.fromisoformat(query["timeMax"]), {}
        for event in self.calendars[calendar].values():
            if "recurrence" not in event:
                events[event["id"]] = event
                continue
            start, days = _time(event["start"]), 1 if "DAILY" in event["recurrence"][0] else 7
            for day in range(0, (until - start).days + 1, days):
                meeting = _instance(event, start + timedelta(days=day))
                events.setdefault(meeting["id"], meeting)
        found = [e for e in events.values() if self._matches(e, query) and _time(e["start"]) < until]
        found.sort(key=lambda event: _time(event["start"]))
        end = offset + self.page_size
        more = {"nextPageToken": str(end)} if end < len(found) else {}
        return Response({"accessRole": self.access_role, "items": found[offset:end], **more})

    def _matches(self, event, query):
        if event["status"] == "cancelled" and "syncToken" not in query and query.get("showDeleted") != "true":
            return False
        if "timeMin" not in query:
            return True
        if "recurrence" in event:
            return event["id"] not in self.ended_series
        return _time(event["end"]) > datetime.fromisoformat(query["timeMin"])


def _time(written):
    time = datetime.fromisoformat(written.get("dateTime") or written["date"])
    return time.replace(tzinfo=time.tzinfo or UTC)


def _instance(series, start):
    fields = {key: value for key, value in series.items() if key != "recurrence"} | times(start)
    id = f"{series['id']}_{start:%Y%m%dT%H%M%SZ}"
    return fields | {"id": id, "recurringEventId": series["id"], "originalStartTime": fields["start"]}


def _seal(value):
    return str(zlib.crc32(json.dumps(value, sort_keys=True).encode()))


def _shown(event):
    if event["status"] != "cancelled":
        return event
    return {
        key: event[key] for key in ("id", "status", "recurringEventId", "originalStartTime") if key in event
    }
