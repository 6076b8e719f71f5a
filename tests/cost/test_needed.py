"""What `report` leads with: how the needed items arrived, and what may have been missed."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

from heartbeatd.reports.needed import unreviewed
from heartbeatd.store.totals import Reviewed

NO_CAP = {"daily_usd": False}


def lead(rig, *args):
    return " ".join(rig.cli("report", *args).out.split("\n\n")[1].split())


async def publish(rig, texts, then="5m", **fields):
    for text in texts:
        rig.publish(text, **fields)
    await rig.run(then)


async def test_with_default_settings_a_needed_sleep_is_late_and_the_report_says_how_late(rig):
    rig.models()
    await rig.start(audit={"rate": None}, sources={"mail": {"every": "5m"}})
    await publish(rig, ["hello", "noise that matters"], "10h")
    assert lead(rig).startswith("Of 1 item that needed you, 1 came at once and none came late. No reviewer")
    assert "1 sleep. How many needed items that hides is unknown" in lead(rig)
    await publish(rig, ["noise that matters"], "3h")
    found = rig.json("report")["needed"]
    assert (found["items"], found["at_once"], found["late"]) == (3, 1, 2)
    assert (found["mean_delay_s"], found["longest_delay_s"]) == pytest.approx((7 * 3600, 12 * 3600), abs=400)
    assert "2 came late, by " in lead(rig)
    # The review came after midnight, and counts for the day of its sleeps.
    assert lead(rig, "--until", "2027-03-01").endswith("No sleep was left unreviewed.")


async def test_the_longest_delay_is_not_summed_over_days_or_sources(rig):
    rig.models()
    await rig.start(audit={"rate": 1, "wait": "1h"}, sources={"chat": {"kind": "scripted", "feed": "chat"}})
    for feed, then in (("mail", "2h"), ("mail", "2h"), ("chat", "9h"), ("mail", "2h")):
        await publish(rig, ["noise that matters"], then, feed=feed)
    found = rig.json("report")
    for line in (found, *found["days"], *found["sources"], *found["seats"]):
        assert line["needed"]["longest_delay_s"] == pytest.approx(3600, abs=70)


async def test_an_item_that_the_owner_had_to_wake_is_late(rig):
    rig.models()
    await rig.start()
    await publish(rig, ["noise"], "2h")
    rig.cli("wake", 1)
    await rig.start()
    assert "0 came at once and 1 came late, by 1h5" in lead(rig)


async def test_late_items_of_the_released_format_do_not_shorten_the_delay(rig):
    (state := rig.folder / "state").mkdir()
    shutil.copy(Path(__file__).parents[1] / "released" / "heartbeatd.db", state)
    with closing(sqlite3.connect(state / "heartbeatd.db")) as db, db:
        db.execute(
            """INSERT INTO tallies (day, seat, source, notified, sleep, audited, misses)
               VALUES ('2027-03-01', 'default', 'old', 12, 9, 9, 9), ('', 'default', 'old', 12, 9, 9, 9)"""
        )
    rig.models()
    await rig.start(audit={"rate": 1, "wait": "1h"}, sources={"old": {"kind": "scripted", "feed": "old"}})
    assert "3 came at once and 9 came late, with no delay on record." in lead(rig, "--source", "old")
    await publish(rig, ["noise that matters"], "2h", feed="old")
    assert rig.json("report", "--source", "old")["needed"]["mean_delay_s"] == pytest.approx(3600, abs=70)
    assert "(not counting 9 with no delay on record)" in lead(rig, "--source", "old")


async def test_a_sample_gives_an_interval_and_says_nothing_of_a_source_that_is_never_read(rig):
    rig.models()
    private = {"chat": {"kind": "scripted", "feed": "chat", "agent": False}}
    await rig.start(audit={"rate": 0.2, "wait": 0}, sources=private, budget=NO_CAP)
    await publish(rig, ["noise"] * 30, feed="chat")
    await publish(rig, ["noise"] * 270 + ["noise that matters"] * 30)
    found = rig.json("report")
    unread = found["unreviewed"]["unread"]
    assert (unread["items"], unread["unknown"]) == (330 - found["audited"], 30)
    assert 0 < unread["low"] <= 30 - found["needed"]["late"] <= unread["high"] < 70
    assert f"hides {unread['low']} to {unread['high']} needed items" in lead(rig)
    assert "That leaves out 30, of which nothing is known." in lead(rig)
    assert rig.json("report", "--source", "chat")["unreviewed"]["unread"]["missed"] is None


async def test_bulk_mail_read_in_full_shows_what_headlines_miss(rig):
    rig.models()
    await rig.start(audit={"rate": 1, "wait": 0}, budget=NO_CAP, notify={"max_per_hour": 99})
    texts = ["noise", "noise " * 40 + "that matters"]
    await publish(rig, texts * 20, bulk=True)
    assert "bulk items was read. How many needed items that hides is unknown" in lead(rig)
    await publish(rig, texts * 300, bulk=True)
    found = rig.json("report")
    headlines = found["unreviewed"]["headlines"]
    assert 100 < headlines["low"] <= 320 - found["needed"]["late"] <= headlines["high"] < 500


@pytest.mark.parametrize(("rate", "share"), [(0.05, 0.01), (0.05, 0.2), (0.9, 0.3)])
def test_the_interval_holds_the_truth_19_times_in_20(rate, share):
    random, held = Random(3), 0
    for _ in range(200):
        sleeps = [(random.random() < rate, random.random() < share) for _ in range(800)]
        read = [needed for sampled, needed in sleeps if sampled]
        found = unreviewed([Reviewed(800, len(read), sum(read), 0, 0, 0, 0)]).unread
        held += found.low <= sum(needed for sampled, needed in sleeps if not sampled) <= found.high
    assert held >= 186
