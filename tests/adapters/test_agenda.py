"""Every calendar kind gives the day's agenda from its stored cursor."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.driver import Clock, Driver
from tests.worlds import world as make_world

pytestmark = pytest.mark.parametrize("kind", ["calendar", "ical", "outlook"])
NOON = datetime(2091, 3, 5, 12, tzinfo=UTC)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def world(kind, tmp_path):
    clock = Clock()
    clock.time = NOON
    with make_world(kind, tmp_path, clock) as world:
        yield world


@pytest.fixture
async def source(world, tmp_path):
    async with Driver(world.calendar_table, folder=tmp_path, clock=world.server.clock) as source:
        yield source


def agenda(source, day=5, zone="UTC"):
    start = datetime(2091, 3, day, tzinfo=ZoneInfo(zone))
    return source.agenda(start, start + DAY)


def titles(source, *args):
    return [one.title for one in agenda(source, *args)]


async def test_the_day_is_listed_in_order_with_no_request(world, source):
    world.schedule("Review", NOON + 2 * HOUR, place="Room 2")
    world.schedule("Breakfast", NOON - 4 * HOUR)
    world.schedule("Offsite", NOON.date())
    world.schedule("Declined", NOON, declined=True)
    world.schedule("Yesterday", NOON - DAY)
    world.schedule("Tomorrow", NOON + DAY)
    await source.poll()
    world.server.requests.clear()
    offsite, breakfast, review = agenda(source)
    assert (offsite.title, offsite.all_day, offsite.end - offsite.start) == ("Offsite", True, DAY)
    assert (breakfast.title, breakfast.all_day) == ("Breakfast", False)
    assert (review.start, review.end, review.place) == (NOON + 2 * HOUR, NOON + 2.5 * HOUR, "Room 2")
    assert review.link.startswith("https://") and review.organizer == "boss@acme.example"
    assert (titles(source, 6), world.server.requests) == (["Tomorrow"], [])


async def test_a_date_is_the_same_day_in_every_zone_and_a_time_is_not(world, source):
    world.schedule("Holiday", NOON.date())
    world.schedule("Call", NOON + 2 * HOUR)
    await source.poll()
    assert titles(source, 5, "Pacific/Kiritimati") == ["Holiday"]
    assert [(one.title, one.start.hour) for one in agenda(source, 6, "Pacific/Kiritimati")] == [("Call", 4)]
    assert titles(source, 5, "Pacific/Pago_Pago") == ["Holiday", "Call"]
    assert titles(source, 4, "Pacific/Pago_Pago") == []


async def test_it_follows_changes_and_the_passing_days(world, source):
    world.schedule("Standup", NOON - 9 * DAY, daily=True)
    await source.poll()
    world.schedule("Added", NOON + HOUR)
    await source.poll()
    assert titles(source) == ["Standup", "Added"]
    await source.poll(after=20 * 86400)
    assert titles(source, 25) == titles(source, 26) == ["Standup"]


async def test_a_day_that_the_cursor_does_not_cover_is_not_called_free(source):
    await source.poll()
    assert agenda(source) == []
    assert source.agenda(NOON + 90 * DAY, NOON + 91 * DAY) is None
