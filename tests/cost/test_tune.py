from random import Random

import pytest
import tomlkit

from heartbeatd.config.load import load_config
from tests.cost.seats import OPS
from tests.cost.tuning import options, said, start, traffic


def thresholds(rig):
    return {name: seat.triage.threshold for name, seat in load_config(rig.path).seats.items()}


@pytest.mark.parametrize(
    ("clean", "needed", "supported", "reason"),
    [
        ([0.95] * 30, [], 0.7, "Keep the threshold"),
        ([0.95] * 30, [0.8], 0.85, "the 1 needed item that 0.7 lets sleep"),
        ([0.95] * 300, [0.72, 0.95], 0.99, "the 2 needed items"),
        ([0.95] * 30, [0.75, 1], 0.8, "No threshold catches 1 needed item"),
        ([0.95] * 30 + [0.6] * 60, [], 0.6, "none of the 60 items"),
        ([0.95] * 30 + [0.6] * 59, [], 0.7, "Keep"),
        ([0.95] * 30 + [0.65] * 60 + [0.5] * 3, [], 0.65, "none of the 60 items"),
        ([0.95] * 30 + [0.65] * 60 + [0.5] * 200, [0.62], 0.65, "none of the 60 items"),
        ([0.95] * 30 + [0.6] * 200, [0.68], 0.7, "Keep"),
    ],
)
async def test_where_a_sleep_can_be_lost_missing_nothing_comes_before_cost(
    rig, clean, needed, supported, reason
):
    await start(rig, rate=0.9999)
    await traffic(rig, clean, needed)
    before = rig.path.read_bytes()
    assert rig.json("tune")["recommended"] == supported
    assert reason in said(rig)
    assert rig.path.read_bytes() == before


@pytest.mark.parametrize(
    ("clean", "needed", "hour_usd", "best", "reason"),
    [
        ([0.95] * 30, [], 1, 0.7, "No other is shown to be better, at $1.00 for an hour"),
        ([0.95] * 30, [0.8], 1, 0.85, "brings 1 late item at once and saves 10m of delay"),
        ([0.95] * 30, [0.95], 1, 0.7, "Keep"),
        ([0.95] * 30, [0.95], 100, 0.99, "which pays at $100.00 for an hour"),
        ([0.95] * 30 + [0.6] * 60, [], 1, 0.6, "makes no more items late"),
        ([0.95] * 30 + [0.6] * 59, [], 1, 0.7, "Keep"),
        ([0.95] * 30 + [0.6] * 60, [0.6], 0.01, 0.6, "makes 1 more item late by 10m"),
        ([0.95] * 30, [1], 1, 0.7, "No threshold catches 1 needed item"),
    ],
)
async def test_where_every_sleep_is_reviewed_it_trades_cost_against_delay(
    rig, clean, needed, hour_usd, best, reason
):
    (rig.folder / "memory.md").write_text("x" * 120_000)
    await start(rig, agent={"context": "memory.md"})
    await traffic(rig, clean, needed)
    assert rig.json("tune", "--hour-usd", hour_usd)["recommended"] == best
    assert reason in said(rig, "--hour-usd", hour_usd)
    assert "LATE TOTAL DELAY" in said(rig)


async def test_sleeps_that_went_unread_are_not_called_late(rig):
    await start(rig, rate=0)
    await traffic(rig, [0.9] * 10)
    await rig.reload(audit={"rate": 1})
    await traffic(rig, [0.9] * 30, [0.8])
    assert (rig.json("tune")["all_reviewed"], options(rig)[0.7]["delay_s"]) == (False, None)
    assert "a sleep can be lost" in said(rig)


async def test_with_a_warm_cache_it_predicts_what_more_doubt_wakes_really_cost(rig):
    (rig.folder / "memory.md").write_text("x" * 4 * 29_800)
    await start(rig, agent={"context": "memory.md"}, sources={"mail": {"every": "5m"}})
    await rig.reload(audit={"wait": None})
    await rig.run("12h")

    async def days(count):
        random, before = Random(5), rig.api.bill
        for _ in range(count):
            await rig.run("8h")
            for _ in range(48):
                for _ in range(random.choice((0, 1, 2))):
                    rig.publish(random.choices(("0.9 hello", "0.8 noise", "0.95 noise"), (3, 15, 30))[0])
                await rig.run("15m")
            await rig.run("239m")
        return rig.api.bill - before

    await days(3)
    usual = await days(2)
    found = options(rig, "--days", 2)
    await rig.reload(triage={"threshold": 0.85})
    extra = await days(2) - usual
    assert found[0.85]["cost_usd"] - found[0.7]["cost_usd"] == pytest.approx(extra, rel=0.15)


@pytest.mark.parametrize("worth", [-1, "nan", "inf"])
async def test_a_senseless_worth_of_an_hour_is_refused(rig, worth):
    await start(rig)
    assert rig.cli("tune", "--hour-usd", worth).status == 2


async def test_where_every_sleep_is_reviewed_the_counts_are_exact(rig):
    await start(rig)
    await traffic(rig, [0.95] * 30, [0.5, 0.7, 0.9])
    found = options(rig)
    for threshold, misses in {0.5: 3, 0.7: 2, 0.75: 1, 0.95: 0}.items():
        assert [found[threshold][key] for key in ("misses_low", "misses", "misses_high")] == [misses] * 3
        assert found[threshold]["delay_s"] == pytest.approx(600 * misses, abs=5)


async def test_the_estimates_hold_the_truth_of_a_seeded_world(rig):
    random, world = Random(7), []
    await start(rig)
    for rate, items in ((0.5, 500), (0.1, 1500)):
        await rig.reload(audit={"rate": rate})
        confidences = [round(random.uniform(0.5, 1), 2) for _ in range(items)]
        batch = [(confidence, random.random() < 1 - confidence) for confidence in confidences]
        await traffic(
            rig, *([confidence for confidence, needed in batch if needed is it] for it in (False, True))
        )
        world += batch
    found = options(rig)
    held = 0
    for threshold, option in found.items():
        truth = sum(needed for confidence, needed in world if confidence >= threshold)
        held += option["misses_low"] <= truth <= option["misses_high"]
        assert option["doubt_wakes"] == sum(confidence < threshold for confidence, _ in world)
    assert held >= len(found) - 1  # they are 95% intervals
    assert found[0.5]["misses"] == pytest.approx(sum(needed for _, needed in world), rel=0.2)
    assert found[0.7]["misses_high"] < 3 * found[0.7]["misses_low"]


async def test_the_cost_is_the_bill_now_and_moves_by_the_price_of_a_wake(rig):
    (rig.folder / "memory.md").write_text("x" * 120_000)
    await start(rig, rate=0, agent={"context": "memory.md"})
    await traffic(rig, [0.6, 0.8, 0.8])
    found, wake = options(rig), rig.json("report")["cost_by_role_usd"]["agent"]
    costs = [found[threshold]["cost_usd"] for threshold in (0.6, 0.7, 0.85)]
    assert costs == pytest.approx([rig.api.bill + wake * more for more in (-1, 0, 2)], abs=wake * 0.02)


async def test_an_item_that_the_owner_woke_is_one_miss_and_no_sample(rig):
    await start(rig, rate=0)
    await traffic(rig, [0.9] * 50, [0.8])
    rig.cli("wake", 51)
    await rig.start(audit={"rate": 1})
    await traffic(rig, [0.95] * 20)
    assert (options(rig)[0.7]["misses"], rig.json("tune")["recommended"]) == (1, 0.85)


@pytest.mark.parametrize(
    ("rate", "clean", "reason"),
    [(1, [], "No triage model"), (1, [0.9] * 5, "15 more reviews"), (0, [0.9, 0.6] * 70, "Nobody reviews")],
)
async def test_too_little_data_supports_nothing(rig, rate, clean, reason):
    await start(rig, rate)
    await traffic(rig, clean)
    assert rig.json("tune")["recommended"] is None
    assert all(option["misses"] is None for option in options(rig).values())
    assert "Too little data" in said(rig)
    assert reason in said(rig)
    assert rig.cli("tune", "--apply").status == 1
    assert thresholds(rig) == {"default": 0.7}


async def test_it_answers_before_the_first_run(rig):
    rig.path.write_text('[daemon]\nstate_dir = "state"\n')
    assert "has not run yet" in said(rig)


async def test_the_shared_threshold_is_judged_on_every_seat_that_follows_it(rig):
    await start(rig, **OPS)
    await traffic(rig, [0.95] * 30 + [0.6] * 60)
    await traffic(rig, needed=[0.8], feed="chat")
    assert rig.json("tune", "--apply")["changed_file"] == str(rig.path)
    assert thresholds(rig) == {"default": 0.85, "ops": 0.85}
    assert "unchanged" in said(rig, "--apply")

    await rig.start(seats={"ops": {"triage": {"threshold": 0.7}}})
    assert rig.json("tune")["recommended"] == 0.6


async def test_apply_changes_a_seat_in_its_own_file(rig):
    (own := rig.folder / "ops.toml").write_text(f"# on call\n{tomlkit.dumps(OPS)}")
    await start(rig, include=["ops.toml"])
    await traffic(rig, [0.95] * 30, [0.8], feed="chat")
    main = rig.path.read_bytes()
    assert "ops.toml" in rig.cli("tune", "--seat", "ops", "--apply").out.replace("\n", "")
    assert thresholds(rig) == {"default": 0.7, "ops": 0.85}
    assert rig.path.read_bytes() == main
    assert own.read_text().startswith("# on call\n")
    assert 'did you mean "ops"' in rig.cli("tune", "--seat", "opps").err


async def test_apply_leaves_a_broken_config_alone(rig):
    await start(rig)
    await traffic(rig, [0.95] * 30, [0.8])
    rig.path.write_text(broken := rig.path.read_text() + "[oops")
    assert rig.cli("tune", "--apply").status == 78
    assert rig.path.read_text() == broken
