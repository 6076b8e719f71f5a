"""Promises 1 to 3: nothing is lost, nothing is paid for twice, and a quiet tick is free."""

import asyncio
import sqlite3
from contextlib import suppress

import anyio
import pytest

from heartbeatd.adapter import Transient
from heartbeatd.notify.send import Rejected
from heartbeatd.store.database import DATABASE, StateError
from tests.fakes.messages import OVERLOADED
from tests.fakes.server import HANG
from tests.support.rig import BOSS, HAIKU, OPUS, PHONE, judge


async def test_the_baseline_emits_nothing_and_news_arrives_once(rig):
    rig.models()
    old = rig.publish()
    await rig.start()
    news = rig.publish(url="https://mail.example/1")
    await rig.run("5m")
    await rig.start()
    await rig.run("5m")
    assert [rig.times_told(old), rig.times_told(news)] == [0, 1]
    assert [len(rig.calls(HAIKU)), len(rig.calls(OPUS))] == [1, 1]
    assert f"See to {news.subject}\n#1\nhttps://mail.example/1" in rig.sent[0].body


async def test_backfill_emits_what_is_there(rig):
    old = rig.publish()
    assert await rig.once(sources={"mail": {"backfill": True}})
    assert rig.times_told(old) == 1


async def test_a_repeated_id_is_one_item_even_after_its_text_is_pruned(rig):
    await rig.start(daemon={"keep": "1h"})
    first = rig.publish(id="same")
    rig.publish(id="same")
    await rig.run("3h")
    assert rig.json("items") == []
    rig.publish(id="same")
    await rig.run("5m")
    assert [rig.times_told(first), len(rig.sent)] == [1, 1]


async def test_a_cursor_is_not_committed_without_its_items(rig):
    await rig.start()
    rig.db.execute("CREATE TRIGGER fault BEFORE INSERT ON bodies BEGIN SELECT raise(ABORT, 'no'); END")
    item = rig.publish()
    await rig.pipeline.scheduler.skip_to(rig.clock.now() + 70)
    rig.db.execute("DROP TRIGGER fault")
    assert await rig.once()
    assert rig.times_told(item) == 1


async def test_items_are_not_committed_without_their_cursor(rig):
    await rig.start()
    rig.db.execute("CREATE TRIGGER fault BEFORE INSERT ON cursors BEGIN SELECT raise(ABORT, 'no'); END")
    rig.publish()
    await rig.pipeline.scheduler.skip_to(rig.clock.now() + 70)
    assert rig.logged("internal_error")
    assert rig.json("items") == []


@pytest.mark.parametrize("stage", [HAIKU, OPUS, PHONE])
async def test_a_crash_inside_any_call_repeats_only_that_call(rig, stage):
    def answer(request, body):
        if body["model"] == stage and not crash.cancel_called:
            loop.call_soon_threadsafe(crash.cancel)
            return HANG
        return judge(request, body)

    def send(_body):
        raise KeyboardInterrupt

    loop = asyncio.get_running_loop()
    rig.models(answer)
    await rig.start()
    item = rig.publish()
    rig.send_faults[PHONE] = send
    with anyio.CancelScope() as crash, suppress(KeyboardInterrupt):
        await rig.run("5m")
    assert not rig.sent
    rig.send_faults.clear()
    assert await rig.once()
    assert [rig.times_told(item), len(rig.calls(HAIKU)), len(rig.calls(OPUS))] == [1, 1, 1]


async def test_a_retry_is_the_same_request_across_restarts(rig):
    api = rig.models()
    await rig.start(triage={"kind": "builtin"})
    first = rig.publish()
    api.outage = OVERLOADED
    assert not await rig.once()
    rig.skip("1m")
    second = rig.publish()
    api.outage = None
    assert await rig.once()
    failed, retried, later = (request.body for request in api.requests)
    assert failed == retried != later
    assert [rig.times_told(first), rig.times_told(second)] == [1, 1]


async def test_each_destination_is_retried_alone_until_it_takes_the_message(rig):
    await rig.start(notify={"urls": [PHONE, "test://desk"]})
    rig.send_faults["test://desk"] = Transient("no route")
    item = rig.publish(sender=BOSS)
    await rig.run("2d")
    await rig.start()
    assert [rig.times_told(item), rig.times_told(item, "test://desk")] == [1, 0]
    assert "notify url 2" in rig.sent[1].title
    rig.send_faults.clear()
    await rig.run("10m")
    assert [rig.times_told(item), rig.times_told(item, "test://desk")] == [1, 1]
    assert rig.json("status")["queue"]["outbox"] == 0


async def test_mending_a_wrong_url_delivers_what_waited(rig):
    await rig.start(notify={"urls": ["test://typo"]})
    rig.send_faults["test://typo"] = Transient("no route")
    item = rig.publish()
    await rig.run("1h")
    await rig.reload(notify={"urls": [PHONE]})
    assert rig.times_told(item) == 1


async def test_a_message_that_a_service_rejects_blocks_no_other(rig):
    await rig.start()
    rig.send_faults[PHONE] = Transient("no route")
    poison = rig.publish("poison", sender=BOSS)
    await rig.run("2m")
    before = rig.publish(sender=BOSS)
    await rig.run("2m")
    rig.send_faults[PHONE] = lambda body: "poison" in body and Rejected("HTTP 400")
    await rig.run("20m")
    after = rig.publish(sender=BOSS)
    await rig.run("70s")
    assert [rig.times_told(item) for item in (poison, before, after)] == [1, 1, 1]


async def test_a_locked_database_is_waited_out_and_no_verdict_is_bought_twice(rig):
    def lock_during_the_call(request, body):
        if body["model"] == HAIKU:
            other.execute("BEGIN IMMEDIATE")
        return judge(request, body)

    async def unlock(_why):
        other.execute("ROLLBACK")

    rig.models(lock_during_the_call)
    await rig.start()
    rig.db.execute("PRAGMA busy_timeout = 0")
    other = sqlite3.connect(rig.folder / "state" / DATABASE, isolation_level=None, check_same_thread=False)
    rig.pipeline.runtime.store.wait_out = unlock
    item = rig.publish()
    await rig.run("5m")
    other.close()
    assert [rig.times_told(item), len(rig.calls(HAIKU))] == [1, 1]


async def test_a_full_disk_stops_a_single_run_and_loses_nothing(rig):
    await rig.start()
    rig.db.execute("PRAGMA max_page_count = 1")
    item = rig.publish("long " * 3000)
    with pytest.raises(StateError, match="full"):
        await rig.run("2m")
    assert await rig.once()
    assert rig.times_told(item) == 1


async def test_quiet_ticks_call_no_model_and_sync_no_disk(rig):
    api = rig.models()
    await rig.start(audit={"rate": 0.05}, notify={"digest": None})
    await rig.run("10s")
    statements = []
    rig.db.set_trace_callback(statements.append)
    await rig.run("1d")
    assert len(rig.feeds["mail"].polls) == pytest.approx(1441, abs=2)
    assert api.requests == rig.sent == []
    assert rig.db.execute("PRAGMA synchronous").fetchone()[0] == 1
    assert not [statement for statement in statements if "synchronous = FULL" in statement]


async def test_every_page_is_read_in_one_poll(rig):
    await rig.start(sources={"mail": {"every": "1h"}})
    rig.feeds["mail"].page = 2
    items = [rig.publish() for _ in range(7)]
    await rig.run("61m")
    assert [rig.times_told(item) for item in items] == [1] * 7
    assert len(rig.sent) == 1


async def test_editing_a_url_does_not_send_its_messages_again(rig):
    await rig.start(notify={"urls": ["test://before", "test://dead"]})
    rig.send_faults["test://dead"] = Transient("no route")
    item = rig.publish()
    await rig.run("5m")
    await rig.reload(notify={"urls": [PHONE, "test://dead"]})
    await rig.run("5m")
    assert [rig.times_told(item, "test://before"), rig.times_told(item)] == [1, 0]
