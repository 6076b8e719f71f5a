"""Converts Graph's events to the form that all calendar sources share."""

from datetime import date, timedelta, tzinfo
from urllib.parse import quote

from heartbeatd_adapters.events.event import DAMAGE, Event, Person, occurrence, written
from heartbeatd_adapters.outlook.errors import Json
from heartbeatd_adapters.outlook.messages import address
from heartbeatd_adapters.times import instant

_REPLIES = {"accepted": "accepted", "tentativelyAccepted": "tentative", "declined": "declined"}
_MAX_GUESTS = 50


def key(graph_id: str) -> str:
    """Return a Graph id without underscores, in a form that `unquote` undoes."""
    return quote(graph_id, safe="=").replace("_", "%5F")


def to_event(source: Json, zone: tzinfo) -> Event:
    """Convert an event. One that is malformed keeps its id, so that it cannot fail the poll."""
    try:
        return _converted(source, zone)
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError):
        title = str(source.get("subject") or "")
        return {"id": key(source["id"]), "summary": title, DAMAGE: "Microsoft sent it in an unknown form"}


def _converted(source: Json, zone: tzinfo) -> Event:
    mine = bool(source.get("isOrganizer"))
    organizer = _person(source.get("organizer") or {}) | {"self": mine}
    guests = [_person(guest) for guest in source.get("attendees") or ()]
    guests = [guest for guest in guests if guest["email"] != organizer["email"]][:_MAX_GUESTS]
    if not mine:  # the owner may have been invited through a list
        reply = (source.get("responseStatus") or {}).get("response", "")
        guests.append({"self": True, "responseStatus": _REPLIES.get(reply, "needsAction")})
    all_day = bool(source.get("isAllDay"))
    event: Event = {
        "id": key(source["id"]),
        "summary": str(source.get("subject") or ""),
        "location": str((source.get("location") or {}).get("displayName") or ""),
        "description": str((source.get("body") or {}).get("content") or ""),
        "status": "cancelled" if source.get("isCancelled") else "confirmed",
        **{end: written(_time(source[end]["dateTime"], all_day, zone), zone) for end in ("start", "end")},
        "updated": str(source.get("lastModifiedDateTime") or ""),
        "htmlLink": str(source.get("webLink") or ""),
        "hangoutLink": (source.get("onlineMeeting") or {}).get("joinUrl"),
        "transparency": "transparent" if source.get("showAs") == "free" else "opaque",
        "eventType": "outOfOffice" if mine and source.get("showAs") == "oof" else "default",
        "organizer": organizer,
        "creator": organizer,
        "attendees": guests,
    }
    if series := source.get("seriesMasterId"):
        original = _time(source.get("originalStart") or source["start"]["dateTime"], all_day, zone)
        event |= occurrence(key(series), original, zone)
    elif source.get("recurrence"):
        event["recurrence"] = [_rule(source["recurrence"])]
    return event


def _person(recipient: Json) -> Person:
    name = str((recipient.get("emailAddress") or {}).get("name") or "")
    return {"email": address(recipient), "displayName": name, "resource": recipient.get("type") == "resource"}


def _time(text: str, all_day: bool, zone: tzinfo) -> date:
    """Read a time in UTC. An all-day event starts at a midnight, which may be that of another zone."""
    if not (moment := instant(text)):
        raise ValueError
    local = moment.astimezone(zone)
    if not all_day:
        return local
    return (local if (local.hour, local.minute) == (0, 0) else moment + timedelta(hours=12)).date()


def _rule(recurrence: Json) -> str:
    """Word a recurrence much as an iCalendar rule. It is only compared and shown, never expanded."""
    pattern, period = recurrence["pattern"], recurrence["range"]
    relative = pattern["type"].startswith("relative")
    parts = {
        "FREQ": pattern["type"].removeprefix("relative").removeprefix("absolute"),
        "INTERVAL": pattern.get("interval"),
        "BYDAY": ",".join(day[:2] for day in pattern.get("daysOfWeek") or ()),
        "BYSETPOS": relative and pattern.get("index"),
        "BYMONTHDAY": pattern.get("dayOfMonth"),
        "BYMONTH": pattern.get("month"),
        "COUNT": period["type"] == "numbered" and period["numberOfOccurrences"],
        "UNTIL": period["type"] == "endDate" and period["endDate"].replace("-", ""),
    }
    return "RRULE:" + ";".join(f"{name}={value}" for name, value in parts.items() if value).upper()
