"""`expect_by`. The rig starts on Monday 1 March 2027 at noon."""

from datetime import UTC, datetime, time

import pytest

from heartbeatd.adapter import Transient
from heartbeatd.config.files import ConfigError


async def start(rig, zone="UTC", **keys):
    await rig.start(
        daemon={"timezone": zone}, sources={"mail": {"expect_by": "09:00", "every": "7h", **keys}}
    )


def misses(rig):
    return [sent for sent in rig.sent if "nothing came" in sent.title]


def days(rig):
    return [sent.title.rpartition("by ")[2] for sent in misses(rig)]


@pytest.mark.parametrize("deadline", ["09:00", time(9), "0 9 * * *"])
async def test_every_missed_period_is_told_at_its_deadline_past_the_models(rig, deadline):
    api = rig.models()
    await start(rig, expect_by=deadline)
    await rig.run("2d")
    assert [f"{sent.at:%a %H:%M}" for sent in misses(rig)] == ["Tue 09:00", "Wed 09:00"]
    assert api.requests == []
    rig.publish()
    await rig.run("2d")
    assert days(rig) == ["Tue 2 Mar 09:00", "Wed 3 Mar 09:00", "Fri 5 Mar 09:00"]
    assert [sent.extras.level for sent in rig.sent if "heard from again" in sent.title] == ["low"]


async def test_what_came_since_the_last_poll_is_in_time_and_counts_once(rig):
    await start(rig, every="30d")
    await rig.run("20h59m")
    rig.publish()
    await rig.run("25h")
    assert days(rig) == ["Wed 3 Mar 09:00"]


async def test_downtime_is_judged_by_the_items_dates(rig):
    await start(rig)
    await rig.stop()
    rig.publish(at=datetime(2027, 3, 3, 4, tzinfo=UTC))
    rig.skip("4d")
    await rig.start()
    await rig.run("1h")
    (sent,) = misses(rig)
    assert "Missed: Tue 2 Mar 09:00, Thu 4 Mar 09:00, Fri 5 Mar 09:00." in sent.body
    await rig.start()
    await rig.run("1h")
    assert len(misses(rig)) == 1


async def test_nothing_is_told_until_the_source_can_be_read(rig):
    await start(rig)
    rig.feeds["mail"].outage = Transient("down")
    rig.publish()
    await rig.run("1d")
    rig.feeds["mail"].outage = None
    await rig.run("12h")
    assert days(rig) == []
    await rig.run("12h")
    assert days(rig) == ["Wed 3 Mar 09:00"]


@pytest.mark.parametrize(
    ("first", "deadline", "told"),
    [
        ("2027-03-26", "09:00", ["27 08:00", "28 07:00", "29 07:00"]),
        ("2027-03-26", "02:30", ["27 01:30", "28 01:00", "29 00:30"]),
        ("2027-10-29", "02:30", ["30 00:30", "31 00:30", "01 01:30"]),
    ],
)
async def test_a_change_of_the_clocks_keeps_one_deadline_a_day(rig, first, deadline, told):
    rig.clock.time = datetime.fromisoformat(f"{first}T12:00Z").timestamp()
    await start(rig, "Europe/Berlin", expect_by=deadline, every="20m")
    await rig.run("3d")
    assert [f"{sent.at:%d %H:%M}" for sent in misses(rig)] == told


async def test_a_pause_misses_nothing_and_an_edit_keeps_what_came(rig):
    await start(rig, paused=True)
    await rig.run("3d")
    await rig.reload(sources={"mail": {"paused": None}})
    rig.publish()
    await rig.run("8h")
    await rig.reload(sources={"mail": {"expect_by": "10:00"}})
    await rig.run("40h")
    assert days(rig) == ["Sat 6 Mar 10:00"]


@pytest.mark.parametrize(
    ("value", "says"), [("9am", "time of day"), (9, "time of day"), ("0 25 * * *", "cron")]
)
async def test_a_wrong_deadline_is_refused(rig, value, says):
    with pytest.raises(ConfigError, match=says):
        rig.write_config(sources={"mail": {"expect_by": value}})
