"""`price`, and the cost model behind it."""

import json
from dataclasses import fields
from random import Random

import pytest

from heartbeatd.reports import terms
from heartbeatd.reports.assumptions import Assumptions
from tests.fakes.messages import Says
from tests.support.cli import heartbeatd
from tests.support.rig import judge

PUBLISHED = {
    15: (73.44, 41.76, 18.13),
    30: (41.76, 25.92, 13.22),
    60: (25.92, 18.00, 10.94),
    180: (35.52, 19.20, 10.17),
    360: (19.20, 11.04, 11.12),
}


def price(*args):
    result = heartbeatd("price", "--json", *args)
    assert result.status == 0, result.err
    return json.loads(result.out)


def ours(*args):
    return price("1m", *args)[0]["heartbeatd"]


def on_paper(row):
    return row["every_tick"], row["skip_empty"], row["gated"]


def test_it_gives_the_published_table_with_no_config():
    rows = price()
    assert {row["interval_min"]: on_paper(row) for row in rows} == PUBLISHED
    assert list(rows[0]) == ["interval_min", "every_tick", "skip_empty", "gated", "heartbeatd"]


def test_any_interval_follows_the_same_rules():
    # 32 ticks a day, 16 of them live: 30 * (32 * 0.022 + 0.336), and 2.7 wakes at 0.142.
    assert on_paper(price("45m")[0]) == (31.20, 20.64, 11.66)
    assert price("90s")[0]["interval_min"] == 1.5


def test_a_year_of_a_thousand_seats():
    assert on_paper(price("3h", "--seats", 1000, "--days", 360)[0]) == (426_240, 230_400, 122_040)
    assert "426,240.00  230,400.00  122,040.00" in heartbeatd("price", "3h", "--seats", 1000).out


def test_it_says_when_gating_does_not_pay():
    assert "Gating does not pay at 6h:" in heartbeatd("price", "3h", "6h").out
    assert "does not pay" not in heartbeatd("price", "3h").out
    assert "heartbeatd does not pay at 30m" in heartbeatd("price", "30m", "--items", 999).out


def test_it_owns_up_where_the_paper_model_flatters_heartbeatd():
    assert "At 1m, skip empty and gated are overstated" in heartbeatd("price", "1m", "15m").out


@pytest.mark.parametrize("field", [field.name for field in fields(Assumptions)])
def test_each_assumption_has_a_flag_that_counts(field):
    flag, base = f"--{field.replace('_', '-')}", ("15m", "--seats", 20)
    other = {"simple_share": 0.5, "shared_tokens": 29000, "seats": 3}
    other |= {"audit_wait": "10m", "audit_rate": 0.5, "headline_share": 0.5}
    value = other.get(field) or getattr(Assumptions, field) * 1.5
    changed = ["--no-keep-warm"] if field == "keep_warm" else [flag, value]
    assert price(*base, *changed) != price(*base)


def test_an_audit_rate_that_is_given_applies_to_the_gated_column_too():
    assert on_paper(price("1h", "--audit-rate", 0.5)[0]) == on_paper(
        price("1h", "--gated-audit-rate", 0.5)[0]
    )


def test_models_and_prices_can_be_changed():
    assert on_paper(price("3h", "--model", "claude-sonnet-5-5")[0])[:2] == (17.76, 9.60)
    assert price("3h", "--model", "Mine", "--price", "mine=4,20,0.2,5,8") == price("3h")
    assert price("3h", "--triage-model", "qwen3:8b", "--price", "qwen3:8b=0,0")[0]["gated"] == 10.08


def test_keeping_warm_is_used_only_where_it_pays():
    assert ours() == ours("--keep-warm") < 0.8 * ours("--no-keep-warm")
    assert ours("--events", 0) == ours("--events", 0, "--no-keep-warm")


@pytest.mark.parametrize(
    "args",
    [
        ("30d",),
        ("1s", "--events", 0, "--audit-rate", 0, "--item-tokens", 0, "--prefix-tokens", 0),
        ("1s", "--events", 10**6, "--active-hours", 0.1, "--keep-warm", "--simple-share", 1),
        ("1d", "--active-hours", 24, "--audit-wait", 0, "--seats", 10**7, "--shared-tokens", 30000),
        ("1m", "--events", 1e-300, "--audit-rate", 1e-300, "--keep-warm"),
    ],
)
def test_the_edges_give_a_bill(args):
    assert all(0 <= usd < 1e13 for usd in price(*args)[0].values())


@pytest.mark.parametrize(
    ("args", "said"),
    [
        *(
            ((text,), "is not an interval")
            for text in ("0", "0m", "-5m", "-3h", "-1", "soon", "31d", "nan", "")
        ),
        (("--json", "-3h"), "is not an interval"),
        *((("--seats", text), "from 1 to") for text in (0, -4, 10**12)),
        (("--days", 0), "from 1 to"),
        *((("--events", text), "from 0 to") for text in (-1, "nan", "inf", "1e99")),
        (("--active-hours", 0), "from 0.1 to 24"),
        (("--active-hours", 25), "from 0.1 to 24"),
        (("--audit-rate", 5), "from 0 to 1"),
        (("--audit-wait", "-1d"), "not a duration"),
        (("--shared-tokens", 40000), "is a part of"),
        (("--model", "mystery"), "no known price"),
        *((("--price", text), "MODEL=IN,OUT") for text in ("3,15", "m=3", "m=-3,15", "m=0,10,0,50")),
        (("--price", "opus=3,15"), "not one of the models"),
    ],
)
def test_a_bad_argument_gets_one_sentence(args, said):
    result = heartbeatd("price", *args)
    assert (result.status, result.out) == (2, "")
    assert said in result.err


async def live(rig, days, events, **agent):
    """The reference seat, polled each quarter of an hour, on the real pipeline."""

    def answer(request, body):
        items = request["items"]
        samples = sum("noise" in item["text"] for item in items)
        size = 800 * (samples < len(items)) + 40 * samples
        return Says(judge(request, body), 50 * len(items) if "haiku" in body["model"] else size)

    rig.models(answer)
    (rig.folder / "memory.md").write_text("x" * 4 * 29_800)
    await rig.start(
        agent={"context": "memory.md", **agent},
        audit={"rate": None},
        budget={"daily_usd": False},
        sources={"mail": {"every": "15m"}},
    )
    random = Random(4)
    for _ in range(days):
        needed = random.sample(range(48), events)
        for tick in range(48):
            rig.publish(("hello " if tick in needed else "noise ") * 320)
            await rig.run("15m")
        await rig.run("12h")


@pytest.mark.parametrize(("events", "keep_warm"), [(2, False), (2, True)])
async def test_the_column_is_what_the_daemon_pays(rig, events, keep_warm):
    await live(rig, 8, events, keep_warm=keep_warm)
    days = [day["cost_usd"] for day in rig.json("report")["days"]]
    month = sum(days[:9]) + 22 * sum(days[4:8]) / 4  # the first and the ninth are half days
    assert rig.json("price", "15m", "--from-ledger")[0]["heartbeatd"] == pytest.approx(month, rel=0.05)


async def test_assumptions_come_from_whole_days_of_the_ledger_unless_a_flag_is_given(rig):
    await live(rig, 3, 3)
    measured, assumed = rig.cli("price", "--from-ledger", "--audit-rate", 0.5).out.split("Assumed:")
    assert "From 2 days of the ledger" in measured
    prefix = terms.of_all_seats(rig.db)["default"].prefix_tokens
    assert {"--items=48", "--events=3", f"--prefix-tokens={prefix}", "--model=claude-opus-5-5"} <= {
        *measured.split()
    }
    assert {"--audit-rate=0.5", "--active-hours=12"} <= {*assumed.split()}


async def test_an_empty_ledger_is_not_passed_off_as_measured(rig):
    await rig.start()
    result = rig.cli("price", "--from-ledger")
    assert result.status == 1
    assert "no recent items" in result.err
