from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone

import pytest

from heartbeatd.adapter import NeedsOperator, RetryAt
from tests.fakes.calendar import BOSS, ME, FakeCalendar, times
from tests.fakes.google import OWNER, error
from tests.support.driver import Clock, Driver

MONDAY = datetime(2091, 3, 5, 14, tzinfo=UTC)
HOUR, DAY, WEEK = timedelta(hours=1), timedelta(days=1), timedelta(weeks=1)
WEEKLY = ["RRULE:FREQ=WEEKLY;BYDAY=MO"]
TEAM = "team#1@group.calendar.example"
MINE = {"creator": ME, "organizer": ME}


@pytest.fixture
def clock():
    clock = Clock()
    clock.time = MONDAY - 30 * DAY
    return clock


@pytest.fixture
def calendar(clock):
    with FakeCalendar(clock) as calendar:
        yield calendar


@pytest.fixture
def meeting(calendar):
    return calendar.invite("Planning", start=MONDAY)


@pytest.fixture
def series(calendar):
    return calendar.invite("Stand-up", start=MONDAY - 100 * WEEK, recurrence=WEEKLY)


@pytest.fixture
def table(calendar, tmp_path):
    return calendar.source_table("calendar", tmp_path)


@pytest.fixture
async def source(table, meeting, series, tmp_path, clock):
    async with Driver(table, folder=tmp_path, clock=clock) as source:
        assert await source.poll() == []
        yield source


def subjects(items):
    return sorted(item.subject for item in items)


async def test_an_invitation_says_when_where_and_from_whom(calendar, source, clock):
    start = MONDAY.astimezone(timezone(HOUR))
    id = calendar.invite("Budget", start=start, location="Room 2", description="Bring <b>figures</b>")
    sent = clock()
    (item,) = await source.poll()
    assert item.subject == "New event: Budget"
    assert item.text.splitlines()[:3] == [
        "When: Mon 05 Mar 2091 15:00 UTC+01:00, 30 min",
        "Where: Room 2",
        "Your reply: none yet",
    ]
    assert item.text.split()[-2:] == ["Bring", "figures"]
    assert (item.sender, item.sender_name, item.at) == ("boss@acme.example", "Boss", sent)
    assert (item.thread, item.to_me, item.bulk) == (id, True, False)
    assert item.url == f"https://calendar.example/event?eid={id}"


async def test_a_plain_description_keeps_its_lines_and_brackets(calendar, source):
    calendar.invite(description="Ask <it@acme.example>\nif a < b")
    (item,) = await source.poll()
    assert item.text.endswith("Ask <it@acme.example>\nif a < b")


async def test_an_all_day_event(calendar, source):
    calendar.edit(calendar.invite(), start={"date": "2091-03-05"}, end={"date": "2091-03-06"})
    (item,) = await source.poll()
    assert "When: Mon 05 Mar 2091, all day" in item.text


async def test_every_move_is_an_item_even_back_and_forth(calendar, source, meeting):
    for start in (MONDAY + HOUR, MONDAY + DAY, MONDAY, MONDAY + HOUR):
        calendar.edit(meeting, **times(start), updated="2091-01-01T00:00:00.000Z")
        (item,) = await source.poll()
    assert item.subject == "Moved event: Planning"
    assert "15:00 UTC, 30 min (was Mon 05 Mar 2091 14:00 UTC, 30 min)" in item.text
    assert {item.thread for item in source.items} == {meeting}


@pytest.mark.parametrize("field", ["summary", "location", "description"])
async def test_an_edit_is_news(calendar, source, meeting, field):
    calendar.edit(meeting, **{field: "Other"})
    (item,) = await source.poll()
    assert item.subject.startswith("Changed event")


async def test_replies_and_a_new_time_zone_are_not_news(calendar, source, meeting, series):
    calendar.edit(meeting, attendees=[BOSS | {"responseStatus": "declined"}, ME])
    calendar.edit(meeting, **times(MONDAY.astimezone(timezone(9 * HOUR))))
    calendar.edit(series, recurrence=["RRULE:BYDAY=MO;FREQ=WEEKLY"])
    calendar.edit(calendar.detach(series, MONDAY), attendees=[BOSS, ME | {"responseStatus": "declined"}])
    assert await source.poll() == []


async def test_a_cancellation_is_told_from_the_snapshot(calendar, source, meeting):
    for _ in range(2):
        calendar.cancel(meeting)
        await source.restart()
        (item,) = await source.poll()
        assert (item.subject, item.sender) == ("Cancelled event: Planning", "boss@acme.example")
        assert "Mon 05 Mar 2091 14:00" in item.text
        calendar.edit(meeting, status="confirmed")
        assert subjects(await source.poll()) == ["New event: Planning"]


async def test_what_is_over_or_was_never_known_is_not_news(calendar, source, clock):
    calendar.cancel(calendar.invite())
    calendar.invite(start=clock() - 2 * HOUR)
    calendar.invite(start=clock() - 9 * WEEK, recurrence=["RRULE:FREQ=WEEKLY;UNTIL=20910101T000000Z"])
    calendar.invite(eventType="birthday")
    assert await source.poll() == []


async def test_the_owners_own_entries_are_not_news(calendar, source):
    id = calendar.invite(**MINE, attendees=[{"email": "room@acme.example", "resource": True}])
    await source.poll()
    calendar.edit(id, **times(MONDAY + DAY))
    await source.poll()
    calendar.cancel(id)
    await source.poll()
    assert source.emitted == []


@pytest.mark.parametrize(
    ("fields", "sleeps"),
    [(MINE, True), (MINE | {"guestsCanModify": True}, False), ({"organizer": ME, "attendees": []}, False)],
    ids=["own", "guests may edit", "made by a delegate"],
)
async def test_a_meeting_the_owner_organizes_sleeps_unless_others_have_a_hand(
    calendar, source, fields, sleeps
):
    id = calendar.invite(**fields)
    await source.poll()
    calendar.cancel(id)
    await source.poll()
    assert [(item.bulk, not item.sender) for item in source.items] == [(sleeps, sleeps)] * 2


async def test_on_another_calendar_self_is_not_the_owner(calendar, source, table):
    calendar.calendars[TEAM] = {}
    await source.restart(table | {"calendars": [TEAM, "primary"]})
    await source.poll()
    team = {"calendar": TEAM, "organizer": {"email": TEAM, "self": True}, "attendees": []}
    calendar.invite("Mine", creator={"email": OWNER}, **team)
    calendar.invite("Theirs", creator=BOSS | {"self": True}, **team)
    (item,) = await source.poll()
    assert (item.subject, item.sender) == ("New event: Theirs", "boss@acme.example")


async def test_one_meeting_of_a_series_is_moved_or_cancelled(calendar, source, series):
    calendar.edit(calendar.detach(series, MONDAY), **times(MONDAY + HOUR))
    (moved,) = await source.poll()
    calendar.cancel(calendar.detach(series, MONDAY + WEEK))
    (cancelled,) = await source.poll()
    assert (moved.subject, cancelled.subject) == ("Moved event: Stand-up", "Cancelled event: Stand-up")
    assert "was Mon 05 Mar 2091 14:00" in moved.text
    assert "Mon 12 Mar 2091 14:00" in cancelled.text
    assert moved.thread == cancelled.thread == series
    calendar.expire_tokens()
    assert await source.poll() == []


async def test_a_series_edit_is_one_item(calendar, source, series):
    meetings = [calendar.detach(series, MONDAY + n * WEEK) for n in range(30)]
    await source.poll()
    for id in [*meetings, series]:
        calendar.edit(id, location="Room 9")
    (item,) = await source.poll()
    assert item.subject == "Changed series: Stand-up"
    assert "And 10 more" in item.text
    calendar.cancel(series)
    assert subjects(await source.poll()) == ["Cancelled series: Stand-up"]
    calendar.expire_tokens()
    assert await source.poll() == []


async def test_a_series_split_in_two_is_one_item(calendar, source, series):
    calendar.edit(series, recurrence=["RRULE:FREQ=WEEKLY;BYDAY=MO;UNTIL=20910304T000000Z"])
    calendar.invite("Stand-up", id=f"{series}_R20910305T140000", start=MONDAY + HOUR, recurrence=WEEKLY)
    (item,) = await source.poll()
    assert "Also new: Mon 05 Mar 2091 15:00" in item.text


async def test_an_expired_token_gives_only_the_real_changes(calendar, source, meeting, series, clock):
    soon = calendar.invite("Over by then", start=clock() + DAY)
    short = calendar.invite("Runs out", start=clock() + DAY, recurrence=["RRULE:FREQ=DAILY;COUNT=3"])
    dropped = calendar.invite("Dropped")
    untouched = [calendar.invite("Untouched") for _ in range(7)]
    assert len(await source.poll()) == len([soon, short, dropped, *untouched])
    clock.advance(days=14)
    calendar.ended_series.add(short)
    calendar.edit(meeting, **times(MONDAY + DAY))
    calendar.cancel(dropped)
    calendar.cancel(series)
    calendar.invite("Fresh")
    calendar.expire_tokens()
    assert subjects(await source.poll()) == [
        "Cancelled event: Dropped",
        "Cancelled series: Stand-up",
        "Moved event: Planning",
        "New event: Fresh",
    ]
    calendar.invite("Afterwards")
    assert subjects(await source.poll()) == ["New event: Afterwards"]


@pytest.mark.parametrize("expired", [False, True])
async def test_a_throttled_sync_keeps_its_progress(calendar, source, meeting, expired):
    for _ in range(10):
        calendar.invite("Burst")
    calendar.cancel(meeting)
    if expired:
        calendar.expire_tokens()
    allowance = []
    calendar.intercept = lambda _: None if allowance and allowance.pop() else error(403, "rateLimitExceeded")
    for _ in range(5):  # one request each: four pages, and one that may be refused
        allowance[:] = [True]
        await source.restart()
        with suppress(RetryAt):
            await source.poll()
    assert subjects(source.emitted) == ["Cancelled event: Planning"] + ["New event: Burst"] * 10


async def test_a_stale_page_token_leads_to_a_listing(calendar, source):
    for _ in range(8):
        calendar.invite("Burst")
    calendar.intercept = lambda r: (
        error(400, "invalid") if r.param("syncToken") and r.param("pageToken") else None
    )
    await source.poll()
    await source.poll()
    assert (subjects(source.emitted), source.problem) == (["New event: Burst"] * 8, None)


async def test_a_quiet_poll_is_one_request_and_moves_nothing(calendar, source):
    cursor = source._cursors.validate_json(source.stored_cursor)
    calendar.requests.clear()
    assert (await source._adapter.changes(cursor)).cursor is cursor
    assert len(calendar.requests) == 1


async def test_the_snapshot_forgets_what_is_over(calendar, source):
    sizes = []
    for _ in range(8):
        for _ in range(3):
            calendar.invite(start=source.clock() + DAY)
        await source.poll()
        source.clock.advance(days=3)
        sizes.append(len(source.stored_cursor))
    assert sizes[-1] < sizes[0] + 20


async def test_an_added_calendar_takes_its_own_baseline(calendar, source, table):
    calendar.invite("Already there", calendar=TEAM)
    calendar.invite("During the reload")
    identity = source.settings.identity()
    await source.restart(table | {"calendars": ["primary", TEAM]})
    await source.poll()
    calendar.invite("Offsite", calendar=TEAM)
    await source.poll()
    assert subjects(source.emitted) == ["New event: During the reload", "New event: Offsite"]
    assert source.settings.identity() == identity


async def test_a_missing_calendar_is_named_while_the_rest_go_on(calendar, source, table):
    await source.restart(table | {"calendars": ["Holidays", "primary"]})
    calendar.invite("Budget")
    assert subjects(await source.poll()) == ["New event: Budget"]
    assert isinstance(source.problem, NeedsOperator)
    assert 'no calendar "Holidays"' in str(source.problem)


async def test_a_calendar_without_details_is_refused(calendar, source):
    calendar.access_role = "freeBusyReader"
    with pytest.raises(NeedsOperator, match="only free and busy"):
        await source.poll()


async def test_another_account_takes_a_new_baseline(calendar, source):
    calendar.account, calendar.calendars["primary"] = "other@acme.example", {}
    calendar.invite("Already there")
    assert await source.poll() == []
    calendar.invite("Budget")
    assert subjects(await source.poll()) == ["New event: Budget"]


async def test_backfill_gives_upcoming_events_changed_since_then(calendar, table, meeting, tmp_path, clock):
    clock.advance(days=5)
    for _ in range(5):
        calendar.invite("Recent")
    async with Driver(table, folder=tmp_path, clock=clock, backfill_since=clock() - DAY) as source:
        assert subjects(await source.poll()) == ["New event: Recent"] * 5


async def test_a_malformed_event_goes_on_degraded(calendar, source):
    calendar.checked = False
    calendar.edit(calendar.invite("Odd"), start={"dateTime": "soon"}, end={}, organizer={}, updated="")
    calendar.invite("Sound")
    odd, sound = await source.poll()
    assert (odd.subject, bool(odd.degraded), sound.degraded) == ("New event: Odd", True, "")


async def test_a_calendar_that_is_down_holds_up_no_other_and_loses_nothing(calendar, source, table):
    calendar.calendars[TEAM] = {}
    await source.restart(table | {"calendars": ["primary", TEAM]})
    await source.poll()
    calendar.intercept = lambda r: error(500, "backendError") if "primary" in r.path else None
    calendar.invite("Budget")
    calendar.invite("Offsite", calendar=TEAM)
    assert subjects(await source.poll()) == ["New event: Offsite"]
    calendar.intercept = lambda request: None
    assert subjects(await source.poll()) == ["New event: Budget"]


@pytest.mark.parametrize("name", ["Ops @ Acme", "Ops@Acme", "Work (owner@acme.example)", None])
async def test_renaming_the_primary_calendar_loses_nothing(calendar, source, name):
    calendar.name, calendar.checked = name, name is not None
    calendar.invite("Budget")
    assert subjects(await source.poll()) == ["New event: Budget"]


async def test_a_change_of_account_is_told_once(calendar, source):
    calendar.name = "other@acme.example"
    for _ in range(2):
        await source.poll()
    assert ["another account" in notice for notice in source.notices] == [True]


@pytest.mark.parametrize(
    "damage",
    [
        {"summary": None},
        {"description": 7},
        {"organizer": None},
        {"attendees": [{"email": None}]},
        {"updated": None},
    ],
    ids=lambda damage: next(iter(damage)),
)
async def test_a_field_of_the_wrong_type_spoils_only_its_own_event(calendar, source, table, clock, damage):
    calendar.checked = False
    await source.restart(table | {"remind_before": "10m"})
    calendar.edit(calendar.invite("Odd", start=clock() + timedelta(minutes=5)), **damage)
    calendar.invite("Sound")
    assert [(item.subject.partition(":")[0], bool(item.degraded)) for item in await source.poll()] == [
        ("New event", True),
        ("New event", False),
        ("Starting soon", True),
    ]
