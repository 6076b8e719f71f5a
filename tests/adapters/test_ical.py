"""The `ical` source, against files as providers write them."""

from datetime import UTC, date, datetime, timedelta
from unittest.mock import patch
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import MIB, NeedsOperator, Program, Transient
from heartbeatd_adapters.ical.settings import IcalSettings
from tests.fakes.ical import FakeIcal, calendar, event, when
from tests.support.driver import Clock, Driver, failure_of

NOW = datetime(2091, 3, 5, 12, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
START = NOW + DAY
BOSS, ME = "ORGANIZER;CN=Boss:MAILTO:Boss@acme.example", "owner@acme.example"
LUNCH = event("lunch", "Lunch", START)
DAILY = "RRULE:FREQ=DAILY"


def standup(*lines, start=START - 30 * DAY, rule=DAILY):
    return event("standup_R1@acme", "Standup", start, rule, *lines)


def exception(original, start, *lines):
    return event("standup_R1@acme", "Standup", start, f"RECURRENCE-ID{when(original)}", *lines)


@pytest.fixture
def site():
    clock = Clock()
    clock.time = NOW
    with FakeIcal(clock) as site:
        yield site


@pytest.fixture
async def source(site, tmp_path):
    table = site.table | {"remind_before": "10m"}
    async with Driver(table, folder=tmp_path, clock=site.clock, zone=ZoneInfo("Asia/Tokyo")) as source:
        yield source


@pytest.fixture
def after(site, source):
    async def subjects(*parts, **options):
        site.show(*parts, **options)
        return [item.subject for item in await source.poll()]

    return subjects


@pytest.fixture
def parses():
    with patch.object(Program, "run", autospec=True, side_effect=Program.run) as run:
        yield run


def agenda(source, start=NOW, days=3):
    return [(one.title, one.start) for one in source.agenda(start, start + days * DAY)]


async def test_an_event_is_new_moved_changed_and_cancelled(source, after):
    await after()
    assert await after(event("a", "Budget", START, BOSS, r"DESCRIPTION:One\, two\nthree")) == [
        "New event: Budget"
    ]
    assert (source.items[0].sender, source.items[0].sender_name) == ("boss@acme.example", "Boss")
    assert source.items[0].text == "When: Tue 06 Mar 2091 21:00 UTC+09:00, 30 min\n\nOne, two\nthree"
    assert await after(event("a", "Budget", START + HOUR)) == ["Moved event: Budget"]
    assert await after(event("a", "Budget", START)) == ["Moved event: Budget"]
    assert await after(event("a", "Budget", START + HOUR)) == ["Moved event: Budget"]
    assert await after(event("a", "Budget", START + HOUR, "LOCATION:Room 2")) == ["Changed event: Budget"]
    cancelled = event("a", "Budget", START + HOUR, "STATUS:CANCELLED")
    assert sorted(await after(cancelled, LUNCH)) == ["Cancelled event: Budget", "New event: Lunch"]
    assert await after(cancelled) == ["Cancelled event: Lunch"]


async def test_a_changed_series_is_one_item(after):
    await after(standup(f"EXDATE{when(START)}"), exception(START + DAY, START + DAY + HOUR))
    later = standup(f"EXDATE{when(START + HOUR)}", start=START - 30 * DAY + HOUR)
    assert await after(later, exception(START + DAY + HOUR, START + DAY)) == ["Moved series: Standup"]
    assert await after(standup(start=START - 30 * DAY + HOUR, rule="RRULE:FREQ=WEEKLY")) == [
        "Changed series: Standup"
    ]
    assert await after() == ["Cancelled series: Standup"]


async def test_one_meeting_of_a_series_is_moved_dropped_and_restored(source, after):
    await after(standup())
    assert await after(standup(), exception(START, START)) == []
    assert await after(exception(START, START + HOUR), standup()) == ["Moved event: Standup"]
    assert agenda(source, START - HOUR, 1) == [("Standup", START + HOUR)]
    assert await after(standup()) == ["Moved event: Standup"]
    assert await after(standup(f"EXDATE{when(START)}")) == ["Cancelled event: Standup"]
    assert agenda(source, START - HOUR, 1) == []
    assert await after(standup(f"EXDATE{when(START)}", f"EXDATE{when(START - 9 * DAY)}")) == []
    assert await after(standup()) == ["New event: Standup"]
    assert len({item.thread for item in source.items}) == 1


async def test_a_cancelled_series_takes_its_exceptions_with_it(source, after):
    await after(standup(), moved := exception(START, START + HOUR))
    assert await after(standup("STATUS:CANCELLED"), moved) == ["Cancelled series: Standup"]
    assert agenda(source) == []


async def test_trimmed_history_new_ids_and_old_revisions_are_no_news(after):
    ended = standup(rule="RRULE:FREQ=DAILY;COUNT=3")
    await after(event("old", "Old", NOW - 9 * DAY), ended, LUNCH, event("b", "Review", START, "SEQUENCE:10"))
    copies = event("b", "Review", START, "SEQUENCE:10"), event("b", "Draft", START + DAY, "SEQUENCE:9")
    assert await after(event("another-id", "Lunch", START), *copies) == []


async def test_events_that_share_a_uid_or_have_none_are_all_kept(after):
    await after()
    parts = (
        event("", "One", START),
        event("", "Two", START),
        event("x", "Three", START),
        event("x", "Four", NOW + HOUR),
    )
    assert len(await after(*parts)) == 4


async def test_an_unchanged_file_of_5000_events_is_not_parsed_again(site, source, after, parses):
    def events(stamp):
        return [event(n, f"Event {n}", NOW + (n - 4900) * 5 * HOUR, stamp=stamp) for n in range(5000)]

    await after(*events("20910101T000000Z"))
    await source.poll()
    assert site.statuses == [200, 304]
    cursor = source.stored_cursor
    assert await after(*reversed(events("20910305T120200Z")), etag=None) == []
    assert source.stored_cursor == cursor
    await source.restart()
    await source.poll(after=3 * 86400)
    assert parses.call_count == 1


async def test_an_alarm_is_no_part_of_its_event(after):
    def with_alarm(uid, title):
        alarm = f"BEGIN:VALARM\r\nUID:{uid}\r\nACTION:DISPLAY\r\nTRIGGER:-PT5M\r\nEND:VALARM\r\n"
        return event("a", title, START).replace("UID:a", f"{alarm}UID:a")

    await after(with_alarm("first", "Budget"))
    assert await after(with_alarm("second", "Plans")) == ["Changed event: Plans"]


async def test_an_end_beside_a_duration_is_read_as_thunderbird_writes_it(source, after):
    await after()
    await after(event("a", "Budget", START, "DURATION:PT0S"))
    assert [(item.text[-6:], item.degraded) for item in source.items] == [("30 min", "")]


async def test_a_new_stamp_or_reply_is_no_news_even_beside_news(after):
    await after(event("a", "Budget", START, "ATTENDEE:mailto:dana@acme.example"))
    replied = "ATTENDEE;PARTSTAT=ACCEPTED:mailto:dana@acme.example", "SEQUENCE:1"
    assert await after(event("a", "Budget", START, *replied, stamp="20910305T120000Z"), LUNCH) == [
        "New event: Lunch"
    ]


async def test_times_follow_their_zones_across_summer_time(source, after):
    offsets = "DTSTART:16010101T000000", "TZOFFSETFROM:+0530", "TZOFFSETTO:+0530"
    await after(
        *("BEGIN:VTIMEZONE", "TZID:Office", "BEGIN:STANDARD", *offsets, "END:STANDARD", "END:VTIMEZONE"),
        event("a", "New York", ";TZID=America/New_York:20910306T090000", "RRULE:FREQ=WEEKLY;COUNT=2"),
        event("b", "Windows", ";TZID=W. Europe Standard Time:20910306T090000", "DURATION:PT1H"),
        event("c", "Custom", ";TZID=Office:20910306T090000"),
        event("d", "Floating", ":20910306T090000"),
    )
    hours = [(title, f"{start:%d %H:%M}") for title, start in agenda(source, days=14)]
    assert hours == [
        ("Floating", "06 00:00"),
        ("Custom", "06 03:30"),
        ("Windows", "06 08:00"),
        ("New York", "06 14:00"),
        ("New York", "13 13:00"),
    ]


async def test_a_floating_time_is_in_the_calendars_zone(source, after):
    await after(
        "X-WR-TIMEZONE:Europe/Berlin",
        event("a", "Once", ":20910306T090000"),
        standup(start=":20910306T100000"),
    )
    assert [start.hour for _, start in agenda(source, days=1)] == [8, 9]


async def test_an_all_day_event_has_a_date_and_no_reminder(source, after):
    await after()
    await after(event("a", "Fair", date(2091, 3, 6), "DTEND;VALUE=DATE:20910308", "RRULE:FREQ=YEARLY"))
    assert "First meeting: Tue 06 Mar 2091, 2 days" in source.items[0].text
    assert await source.poll(after=12 * 3600 - 300) == []


async def test_a_series_is_reminded_of_once_each_time_for_months(site, source, after):
    await after(standup(f"EXDATE{when(START + DAY)}"))
    told = []
    for days in (0, 1, 2, 45, 90):
        site.clock.time = START + days * DAY - 9 * MINUTE
        told.append([item.subject for item in await source.poll(after=0)])
        await source.restart()
        await source.poll()
    assert told == [["Starting soon: Standup"], [], *[["Starting soon: Standup"]] * 3]
    assert len(source.emitted) == 4


@pytest.mark.parametrize(
    ("broken", "says"),
    [
        (event("x", "Odd", ":tomorrow"), "time could not be read"),
        (event("x", "Odd", ";TZID=Nowhere/Land:20910306T090000"), "zone is unknown"),
        (event("x", "Odd", START, "RRULE:FREQ=SOMETIMES"), "could not be"),
        (event("x", "Odd", START - 900 * DAY, "RRULE:FREQ=SECONDLY"), "repetitions"),
        (event("x", "Odd", START, "a line with no colon"), "not valid"),
        (event("x", "Odd", START).removesuffix("\r\nEND:VEVENT"), ""),
    ],
    ids=["time", "zone", "rule", "endless", "line", "unclosed"],
)
async def test_a_broken_event_is_told_once_and_hides_no_other(source, after, broken, says):
    await after()
    assert len(await after(broken, LUNCH)) == 2
    (odd,) = (item for item in source.items if item.subject.endswith("Odd"))
    assert says in odd.degraded


async def test_text_survives_a_fold_inside_a_character(site, source):
    await source.poll()
    site.serve(b"\xef\xbb\xbf" + calendar(event("a", "Café", START)).encode().replace(b"\xc3", b"\xc3\r\n "))
    assert [item.subject for item in await source.poll()] == ["New event: Café"]


@pytest.mark.parametrize(
    ("body", "failure"),
    [("", Transient), (calendar(LUNCH)[:70], Transient), (calendar("X" * 32 * MIB), NeedsOperator)],
    ids=["empty", "cut-off", "huge"],
)
async def test_a_bad_file_cancels_nothing_and_its_address_is_not_quoted(site, source, after, body, failure):
    await after(LUNCH)
    site.serve(body)
    assert isinstance(error := await failure_of(source), failure) and "private" not in str(error)
    assert await after(LUNCH) == []


async def test_in_ones_own_calendar_ones_own_events_are_only_reminded_of(site, source, after):
    await source.restart(site.table | {"addresses": ME, "remind_before": "10m"})
    await after()
    invited = event("a", "Budget", START, BOSS, f"ATTENDEE;PARTSTAT=DECLINED:mailto:{ME}")
    assert await after(LUNCH, invited) == ["New event: Budget"]
    assert source.items[0].to_me and "Your reply: no" in source.items[0].text
    assert [item.subject for item in await source.poll(after=86400 - 600)] == ["Starting soon: Lunch"]


async def test_a_reset_address_keeps_its_place_and_another_calendar_does_not(site, source, after):
    await after(LUNCH)
    await source.restart(site.table | {"url": f"{site.url}/reset.ics"})
    assert (await after(LUNCH, standup()), source.notices) == (["New series: Standup"], [])
    await source.restart(site.table | {"url": f"{site.url}/other.ics"})
    assert await after(event("z", "Theirs", START)) == []
    assert "another calendar" in source.notices[0]


@pytest.mark.parametrize(("recovering", "titles"), [(False, ["Day 1", "Lunch"]), (True, ["Day 1"])])
async def test_backfill_goes_by_the_time_of_the_last_edit(site, tmp_path, recovering, titles):
    site.show(LUNCH, *(event(n, f"Day {n}", START, f"LAST-MODIFIED{when(NOW - n * DAY)}") for n in (1, 5)))
    context = {"backfill_since": NOW - 2 * DAY, "recovering": recovering}
    async with Driver(site.table, folder=tmp_path, clock=site.clock, **context) as source:
        assert sorted(item.subject.removeprefix("New event: ") for item in await source.poll()) == titles


async def test_a_secret_that_is_no_address_says_so(source, monkeypatch):
    monkeypatch.setenv("CALENDAR", "private-nonsense")
    await source.restart({"kind": "ical", "url": {"env": "CALENDAR"}})
    failure = await failure_of(source)
    assert isinstance(failure, NeedsOperator) and "CALENDAR" in str(failure) and "private" not in str(failure)


def test_webcal_is_fetched_over_tls():
    assert IcalSettings(url="webcal://127.0.0.1:9/a.ics").request().url == "https://127.0.0.1:9/a.ics"


@pytest.mark.parametrize("keys", [{"url": "ftp://127.0.0.1/a"}, {"user": "me"}, {"remind_before": "8d"}])
def test_bad_keys_are_refused(keys):
    with pytest.raises(ValidationError):
        IcalSettings(**{"url": "http://127.0.0.1:9/"} | keys)
