"""A clock that is set back, a database that takes no write, and a login page in the phone's place."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import anyio
import pytest

from heartbeatd.adapter import RetryAt, Transient
from heartbeatd.daemon.outage import Outage
from heartbeatd.notify.send import Unconfirmed
from heartbeatd.pipeline.scheduler import Stage
from heartbeatd.store.database import DATABASE
from tests.fakes.phone import FakePhone
from tests.fakes.server import Response
from tests.support.rig import BOSS, PHONE


async def set_back(rig, seconds):
    """Only an agenda that is being served notices."""
    agenda = rig.pipeline.scheduler
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agenda.serve, 30)
        await anyio.wait_all_tasks_blocked()
        rig.clock.time -= seconds
        agenda.schedule(Stage.FLUSH_POLLS)
        await anyio.wait_all_tasks_blocked()
        agenda.stop()


async def test_a_clock_set_back_during_a_poll_does_not_stop_the_source_for_an_hour(rig):
    async def set_back():
        rig.clock.time -= 3600

    await rig.start()
    feed = rig.feeds["mail"]
    feed.faults.append(set_back)
    await rig.run("5m")
    stepped, following = feed.polls[1:3]
    assert (following - stepped).total_seconds() < 120 - 3600


async def test_a_clock_set_back_does_not_lengthen_the_hold_on_messages(rig):
    await rig.start(notify={"max_per_hour": 1})
    rig.publish()
    await rig.run("2m")
    await set_back(rig, 3600)
    item = rig.publish()
    await rig.run("59m")
    assert rig.times_told(item) == 1


async def test_a_clock_set_back_does_not_lengthen_a_sources_rate_limit(rig):
    await rig.start()
    rig.feeds["mail"].faults.append(RetryAt("slow down", rig.clock.utc() + timedelta(minutes=10)))
    await rig.run("2m")
    item = rig.publish(sender=BOSS)
    await set_back(rig, 3600)
    await rig.run("7m")
    assert rig.times_told(item) == 0
    await rig.run("2m")
    assert rig.times_told(item) == 1


async def test_a_clock_set_back_does_not_lengthen_the_backoff_of_a_source_that_has_long_failed(rig):
    await rig.start()
    rig.feeds["mail"].faults.extend([Transient("down")] * 100)
    await rig.run("2h")
    rig.feeds["mail"].faults.clear()
    item = rig.publish(sender=BOSS)
    await set_back(rig, 3600)
    await rig.run("17m")
    assert rig.times_told(item) == 1


async def test_a_clock_set_back_does_not_lengthen_the_agents_rate_limit(rig):
    api = rig.models()
    await rig.start()
    api.faults.append(Response({"error": {"type": "rate_limit_error"}}, 429, {"Retry-After": "120"}))
    item = rig.publish(sender=BOSS)
    await rig.run("70s")
    assert rig.times_told(item) == 0
    await set_back(rig, 3600)
    await rig.run("3m")
    assert [sent.body.count("See to") for sent in rig.sent] == [1]


async def test_a_clock_set_back_does_not_put_off_the_fallback_for_an_hour(rig):
    rig.models().outage = Response("down", 503)
    await rig.start()
    item = rig.publish(sender=BOSS)
    await rig.run("3m")
    await set_back(rig, 3600)
    await rig.run("16m")
    assert rig.times_told(item) == 1


@pytest.mark.parametrize("owner_has_a_phone", [True, False])
async def test_a_locked_database_is_told_to_the_owner_or_else_to_every_seat(rig, owner_has_a_phone):
    owner, sales = rig.serve(FakePhone()), rig.serve(FakePhone())
    await rig.start(
        notify={"urls": [owner.apprise_url] * owner_has_a_phone},
        seats={"sales": {"notify": {"urls": [sales.apprise_url]}}},
    )
    outage, ends = Outage(rig.pipeline.runtime), rig.clock.now() + 200
    rig.db.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect(rig.folder / "state" / DATABASE)) as other:

        async def wait_out(why):
            await outage.wait_out(why)
            if rig.clock.now() > ends:
                other.rollback()

        rig.pipeline.runtime.store.wait_out = wait_out
        other.execute("BEGIN IMMEDIATE")
        await rig.run("5m")
    told = [phone.times_told("database is failing") for phone in (owner, sales)]
    assert told == ([1, 0] if owner_has_a_phone else [0, 1])


async def test_a_message_that_may_have_arrived_is_repeated_seldom_and_holds_up_no_other(rig):
    await rig.start(sources={"mail": {"every": "5m"}})
    tried = []
    rig.send_faults[PHONE] = lambda body: tried.append(body) or Unconfirmed("a web page answered")
    first = rig.publish("first", sender=BOSS)
    await rig.run("12h")
    assert 12 < len(tried) < 26
    second = rig.publish("second", sender=BOSS)
    await rig.run("6m")
    assert any("second" in body for body in tried)
    rig.send_faults.clear()
    await rig.run("75m")
    assert [rig.times_told(first), rig.times_told(second)] == [1, 1]
