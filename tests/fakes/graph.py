"""One mailbox and its calendar in Microsoft Graph."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote, urlencode

from tests.fakes.microsoft import OWNER, FakeMicrosoft, graph_error
from tests.fakes.server import Response

BOSS = {"emailAddress": {"address": "boss@acme.example", "name": "Boss"}}
ME = {"emailAddress": {"address": OWNER}}
NOT_FOUND = graph_error(404, "ErrorItemNotFound")
_GENERATIONS = 3


def stamp(time):
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def times(start, minutes=30):
    if not isinstance(start, datetime):
        return times(datetime.fromisoformat(f"{start}T00Z"), 24 * 60) | {"isAllDay": True}
    ends = {"start": start, "end": start + timedelta(minutes=minutes)}
    return {key: {"dateTime": f"{stamp(time)[:-1]}.0000000", "timeZone": "UTC"} for key, time in ends.items()}


def _time(event, key):
    return datetime.fromisoformat(event[key]["dateTime"] + "Z")


def _selected(thing, request):
    fields = request.param("$select")
    return {key: value for key, value in thing.items() if not fields or key in ("id", *fields.split(","))}


class FakeGraph(FakeMicrosoft):
    def __init__(self, clock):
        super().__init__(clock)
        self.page_size = 10
        self.folders = {name: (None, name) for name in ("inbox", "sentitems", "deleteditems", "junkemail")}
        """Each folder's parent and display name, by id."""
        self.messages, self.raw, self.events = {}, {}, {}
        self.exceptions = {}
        """What differs from the series, or None if it is deleted, by the id of the occurrence."""
        self.refuses_filter = self.thin_occurrences = False
        self.filter_limit = 5000
        self.expiry = graph_error(410, "SyncStateNotFound")
        self._log, self._states, self._chains = [], {}, {}

    def deliver(self, text="Hello.", *, folder="inbox", at=None, headers=(), sender=BOSS, **fields):
        with self.lock:
            id = f"AAk_R{next(self._serial)}-x="
            lines = [f"From: {sender['emailAddress']['address']}", f"To: {OWNER}", "Subject: A question"]
            self.raw[id] = "\r\n".join([*headers, *lines, "", text]).encode()
            self.messages[id] = {
                "id": id,
                "subject": "A question",
                "from": sender,
                "parentFolderId": folder,
                "conversationId": f"conversation'{id}",
                "webLink": f"https://outlook.example/?id={id}",
                "isRead": False,
                "isDraft": False,
                **dict.fromkeys(("receivedDateTime", "sentDateTime"), stamp(at or self.clock())),
                **fields,
            }
            self._log.append((folder, self.messages[id]))
            return id

    def mark_read(self, id):
        message = self.messages[id] = self.messages[id] | {"isRead": True}
        self._log.append((message["parentFolderId"], {"id": id, "isRead": True}))

    def move(self, id, folder):
        """None deletes it for good."""
        self._log.append((self.messages[id]["parentFolderId"], {"id": id, "@removed": {"reason": "deleted"}}))
        message = self.messages.pop(id) | {"parentFolderId": folder}
        if folder:
            self.messages[id] = message
            self._log.append((folder, message))

    def expire_links(self):
        self._states.clear()

    def invite(self, subject, start, *, every=0, **fields):
        """An invitation from the boss, which repeats every so many days."""
        id = f"AAE_R{next(self._serial)}-x="
        self.events[id] = {
            "id": id,
            "type": "seriesMaster" if every else "singleInstance",
            "subject": subject,
            "organizer": BOSS,
            "attendees": [ME],
            "responseStatus": {"response": "notResponded"},
            "webLink": f"https://outlook.example/?event={id}",
            **times(start),
        }
        repeats = {"pattern": {"type": "daily", "interval": every}, "range": {"type": "noEnd"}}
        self.edit(id, recurrence=repeats if every else None, **fields)
        return id

    def edit(self, id, **fields):
        marks = {"changeKey": str(next(self._serial)), "lastModifiedDateTime": stamp(self.clock())}
        if id in self.events:
            self.events[id] |= marks | fields
        else:
            self.exceptions[id] = {"type": "exception"} | marks | fields

    def serve(self, request, app_only):
        path = [unquote(step) for step in request.path.split("/")[2:]]
        if path[0] == "me" and app_only:
            return graph_error(400, "BadRequest")
        if path[0] == "users" and not path[1].endswith("@acme.example"):
            return graph_error(404, "ErrorInvalidUser")
        assert 'IdType="ImmutableId"' in request.headers["Prefer"]
        match path[1 if path[0] == "me" else 2 :]:
            case ["mailFolders", folder, "messages", "delta"] if folder in self.folders:
                return self._delta(folder, request)
            case ["mailFolders", folder, "messages"]:
                thread = re.fullmatch(r"conversationId eq '((?:[^']|'')*)'", request.param("$filter"))[1]
                wanted = {"parentFolderId": folder, "conversationId": thread.replace("''", "'")}.items()
                return self._paged([m for m in self.messages.values() if wanted <= m.items()], request)
            case ["mailFolders"] | ["mailFolders", _, "childFolders"] as steps:
                parent = steps[1] if steps[1:] else None
                found = [{"id": id, "displayName": n} for id, (up, n) in self.folders.items() if up == parent]
                return self._paged(found, request)
            case ["mailFolders", folder] if folder in self.folders:
                return Response({"id": folder})
            case ["messages", id] if id in self.messages:
                return Response(_selected(self.messages[id], request))
            case ["messages", id, "$value"] if id in self.messages:
                raw = self.raw[id]
                return (
                    raw
                    if isinstance(raw, Response)
                    else Response(raw, headers={"Content-Type": "text/plain"})
                )
            case ["calendarView"]:
                start, end = (datetime.fromisoformat(request.param(f"{k}DateTime")) for k in ("start", "end"))
                found = [
                    e for e in self._meetings(end) if _time(e, "start") < end and _time(e, "end") > start
                ]
                return self._paged(list(map(self._thinned, found)), request)
            case ["events", id]:
                far = self.clock() + timedelta(days=400)
                found = self.events.get(id) or next((e for e in self._meetings(far) if e["id"] == id), None)
                return Response(_selected(found, request)) if found else NOT_FOUND
        return NOT_FOUND

    def _paged(self, things, request):
        skip = int(request.param("$skip", 0))
        page = {"value": [_selected(thing, request) for thing in things[skip : skip + self.page_size]]}
        if skip + self.page_size < len(things):
            query = {name: values[0] for name, values in request.query.items()} | {
                "$skip": skip + self.page_size
            }
            page["@odata.nextLink"] = f"{self.url}{request.path}?{urlencode(query)}"
        return Response(page)

    def _delta(self, folder, request):
        if token := request.param("$deltatoken") or request.param("$skiptoken"):
            if token not in self._states:  # "latest" too
                return self.expiry
            chain, since, position, rest = self._states[token]
            if "$deltatoken" in request.query:
                changes = {entry["id"]: entry for where, entry in self._log[position:] if where == folder}
                created = {entry["id"] for where, entry in self._log[position:] if "subject" in entry}
                rest = [
                    self.messages.get(id, e) if id in created and "isRead" in e else e
                    for id, e in changes.items()
                ]
                position = len(self._log)
        else:
            since = request.param("$filter", "").removeprefix("receivedDateTime ge ")
            if since and self.refuses_filter:
                return graph_error(400, "ErrorInvalidUrlQuery")
            chain, position = next(self._serial), len(self._log)
            rest = [m for m in reversed(self.messages.values()) if m["parentFolderId"] == folder]
        rest = [entry for entry in rest if entry.get("receivedDateTime", since) >= since]
        rest = rest[: self.filter_limit] if since else rest
        page, rest = rest[: self.page_size], rest[self.page_size :]
        self._states[token := str(next(self._serial))] = chain, since, position, rest
        live = self._chains[chain] = [*self._chains.get(chain, ()), token]
        if len(live) > _GENERATIONS:
            self._states.pop(live.pop(0), None)
        key, name = ("@odata.nextLink", "$skiptoken") if rest else ("@odata.deltaLink", "$deltatoken")
        return Response({"value": page, key: f"{self.url}{request.path}?{name}={token}"})

    def _meetings(self, until):
        for id, event in self.events.items():
            if not event["recurrence"]:
                yield event
                continue
            first = _time(event, "start")
            for day in range(0, (until - first).days + 1, event["recurrence"]["pattern"]["interval"]):
                start = first + timedelta(days=day)
                own = {"id": f"{id}{start:%Y%m%d}", "type": "occurrence", "seriesMasterId": id}
                if (differs := self.exceptions.get(own["id"], {})) is not None:
                    yield (
                        event
                        | own
                        | times(start)
                        | {"recurrence": None, "originalStart": stamp(start)}
                        | differs
                    )

    def _thinned(self, event):
        thin = self.thin_occurrences and event["type"] == "occurrence"
        return (
            {key: event[key] for key in ("id", "seriesMasterId", "type", "start", "end")} if thin else event
        )
