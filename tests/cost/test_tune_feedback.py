import pytest

from tests.cost.seats import OPS
from tests.cost.tuning import options, said, start, traffic
from tests.support.rig import BOSS

SENDER = "vendor@shop.example"


async def mark(rig, *labels, **fields):
    """One new item for each label. With the built-in triage, bulk sleeps."""
    for label, subject in zip(labels, ("ash", "birch", "cedar", "elm"), strict=False):
        rig.publish(**{"sender": SENDER, "subject": subject} | fields)
        await rig.run("3m")
        assert rig.cli("feedback", rig.logged("verdict")[-1]["item"], label).status == 0


def suggested(rig, *args):
    return [(s["seat"], s["rule"], s["sender"]) for s in rig.json("tune", *args)["suggestions"]]


async def test_a_marked_miss_raises_the_threshold_and_biases_no_estimate(rig):
    await start(rig)
    await traffic(rig, [0.8] + [0.95] * 30)
    before, table = rig.json("report"), options(rig)
    assert rig.cli("feedback", 1, "Missed").status == 0
    assert rig.json("report") == before | {
        name: rig.json("report")[name] for name in ("feedback", "days", "seats", "sources")
    }
    assert "You marked: 1 missed" in rig.cli("report").out
    assert options(rig)[0.7] == table[0.7] | {"marked_misses": 1}
    assert rig.json("tune")["recommended"] == 0.85


@pytest.mark.parametrize(
    ("labels", "fields", "rule"),
    [
        (["missed"] * 2, {"bulk": True}, "vips"),
        (["useful", "missed"], {"bulk": True}, "vips"),
        (["missed"], {"bulk": True}, None),
        (["missed", "missed", "noise"], {"bulk": True}, None),
        (["useful"] * 3, {}, None),
        (["noise"] * 3, {}, "ignore"),
        (["noise"] * 2, {}, None),
        (["noise"] * 3 + ["useful"], {}, None),
        (["noise"] * 3, {"bulk": True}, None),
        (["noise"] * 3, {"unverified": True}, None),
        (["noise"] * 3, {"sender": "*@acme.example"}, None),
        (["noise"] * 3, {"sender": ""}, None),
        (["noise"] * 3, {"sender": BOSS}, None),
    ],
)
async def test_repeated_corrections_suggest_a_rule(rig, labels, fields, rule):
    await rig.start()
    await mark(rig, *labels, **fields)
    assert suggested(rig) == [("default", rule, SENDER)] * bool(rule)


async def test_a_suggestion_is_never_applied_and_goes_once_it_is_followed(rig):
    await start(rig, **OPS)
    await traffic(rig, [0.95] * 30, [0.8])
    await mark(rig, *["noise"] * 3, text="0.1 hello", feed="chat")
    assert f'Add "{SENDER}" to seats.ops.rules.ignore' in said(rig, "--apply")
    assert SENDER not in rig.path.read_text()
    assert suggested(rig, "--seat", "default") == []
    await rig.reload(seats={"ops": {"rules": {"ignore": ["*@shop.example"]}}})
    assert suggested(rig) == []


async def test_its_count_outlives_the_item_but_not_the_seat(rig):
    await rig.start(**OPS, daemon={"keep": "1d"}, notify={"max_per_hour": 99})
    await mark(rig, "noise", feed="chat")
    rig.skip("2d")
    await rig.run("1h")
    assert rig.json("report")["feedback"]["noise"] == 1
    assert rig.cli("feedback", 1, "noise").status == 1
    await mark(rig, "missed", feed="chat")
    await rig.stop()
    assert rig.cli("seat", "erase", "ops", "--yes").status == 0
    await rig.start()
    assert not any(rig.json("report")["feedback"].values())
    assert rig.db.execute("SELECT count(*) FROM feedback").fetchone()[0] == 0


async def test_a_wrong_label_is_misuse(rig):
    await rig.start()
    assert rig.cli("feedback", 1, "great").status == 2
