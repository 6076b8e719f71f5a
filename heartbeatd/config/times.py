"""Times of day, quiet hours and cron lines. Instants are Unix seconds."""

import re
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, PlainValidator

from heartbeatd.base.fields import parse_duration


def _time_of_day(value: object) -> time:
    if isinstance(value, time):
        return value
    match = re.fullmatch(r"([01]?\d|2[0-4]):([0-5]\d)", str(value).strip())
    if not match:
        raise ValueError(f'"{value}" is not a time of day; write it like "08:00", on the 24-hour clock')
    return time(int(match[1]) % 24, int(match[2]))


def next_time_of_day(when: time, after: float, zone: tzinfo) -> float:
    today = datetime.fromtimestamp(after, zone).date()
    days = (datetime.combine(today + timedelta(days=n), when, zone).timestamp() for n in range(3))
    return next(instant for instant in days if instant > after)


@dataclass(frozen=True)
class QuietHours:
    start: time
    end: time

    def ends(self, now: float, zone: tzinfo) -> float | None:
        """Return when the quiet hours end, or None outside quiet hours."""
        end = next_time_of_day(self.end, now, zone)
        return end if end < next_time_of_day(self.start, now, zone) else None

    @classmethod
    def parse(cls, value: object) -> Self | None:
        if value is None or value is False:
            return None
        if isinstance(value, cls):
            return value
        parts = re.split("[-\N{EN DASH}]", str(value))
        if len(parts) != 2 or (start := _time_of_day(parts[0])) == (end := _time_of_day(parts[1])):
            raise ValueError(f'"{value}" is not a span between two times; write it like "22:00-07:00"')
        return cls(start, end)


def next_cron(line: str, after: float, zone: tzinfo) -> float:
    # Within the hour that the end of summer time repeats, a fixed time can lie in the past.
    instants = (moment.timestamp() for moment in CronSim(line, datetime.fromtimestamp(after, zone)))
    return next(instant for instant in instants if instant > after)


def _cron(line: str) -> str:
    try:
        next_cron(line, 0, ZoneInfo("UTC"))
    except (CronSimError, StopIteration) as error:
        reason = str(error).lower() or "it never fires"
        raise ValueError(f'"{line}" is not a cron line ({reason}); write it like "0 9 * * mon-fri"') from None
    return line


def _deadline(value: object) -> str:
    """Parse a time of day or a cron line, and return a cron line."""
    if isinstance(value, str) and len(value.split()) > 2:
        return _cron(value)
    when = _time_of_day(value)
    return f"{when.minute} {when.hour} * * *"


@cache  # listing the zones reads hundreds of files
def _zone_name(name: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() in zones:
        return zones[name.lower()]
    nearest = get_close_matches(name.lower(), zones, n=1, cutoff=0.5) or ["europe/berlin"]
    raise ValueError(f'"{name}" is not a time zone; write it like "{zones.get(nearest[0], "UTC")}"')


def _digest(value: object) -> object:
    return time(8) if value is True else value if value is False else _time_of_day(value)


Seconds = Annotated[float, BeforeValidator(lambda value: parse_duration(value).total_seconds())]
Cron = Annotated[str, AfterValidator(_cron)]
Deadline = Annotated[str, PlainValidator(_deadline)]
ZoneName = Annotated[str, AfterValidator(_zone_name)]
Quiet = Annotated[QuietHours | None, PlainValidator(QuietHours.parse)]
DigestTime = Annotated[time | Literal[False], PlainValidator(_digest)]
