"""`remind_before` raises each meeting once, as it draws near."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import Transient
from tests.fakes.calendar import BOSS, ME, FakeCalendar, times
from tests.fakes.google import error
from tests.support.driver import Clock, Driver
from tests.support.rig import HAIKU
from tests.worlds import world

START = datetime(2091, 3, 5, 14, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
DECLINED = {"attendees": [BOSS, ME | {"responseStatus": "declined"}]}
ALONE = {"creator": ME, "organizer": ME, "attendees": []}


@pytest.fixture
def calendar():
    clock = Clock()
    clock.time = START - 30 * MINUTE
    with FakeCalendar(clock) as calendar:
        yield calendar


@pytest.fixture
def table(calendar, tmp_path):
    return calendar.source_table("calendar", tmp_path) | {"remind_before": "10m"}


@pytest.fixture
def unstarted(calendar, table, tmp_path):
    return Driver(table, folder=tmp_path, clock=calendar.clock)


@pytest.fixture
async def source(unstarted):
    await unstarted.poll()
    return unstarted


async def reminders_at(source, time):
    source.clock.time = time
    before = len(source.emitted)
    await source.poll(after=0)
    return [item for item in source.emitted[before:] if item.requested]


async def subjects_at(source, time):
    return [item.subject for item in await reminders_at(source, time)]


async def test_a_meeting_is_raised_once_across_edits_and_restarts(calendar, source):
    id = calendar.invite("Budget", start=START, location="Room 2", hangoutLink="https://meet.example/abc")
    assert await reminders_at(source, START - 11 * MINUTE) == []
    (item,) = await reminders_at(source, START - 10 * MINUTE)
    assert (item.subject, item.sender) == ("Starting soon: Budget", "boss@acme.example")
    assert item.text.splitlines() == [
        "When: Mon 05 Mar 2091 14:00 UTC, 30 min",
        "Join: https://meet.example/abc",
        "Where: Room 2",
        "Your reply: none yet",
    ]
    assert item.url == f"https://calendar.example/event?eid={id}"
    calendar.edit(id, summary="Renamed", **times(START.astimezone(timezone(9 * HOUR))))
    for minutes in (-9, 1, -60, -5):  # the clock is set back too
        await source.restart()
        assert await reminders_at(source, START + minutes * MINUTE) == []


async def test_each_meeting_of_a_series_is_raised_as_it_stands(calendar, source):
    series = calendar.invite("Stand-up", start=START - 50 * DAY, recurrence=["RRULE:FREQ=DAILY"])
    calendar.cancel(calendar.detach(series, START + DAY))
    calendar.edit(calendar.detach(series, START + 2 * DAY), **DECLINED)
    calendar.edit(calendar.detach(series, START + 3 * DAY), **times(START + 3 * DAY + HOUR))
    starts = [START + day * DAY + hour * HOUR for day in range(5) for hour in (0, 1)]
    raised = [start for start in starts if await reminders_at(source, start - 5 * MINUTE)]
    assert raised == [START, START + 3 * DAY + HOUR, START + 4 * DAY]
    assert len([item for item in source.items if item.requested]) == 3


async def test_a_reply_to_one_meeting_of_a_series_does_not_raise_it_again(calendar, source):
    series = calendar.invite(start=START, recurrence=["RRULE:FREQ=DAILY"])
    assert await reminders_at(source, START - 9 * MINUTE)
    calendar.detach(series, START)
    assert await reminders_at(source, START - 8 * MINUTE) == []


async def test_a_moved_meeting_is_raised_for_its_new_time(calendar, source):
    id = calendar.invite(start=START + DAY)
    await source.poll()
    calendar.edit(id, **times(START))
    (first,) = await reminders_at(source, START - 9 * MINUTE)
    calendar.edit(id, **times(START + 20 * MINUTE))
    assert await reminders_at(source, START) == []
    (second,) = await reminders_at(source, START + 10 * MINUTE)
    assert first.id != second.id
    assert await reminders_at(source, START + DAY - MINUTE) == []


@pytest.mark.parametrize(
    ("fields", "raised"),
    [
        ({"status": "cancelled"}, False),
        (DECLINED, False),
        ({"eventType": "focusTime"}, False),
        ({"eventType": "outOfOffice"}, False),
        (ALONE | {"transparency": "transparent"}, False),
        (ALONE, True),
        ({"transparency": "transparent"}, True),
        ({"attendees": [BOSS | {"responseStatus": "declined"}, ME | {"responseStatus": "tentative"}]}, True),
    ],
)
async def test_a_last_minute_change_decides(calendar, source, fields, raised):
    id = calendar.invite(start=START)
    await reminders_at(source, START - 11 * MINUTE)
    calendar.edit(id, **fields)
    assert len(await reminders_at(source, START - 10 * MINUTE)) == raised


async def test_an_all_day_event_is_not_raised_at_midnight(calendar, source):
    calendar.edit(calendar.invite(), start={"date": "2091-03-06"}, end={"date": "2091-03-07"})
    for minutes in (-5, 5):
        assert await reminders_at(source, START + 10 * HOUR + minutes * MINUTE) == []


async def test_after_downtime_only_what_can_still_be_joined_is_raised(calendar, source):
    back = START + 14 * DAY
    calendar.invite("Daily, and over", start=START - HOUR, recurrence=["RRULE:FREQ=DAILY"])
    calendar.edit(calendar.invite("Since yesterday"), **times(back - DAY, minutes=3000))
    calendar.invite("Running", start=back - 20 * MINUTE)
    for _ in range(7):
        calendar.invite("Next", start=back + MINUTE)
    await source.poll()
    await source.restart()
    calendar.expire_tokens()
    assert await subjects_at(source, back) == ["Already started: Running"] + ["Starting soon: Next"] * 7


async def test_a_first_poll_raises_what_is_near_but_not_what_has_begun(calendar, unstarted):
    calendar.invite("Running", start=START - 10 * MINUTE)
    calendar.invite("Next", start=START + 5 * MINUTE)
    assert await subjects_at(unstarted, START) == ["Starting soon: Next"]
    assert await subjects_at(unstarted, START + MINUTE) == []


async def test_a_meeting_on_two_calendars_is_one_reminder(calendar, source, table):
    calendar.invite(start=START, calendar="team@acme.example", id=calendar.invite(start=START))
    await source.restart(table | {"calendars": ["primary", "team@acme.example"]})
    await reminders_at(source, START - MINUTE)
    assert sum(item.requested for item in source.items) == 1


async def test_a_failed_query_is_reported_and_made_again(calendar, source):
    calendar.invite("Budget", start=START)
    calendar.intercept = lambda r: error(500, "backendError") if r.param("timeMax") else None
    assert await reminders_at(source, START - 9 * MINUTE) == []
    assert isinstance(source.problem, Transient)
    assert [item.subject for item in source.items] == ["New event: Budget"]
    calendar.intercept = lambda request: None
    assert await subjects_at(source, START - 8 * MINUTE) == ["Starting soon: Budget"]


async def test_quiet_polls_cost_one_more_request_an_hour_and_miss_nothing(calendar, source):
    calendar.invite(start=START + 95 * MINUTE)
    await source.poll()
    calendar.requests.clear()
    cursors, raised = set(), []
    for _ in range(120):
        raised += [source.clock() for _ in await source.poll()]
        cursors.add(source.stored_cursor)
    assert (raised, len(cursors), len(calendar.requests)) == ([START + 85 * MINUTE], 2, 122)


@pytest.mark.parametrize("ahead", [10, "1y", "8d"])
def test_the_lead_is_within_reason(table, tmp_path, ahead):
    with pytest.raises(ValidationError, match="remind_before"):
        Driver(table | {"remind_before": ahead}, folder=tmp_path)


async def test_a_reminder_skips_triage_and_the_cooldown_of_its_invitation(rig):
    seat = rig.serve(world("calendar", rig.folder, rig.clock.utc))
    rig.models()
    await rig.start(rules={"vips": []}, sources={"mail": None, "diary": seat.table | {"remind_before": "3m"}})
    start = rig.clock.utc() + 7 * MINUTE
    seat.server.invite("Budget", start=start)
    await rig.run("6m")
    await rig.start()
    await rig.run("1h")
    (reminder,) = [sent for sent in rig.sent if "Starting soon: Budget" in sent.text]
    assert start - 3 * MINUTE <= reminder.at < start
    assert (rig.verdicts(), len(rig.calls(HAIKU))) == (["triage", "rule"], 1)
