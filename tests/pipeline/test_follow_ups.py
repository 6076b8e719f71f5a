"""What came of each told item, and what happens to one that the owner dealt with while it waited."""

from datetime import timedelta

import anyio
import pytest

from heartbeatd.adapter import RetryAt, Transient
from tests.support.rig import BOSS, OPUS
from tests.support.scripted import Scripted

NIGHT = {"digest": "18:00", "quiet_hours": "11:00-15:00"}


@pytest.fixture
def looks(monkeypatch):
    """The thread of each item that a source is asked about."""
    asked, answered = [], Scripted.answered

    async def counting(self, item):
        asked.append(item.thread)
        return await answered(self, item)

    monkeypatch.setattr(Scripted, "answered", counting)
    return asked


def reply(rig, thread):
    rig.feeds["mail"].replies[thread] = rig.clock.utc()


def acted(rig, source="mail"):
    return next(line["acted"] for line in rig.json("report")["sources"] if line["name"] == source)


def interruptions(rig, item):
    return sum(item.subject in sent.text for sent in rig.sent if sent.extras.level != "low")


async def test_report_shows_the_share_that_was_acted_on_from_a_few_looks(rig, looks):
    await rig.start(sources={"mail": {"every": "10m"}, "job": {"kind": "scripted", "feed": "job"}})
    rig.publish(thread="a"), rig.publish(thread="b"), rig.publish(feed="job")
    await rig.run("2h")
    reply(rig, "a")
    await rig.start(sources={"job": {"every": "1h"}})
    await rig.run("9d")
    assert [looks.count("a"), looks.count("b")] == [2, 5]
    found = acted(rig)
    assert [found["known"], found["items"], found["share"], found["unknown"]] == [2, 1, 0.5, 0]
    assert 3 * 3600 <= found["mean_seconds"] <= 3.4 * 3600
    assert [acted(rig, "job")["share"], acted(rig, "job")["unknown"]] == [None, 1]
    shown = rig.cli("report").out
    assert "50% in 3h" in shown
    assert "unknown" in next(line for line in shown.split("ACTED ON")[1].splitlines() if "job" in line)
    (first,) = (item for item in rig.json("items") if item["thread"] == "a")
    assert "you replied" in rig.cli("why", str(first["id"])).out


async def test_a_source_is_named_once_its_messages_have_all_been_left(rig):
    await rig.start(sources={"mail": {"every": "10m"}})
    for number in range(5):
        rig.publish(thread=f"t{number}")
    await rig.run("5h")
    assert rig.json("report")["never_acted_on"] == {}
    await rig.run("1d")
    assert "mail: none of its 5 messages was acted on" in rig.cli("report").out
    reply(rig, "t0")
    await rig.run("3d")
    assert rig.json("report")["never_acted_on"] == {}


async def test_a_failed_look_fails_no_source_and_a_rate_limit_is_kept(rig, looks):
    await rig.start()
    rig.feeds["mail"].replies |= {
        "broken": Transient("away"),
        "limited": RetryAt("slow down", rig.clock.utc() + timedelta(hours=2)),
    }
    rig.publish(thread="broken"), rig.publish(thread="limited"), rig.publish(thread="fine")
    await rig.run("110m")
    assert looks == ["broken", "limited"]
    reply(rig, "limited")
    await rig.run("20m")
    assert looks == ["broken", "limited", "limited", "fine"]
    assert not rig.logged("source_failing")
    assert [acted(rig)[key] for key in ("known", "items", "unknown")] == [2, 1, 1]


async def test_what_was_answered_in_quiet_hours_costs_no_call_and_is_in_the_digest(rig):
    rig.models()
    await rig.start(notify=NIGHT)
    answered, left = rig.publish(thread="a"), rig.publish(thread="b")
    await rig.run("170m")
    reply(rig, "a")
    await rig.run("11m")
    assert [interruptions(rig, answered), interruptions(rig, left)] == [0, 1]
    assert [[item["subject"] for item in call.request["items"]] for call in rig.calls(OPUS)] == [
        [left.subject]
    ]
    await rig.run("4h")
    assert f"Dealt with: colleague@acme.example: {answered.subject}" in rig.sent[-1].body
    assert acted(rig)["dealt_with"] == 1
    assert [item["subject"] for item in rig.json("items", "--outcome", "dealt_with")] == [answered.subject]


async def test_a_snoozed_item_is_checked_when_its_snooze_ends(rig):
    await rig.start(notify={"digest": "18:00"})
    rig.cli("snooze", "--source", "mail", "--for", "1h")
    item = rig.publish(thread="a")
    await rig.run("30m")
    reply(rig, "a")
    await rig.run("6h")
    assert [interruptions(rig, item), rig.times_told(item)] == [0, 1]


async def test_a_late_catch_that_was_answered_is_not_sent(rig):
    rig.models()
    await rig.start(notify={"digest": "18:00"}, audit={"rate": 1.0, "wait": "1h"})
    answered, left = (rig.publish("noise that matters", thread=thread) for thread in "ab")
    await rig.run("30m")
    reply(rig, "a")
    await rig.run("6h")
    assert [interruptions(rig, answered), interruptions(rig, left), rig.times_told(answered)] == [0, 1, 1]
    report = rig.json("report")
    assert [report["notified"], report["needed"]["at_once"], report["needed"]["late"]] == [1, 0, 1]
    assert report["needed"]["mean_delay_s"] == report["needed"]["longest_delay_s"]


async def test_an_item_in_the_outbox_is_taken_out_and_the_agent_is_not_told_that_it_was_sent(rig):
    rig.models()
    await rig.start(notify={"digest": "18:00"})
    rig.send_faults["test://phone"] = Transient("down")
    item = rig.publish(thread="a")
    await rig.run("5m")
    reply(rig, "a")
    await rig.run("15m")
    rig.send_faults.clear()
    rig.publish(thread="a")
    await rig.run("6h")
    assert [interruptions(rig, item), rig.times_told(item)] == [0, 1]
    assert item.subject not in str(rig.calls(OPUS)[-1].request)
    assert "Of 1 item that needed you, 1 came at once" in rig.cli("report").out


CASES = {
    "a VIP": ({"sender": BOSS}, {}),
    "severe": ({"severe": True}, {}),
    "urgent": ({}, {"sources": {"mail": {"urgent": True}}}),
    "no digest to list it": ({}, {"notify": {"digest": False}}),
}


@pytest.mark.parametrize(("fields", "tables"), CASES.values(), ids=CASES)
async def test_some_items_are_delivered_all_the_same(rig, fields, tables):
    rig.write_config(notify={"digest": "18:00"})
    await rig.start(**tables)
    rig.send_faults["test://phone"] = Transient("down")
    item = rig.publish(thread="a", **fields)
    await rig.run("5m")
    reply(rig, "a")
    await rig.run("30m")
    rig.send_faults.clear()
    await rig.run("10m")
    assert interruptions(rig, item) == 1


@pytest.mark.parametrize("doubt", ["the look fails", "the source is down", "the reply came first"])
async def test_in_doubt_it_is_delivered_on_time(rig, doubt):
    await rig.start(notify=NIGHT)
    reply(rig, "a")
    item = rig.publish(thread="a", at=rig.clock.utc() - timedelta(minutes=20))
    await rig.run("1h")
    if doubt == "the look fails":
        rig.feeds["mail"].replies["a"] = Transient("away")
    elif doubt == "the source is down":
        reply(rig, "a")
        rig.feeds["mail"].outage = Transient("away")
    await rig.run("2h")
    assert interruptions(rig, item) == 1


async def test_a_look_that_hangs_is_abandoned(rig, monkeypatch):
    await rig.start(notify=NIGHT, sources={"mail": {"timeout": "1s"}})
    monkeypatch.setattr(Scripted, "answered", lambda *_: anyio.sleep_forever())
    item = rig.publish(thread="a")
    await rig.run("3h1m")
    assert [interruptions(rig, item), len(rig.logged("follow_up_failed"))] == [1, 1]
    assert not rig.logged("source_failing")


async def test_a_fresh_item_is_not_checked(rig, looks):
    await rig.start(notify={"digest": "18:00"})
    item = rig.publish(thread="a")
    await rig.run("90s")
    assert [interruptions(rig, item), looks] == [1, []]


async def test_run_once_checks_too(rig):
    await rig.once(notify=NIGHT)
    answered, left = rig.publish(thread="a"), rig.publish(thread="b")
    await rig.once()
    rig.skip("1h")
    reply(rig, "a")
    rig.skip("3h")
    assert await rig.once()
    assert [interruptions(rig, answered), interruptions(rig, left)] == [0, 1]


async def test_a_watched_item_is_delivered_all_the_same(rig):
    await rig.start(notify=NIGHT)
    rig.cli("watch", "--sender", "colleague@acme.example")
    item = rig.publish(thread="a")
    await rig.run("1h")
    reply(rig, "a")
    await rig.run("3h")
    assert interruptions(rig, item) == 1


@pytest.mark.parametrize("waits", [False, True])
async def test_a_threshold_that_clears_counts_and_is_withdrawn_if_it_waited(rig, waits):
    rows = rig.folder / "rows.json"
    rows.write_text('[{"disk": "sda", "used": 97}]')
    disks = {
        "kind": "command",
        "command": ["cat", str(rows)],
        "id": "disk",
        "where": "used > 90",
        "every": "30m",
    }
    await rig.start(notify=NIGHT if waits else {"digest": "18:00"}, sources={"disks": disks})
    await rig.run("20m")
    assert "disks, 1 row: disk sda" in rig.cli("brief").out
    rows.write_text('[{"disk": "sda", "used": 40}]')
    await rig.run("6h")
    assert "sda" not in str(rig.json("brief")["thresholds"])
    found = acted(rig, "disks")
    assert [found["items"], found["dealt_with"]] == [not waits, waits]
    assert [sent.extras.level for sent in rig.sent] == (["low"] if waits else ["normal", "low"])
    assert ("Dealt with: disks" in rig.sent[-1].body) == waits


async def test_an_alert_stands_in_the_brief_until_it_is_resolved(rig):
    await rig.start()
    rig.publish(subject="Disk full", problem="disk")
    await rig.run("1h")
    assert [one["detail"] for one in rig.json("brief")["thresholds"]["entries"]] == ["Disk full"]
    assert acted(rig)["share"] == 0
    rig.publish(resolves="disk")
    await rig.run("5m")
    assert [rig.json("brief")["thresholds"]["entries"], acted(rig)["share"]] == [[], 1]
    assert acted(rig)["mean_seconds"] == pytest.approx(3600, abs=90)
