from dataclasses import replace
from random import Random

import anyio
import pytest

from benchmarks.cost import seats, traffic
from benchmarks.cost.reference import reference_gate, ungated_agent
from heartbeatd.base.units import DAY
from tests.fakes.phone import FakePhone
from tests.replay.traces import row

MAIL = {"mail": {"kind": "gmail"}}
NO_CAP = {"daily_usd": False}
COLD_WAKE = (30_000 * 4 + 800 * 20) / 1e6


def test_a_lone_wake_costs_its_cold_prefix_and_answer(replay):
    result = replay.json([row(0.5, True), row(30)])
    assert result["calls"] == {"triage": 2, "agent": 1}
    assert COLD_WAKE < result["cost_usd"] < COLD_WAKE + 0.002
    assert result["delay_s"]["longest"] == 30 + 20


@pytest.mark.parametrize(("bulk", "text", "answer"), [(False, 500, 40), (True, 50, 10)])
def test_the_last_review_is_finished_and_a_dismissal_is_priced_by_its_kind(replay, bulk, text, answer):
    result = replay.json([row(0, text="word " * 1000, bulk=bulk)], agent={"context": None}, audit={"rate": 1})
    assert (result["audited"], result["audits_waiting"], result["wakes"]) == (1, 0, 0)
    free_input = {"claude-opus-5-5": {"input": 0, "output": 1e6}}
    assert (
        replay.json(replay.trace, audit={"rate": 1}, prices=free_input, budget=NO_CAP)["cost_by_role"][
            "audit"
        ]
        == answer
    )
    read = (result["cost_by_role"]["audit"] - answer * 20e-6) / 4e-6
    assert text < read - 200 < text + 200


def test_a_false_wake_costs_a_dismissal_and_a_needed_item_a_whole_answer(replay):
    tables = {"triage": None, "prices": {"claude-opus-5-5": {"input": 0, "output": 1e6}}, "budget": NO_CAP}
    assert replay.json([row(0)], **tables)["cost_usd"] == 40
    assert replay.json([row(0), row(0, True), row(0, True)], **tables)["cost_usd"] == 840


def test_a_needed_item_that_slept_comes_late_and_is_not_missed(replay):
    rows, tables = (
        [row(0, True), row(9, True, bulk=True)],
        {"triage": None, "audit": {"rate": 1, "wait": "9d"}},
    )
    result = replay.json(rows, **tables)
    assert (result["missed"], result["late"], result["reference_gate"]["missed"]) == (0, 1, 1)
    assert result["late_delay_s"]["longest"] == 9 * DAY
    assert "Caught late: 1 needed item, after 9d" in replay.run(rows, **tables).out


@pytest.mark.parametrize(
    ("wake", "triage", "reviewer", "turns", "late", "missed"),
    [
        (True, traffic.WAKES, True, 1, 0, 0),
        (True, traffic.WAKES, False, 1, 1, 0),
        (True, traffic.SLEEPS, True, 1, 1, 0),
        (True, traffic.SLEEPS, False, 0, 0, 1),
        (False, traffic.UNSURE, True, 1, 0, 0),
        (False, traffic.SLEEPS, False, 0, 0, 0),
    ],
)
def test_a_screen_that_errs_only_delays_what_woke(wake, triage, reviewer, turns, late, missed):
    one = replace(traffic.arrival(traffic.START, wake), triage_said=triage, reviewer_said=reviewer)
    result = seats.run(seats.acting_seat(screen=True), [one], 0)
    assert (result.wakes, result.late, result.missed) == (turns, late, missed)


def test_a_seed_repeats_and_another_differs(replay):
    rows = [row(minutes, minutes % 50 == 49) for minutes in range(100)]
    first, again, other = (replay.json(rows, "--seed", seed, audit={"rate": 0.3}) for seed in (1, 1, 2))
    assert first == again != other


def test_what_the_rules_or_the_builtin_triage_drop_is_missed(replay):
    rows = [row(0, True), row(9, True, bulk=True), row(20, True, **{"from": "x@news.example"})]
    result = replay.json(rows, triage=None, rules={"ignore": "*@news.example"})
    assert (result["wakes"], result["missed"], result["ungated"]["missed"]) == (1, 2, 0)


def test_without_labels_there_are_wakes_and_a_cost_but_no_misses(replay):
    rows = [row(0, None), row(9, None, bulk=True)]
    result = replay.json(rows)
    assert (result["wakes"], result["missed"]) == (1, None)
    assert result["cost_usd"] > COLD_WAKE
    assert "misses are unknown" in replay.run(rows).out


def test_the_table_fits_a_terminal(replay):
    out = replay.run([row(0, True), row(9)]).out
    assert all(name in out for name in ("heartbeatd ", "reference gate ", "ungated agent ", "$0.14"))
    assert max(map(len, out.splitlines())) <= 80
    assert "…" not in out


@pytest.mark.parametrize(
    ("args", "tables", "delay"),
    [
        ((), {"sources": {"mail": {"kind": "gmail", "every": "15m"}}}, 14 * 60 + 20),
        ((), {"sources": {"mail": {"kind": "gmail", "cron": "0 13 * * *"}}}, 59 * 60 + 20),
        (("--every", "5m"), {"sources": {"mail": {"kind": "gmail", "cron": "0 13 * * *"}}}, 4 * 60 + 20),
        (("--source", "slow"), {"sources": MAIL | {"slow": {"kind": "gmail", "every": "1h"}}}, 59 * 60 + 20),
        ((), {"notify": {"quiet_hours": "11:00-18:00"}}, 359 * 60),
        ((), {"rules": {"vips": "colleague@acme.example"}}, 0),
    ],
)
def test_the_delay_is_the_configs(replay, args, tables, delay):
    result = replay.json([row(1, True)], *args, **tables)
    assert (result["missed"], result["delay_s"]["longest"]) == (0, delay)


def test_an_easy_item_goes_to_the_simple_model(replay):
    result = replay.json([row(0, True, hard=False)], agent={"simple_model": "claude-haiku-5-5"})
    assert result["cost_usd"] < COLD_WAKE / 30


def test_the_budget_holds_and_is_mentioned(replay):
    result = replay.json([row(0, True)], budget={"daily_usd": 0.05})
    assert (result["bypassed"], result["missed"], result["calls"]) == (1, 0, {"triage": 1})
    assert any("budget" in note for note in result["notes"])


def test_an_unknown_model_is_unpriced_and_not_free(replay):
    result = replay.json([row(0, True)], triage=None, agent={"model": "local"})
    assert (result["cost_usd"], result["unpriced_calls"]) == (None, 1)
    assert "$0.14+" in replay.run([row(0, True)], triage={"model": "local"}).out


def test_nothing_is_touched(replay, tmp_path):
    with FakePhone() as phone:
        own_route = {"urls": [phone.apprise_url, {"env": "UNSET_DUMMY_URL"}]}
        result = replay.json(
            [row(0, True, source="page"), row(5, True, source="job"), row(3000)],
            daemon={"ping_url": phone.url},
            notify={"urls": phone.apprise_url, "digest": "08:00"},
            triage={"base_url": phone.url, "api_key": "dummy"},
            sources={
                "page": {"kind": "http", "url": phone.url, "notify": own_route},
                "job": {"kind": "command", "command": ["touch", str(tmp_path / "ran")]},
            },
        )
    assert (result["wakes"], result["missed"], phone.requests) == (2, 0, [])
    assert {path.name for path in tmp_path.iterdir()} == {"config.toml", "memory.md", "trace"}


@pytest.mark.parametrize("args", [("--oracle", "--live"), ("--every", "0"), ("--source", "mial")])
def test_misuse(replay, args):
    assert replay.run([row()], *args, sources=MAIL).status == 2


def test_the_baselines_match_those_written_apart():
    arrivals = traffic.triaged(Random(0), traffic.reference_seat(Random(0), days=3), traffic.ERRS)
    result = seats.run(seats.one_seat(), arrivals, 0)
    assert result.reference_gate.cost_usd == pytest.approx(reference_gate(arrivals, prefix=30_000))
    assert result.ungated.cost_usd == pytest.approx(ungated_agent(arrivals, prefix=30_000))
    assert result.cost_usd < min(result.reference_gate.cost_usd, result.ungated.cost_usd)


async def test_stored_history_is_judged_anew_and_left_as_it_was(rig):
    rig.models()
    await rig.start()
    for text in ("please answer", "noise", "maybe"):
        rig.publish(text)
        await rig.run("1h")
    before = list(rig.db.iterdump())
    same = await anyio.to_thread.run_sync(rig.json, "replay")
    assert list(rig.db.iterdump()) == before
    assert (same["items"], same["labelled"], same["wakes"], same["missed"]) == (3, 2, 2, 0)
    await rig.reload(triage={"threshold": 0.4})
    bolder = await anyio.to_thread.run_sync(rig.json, "replay")
    assert (bolder["wakes"], bolder["missed"]) == (1, 1)
    rig.cli("feedback", 2, "missed")
    assert (await anyio.to_thread.run_sync(rig.json, "replay"))["missed"] == 2
    await rig.reload(sources={"mail": None})
    assert "name a file" in (await anyio.to_thread.run_sync(rig.cli, "replay")).err


def test_a_wrong_date_or_source_is_pointed_out_and_stretches_no_month(replay):
    rows = [row(day * 1440) for day in range(10)] + [row(at="1980-01-01T00:00:00Z", source="mial")]
    result = replay.json(rows)
    assert result["days"] == 10
    assert all(any(part in note for note in result["notes"]) for part in ("wrong date", "(mial)"))
