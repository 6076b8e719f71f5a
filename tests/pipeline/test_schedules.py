"""When sources are polled, what a reload keeps, and what retention removes."""

from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import anyio
import pytest

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd.pipeline.scheduler import Stage
from heartbeatd.store.database import DATABASE
from tests.support.rig import BOSS, PHONE

BERLIN = ZoneInfo("Europe/Berlin")


def polled(rig, feed="mail"):
    return [f"{moment.astimezone(BERLIN):%d %H:%M}" for moment in rig.feeds[feed].polls]


async def test_polls_keep_their_interval_with_a_little_jitter(rig):
    await rig.start(sources={"mail": {"every": "5 min"}})
    await rig.run("2h")
    waits = [(later - earlier).total_seconds() for earlier, later in pairwise(rig.feeds["mail"].polls)]
    assert waits == pytest.approx([300] * len(waits), abs=3)
    assert sum(waits) == pytest.approx(300 * len(waits), abs=3)
    assert len(set(waits)) > 2


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (datetime(2027, 3, 26, 12, tzinfo=UTC), ["26 13:00", "27 02:30", "28 03:00", "29 02:30"]),
        (datetime(2027, 10, 29, 12, tzinfo=UTC), ["29 14:00", "30 02:30", "31 02:30", "01 02:30"]),
    ],
    ids=["spring", "autumn"],
)
async def test_cron_fires_once_a_day_across_a_change_of_the_clocks(rig, start, expected):
    rig.clock.time = start.timestamp()
    await rig.start(daemon={"timezone": "europe/berlin"}, sources={"mail": {"cron": "30 2 * * *"}})
    await rig.run("3d")
    assert polled(rig) == expected


@pytest.mark.parametrize("restart", [False, True])
async def test_times_missed_in_a_suspend_or_downtime_are_made_up_once(rig, restart):
    await rig.start(daemon={"timezone": "Europe/Berlin"}, sources={"mail": {"cron": "0 9 * * *"}})
    await rig.run("1m")
    rig.skip("3d")
    if restart:
        await rig.start()
    await rig.run("1d")
    assert polled(rig) == ["01 13:00", "04 13:01", "05 09:00"]


async def test_a_restart_or_a_reload_keeps_the_schedule(rig):
    await rig.start(sources={"mail": {"every": "1h"}})
    await rig.run("20m")
    await rig.start()
    await rig.reload(rules={"keywords": ["urgent"]}, sources={"chat": {"kind": "scripted", "feed": "chat"}})
    await rig.run("39m")
    assert [len(polled(rig)), len(polled(rig, "chat")) > 30] == [1, True]
    rig.publish("urgent", bulk=True)
    await rig.run("2m")
    assert rig.verdicts() == ["rule"]


async def test_a_reload_tries_a_failing_source_at_once(rig):
    await rig.start()
    rig.feeds["mail"].outage = NeedsOperator("no token")
    await rig.run("1h")
    rig.feeds["mail"].outage = None
    await rig.reload()
    assert rig.logged("source_recovered")


async def test_a_source_pointed_elsewhere_takes_a_new_baseline(rig):
    await rig.start(sources={"mail": {"every": "1h"}})
    old = rig.publish(feed="other")
    await rig.reload(sources={"mail": {"feed": "other"}})
    new = rig.publish(feed="other")
    await rig.run("2h")
    assert [rig.times_told(old), rig.times_told(new)] == [0, 1]


async def test_a_removed_source_still_delivers_and_is_restored_with_its_cursor(rig):
    await rig.start(agent={"batch_wait": "10m"}, sources={"mail": {"notify": {"urls": ["test://own"]}}})
    queued = rig.publish()
    await rig.run("2m")
    await rig.reload(sources={"mail": None})
    polls, meanwhile = len(polled(rig)), rig.publish()
    await rig.run("1h")
    assert [len(polled(rig)), rig.times_told(queued, "test://own")] == [polls, 1]
    assert rig.json("status")["sources"] == []
    await rig.reload(sources={"mail": {"kind": "scripted"}})
    await rig.run("11m")
    assert rig.times_told(meanwhile) == 1


async def test_a_removed_source_keeps_its_destination_and_its_gates_across_a_restart(rig):
    api = rig.models()
    private = {"agent": False, "triage": False, "notify": {"urls": ["test://own"]}}
    await rig.start(agent={"batch_wait": "10m"}, sources={"mail": private})
    item = rig.publish()
    await rig.run("2m")
    assert await rig.once(sources={"mail": None})
    assert [api.requests, rig.times_told(item, "test://own"), len(rig.sent)] == [[], 1, 1]


@pytest.mark.parametrize("recoverable", [True, False])
async def test_a_removed_seats_items_go_to_that_seat_or_are_reported(rig, recoverable):
    (context := rig.folder / "sales.md").touch()
    await rig.start(
        seats={"sales": {"notify": {"urls": ["test://sales"]}, "agent": {"context": "sales.md"}}},
        sources={"leads": {"kind": "scripted", "feed": "leads", "seat": "sales"}},
    )
    rig.send_faults["test://sales"] = Transient("away")
    lead = rig.publish(feed="leads")
    await rig.run("2m")
    rig.send_faults.clear()
    if not recoverable:
        context.unlink()
    assert await rig.once(seats=None, sources={"leads": None}) == recoverable
    assert [rig.times_told(lead, "test://sales"), rig.times_told(lead)] == [recoverable, 0]
    assert recoverable or "seat erase sales" in rig.sent[0].body


async def test_a_poll_in_flight_during_a_reload_completes(rig):
    async def reload_meanwhile():
        await rig.pipeline.reconfigure(rig.write_config(sources={"mail": {"every": "2m"}}))

    await rig.start()
    rig.feeds["mail"].faults.append(reload_meanwhile)
    item = rig.publish()
    await rig.run("10m30s")
    assert [rig.times_told(item), len(polled(rig))] == [1, 6]


async def test_a_paused_source_shows_its_reason_and_age_and_catches_up(rig):
    await rig.start()
    await rig.reload(sources={"mail": {"paused": "on holiday"}})
    item = rig.publish()
    await rig.run("2d")
    await rig.start()
    assert "for 2d: on holiday" in rig.cli("status").out
    assert len(polled(rig)) == 1
    await rig.reload(sources={"mail": {"paused": None}})
    await rig.run("1m")
    assert rig.times_told(item) == 1


async def test_a_hung_source_delays_no_other_and_a_clock_set_back_stalls_nothing(rig):
    await rig.start(sources={"chat": {"kind": "scripted", "feed": "chat"}})
    hung, delivered = anyio.Event(), anyio.Event()

    async def hang():
        hung.set()
        await anyio.sleep_forever()

    rig.feeds["mail"].faults.append(hang)
    rig.send_faults[PHONE] = lambda body: delivered.set()
    rig.skip("2m")
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(rig.pipeline.scheduler.serve, 0)
            await hung.wait()
            await anyio.wait_all_tasks_blocked()
            rig.publish(feed="chat", sender=BOSS)
            rig.clock.time -= 3600
            rig.pipeline.scheduler.schedule(Stage.FLUSH_POLLS)
            await delivered.wait()
            rig.pipeline.scheduler.stop()


async def test_keep_prunes_text_but_not_pending_work_or_counts(rig):
    await rig.start(daemon={"keep": "2d"})
    rig.publish("delivered-words")
    await rig.run("2m")
    rig.send_faults[PHONE] = Transient("away")
    pending = rig.publish("pending-words")
    await rig.run("3d")
    rig.send_faults.clear()
    stored = b"".join(file.read_bytes() for file in (rig.folder / "state").iterdir())
    assert [b"delivered-words" in stored, b"pending-words" in stored] == [False, True]
    await rig.run("10m")
    assert rig.times_told(pending) == 1
    assert rig.json("report")["counts"]["triage"] == 2


async def test_a_short_keep_does_not_empty_the_digest(rig):
    await rig.start(daemon={"keep": 0}, notify={"digest": "08:00"})
    slept = rig.publish(bulk=True)
    await rig.run("1d")
    assert [rig.times_told(slept), rig.json("items")] == [1, []]


async def test_a_year_of_quiet_polling_adds_only_its_daily_counts(rig):
    await rig.once(sources={"mail": {"every": "2h"}})
    database = rig.folder / "state" / DATABASE
    before = database.stat().st_size
    await rig.start()
    await rig.run("365d")
    await rig.stop()
    assert database.stat().st_size - before <= 366 * 100
