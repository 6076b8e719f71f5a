import subprocess
import sys

import pytest

from heartbeatd.adapter import Item, Reading
from heartbeatd.reports import terms
from heartbeatd.reports.rates import wilson
from tests.cost.seats import OPS
from tests.support.rig import BOSS, OPUS

ZEROS = dict.fromkeys(("empty", "ignore", "rule", "triage", "fail_open", "sleep", "audit"), 0)
CHAT = {"chat": {"kind": "scripted", "feed": "chat"}}


def said(rig, *args):
    return " ".join(rig.cli("report", *args).out.split())


def names(lines):
    return [line["name"] for line in lines]


async def publish(rig, *texts, **fields):
    for text in texts:
        rig.publish(text, **fields)
    await rig.run("5m")


@pytest.mark.parametrize(
    ("hits", "total", "interval"),
    [(0, 0, (0, 1)), (0, 20, (0, 0.1611)), (81, 263, (0.2553, 0.3662)), (29, 29, (0.8830, 1))],
)
def test_wilson(hits, total, interval):
    assert wilson(hits, total) == pytest.approx(interval, abs=5e-5)


async def test_before_the_first_run_it_reports_zeros_and_creates_nothing(rig):
    rig.path.write_text('[daemon]\nstate_dir = "state"\n')
    found = rig.json("report")
    assert (found["counts"], found["cost_usd"], found["misses"], found["miss_rate"]) == (ZEROS, 0, 0, None)
    assert "Nothing was recorded" in said(rig)
    assert not (rig.folder / "state").exists()


async def test_it_agrees_with_the_log_and_with_the_providers_bill(rig):
    api = rig.models()
    await rig.start(rules={"ignore": ["*@shop.example"]}, audit={"rate": 1, "wait": 0})
    await publish(rig, "sale", sender="ads@shop.example")
    await publish(rig, "call me", sender=BOSS)
    await publish(rig, "hello", "hello again")
    await publish(rig, "maybe dull")
    await publish(rig, "noise", "noise", "noise that matters")
    await rig.stop()
    found = rig.json("report")
    empty = len(rig.feeds["mail"].polls) - 5
    assert found["counts"] == {
        "empty": empty,
        "ignore": 1,
        "rule": 1,
        "triage": 2,
        "fail_open": 1,
        "sleep": 3,
        "audit": 3,
    }
    assert {type(count) for count in found["counts"].values()} == {int}
    expected = {"items": 8, "wakes": 3, "useful_wakes": 2, "audited": 3, "misses": 1}
    assert {name: found[name] for name in expected} == expected
    assert found["cost_usd"] == pytest.approx(api.bill, abs=1e-6)
    assert found["cost_per_useful_wake_usd"] == pytest.approx(api.bill / 2, abs=1e-6)
    assert found["output_tokens"] == sum(call.usage["output_tokens"] for call in api.calls)
    assert "too few reviews yet (1 in 3 reviews" in said(rig)


async def test_days_seats_and_sources_add_up_and_can_be_picked(rig):
    rig.models()
    await rig.start(**OPS)
    await publish(rig, "hello")
    await rig.run("1d")
    await publish(rig, "noise", "noise", "noise", feed="chat")
    found = rig.json("report")
    assert names(found["days"]) == ["2027-03-01", "2027-03-02"]
    assert names(found["sources"]) == ["chat", "mail"]
    assert names(found["seats"]) == ["default", "ops"]
    for table in ("days", "seats", "sources"):
        assert sum(line["cost_usd"] for line in found[table]) == pytest.approx(found["cost_usd"], abs=2e-6)
    picks = {
        ("--seat", "ops"): 3,
        ("--source", "mail"): 1,
        ("--seat", "ops", "--source", "mail"): 0,
        ("--days", 1): 3,
        ("--since", "2027-03-02"): 3,
        ("--since", "20270302"): 3,
        ("--since", "1d"): 4,
        ("--until", "2027-03-01"): 1,
        ("--until", "2027-03-01", "--seat", "ops"): 0,
        ("--until", "0001-01-01"): 0,
    }
    assert {args: rig.json("report", *args)["items"] for args in picks} == picks
    for args in ((), ("--by", "source"), ("--by", "day"), ("--by", "seat")):
        text = rig.cli("report", *args).out
        assert max(map(len, text.splitlines())) <= 80
        assert "…" not in text


async def test_the_first_lines_of_a_long_table_are_those_of_the_whole(rig):
    rig.models()
    seats = [f"s{number:02}" for number in range(12)]
    await rig.start(
        seats={name: {"notify": {"urls": [f"test://{name}"]}} for name in seats},
        sources={name: {"kind": "scripted", "feed": name, "seat": name} for name in seats},
    )
    await publish(rig, "noise", "noise", feed="s11")
    await publish(rig, "noise", feed="s05")
    await publish(rig, "hello", feed="s10")
    found, text = rig.json("report"), rig.cli("report").out
    assert names(found["sources"])[:4] == ["s11", "s10", "s05", "mail"]
    assert names(found["seats"])[:4] == ["s10", "s11", "s05", "default"]
    for what, table in zip(("source", "seat"), text.split("\n\n")[3:5], strict=True):
        *lines, more = table.splitlines()
        assert "\n".join(lines) in rig.cli("report", "--by", what).out
        assert (len(lines), more) == (11, f"and 3 more, which --by {what} shows")


async def test_a_wake_shared_by_two_sources_counts_once(rig):
    rig.models()
    await rig.start(sources=CHAT, agent={"batch_wait": "2m"})
    rig.publish(feed="chat")
    await publish(rig, "hello")
    found = rig.json("report")
    assert (found["wakes"], found["useful_wakes"], len(rig.calls(OPUS))) == (1, 1, 1)


async def test_an_unpriced_call_is_never_free(rig):
    await rig.start(agent={"kind": "command", "command": ["echo", "See to it"]})
    await publish(rig, "hello")
    found = rig.json("report")
    assert (found["cost_usd"], found["unpriced_calls"], found["useful_wakes"]) == (None, 1, 1)
    assert "$0" not in said(rig)
    assert "Cost per useful wake: unpriced" in said(rig)

    await rig.reload(
        triage=rig.models().config(), agent={"kind": "command", "base_url": None, "api_key": None}
    )
    await publish(rig, "hello")
    found = rig.json("report")
    assert found["cost_usd"] > 0
    assert found["cost_per_useful_wake_usd"] is None
    assert "2 calls had no known price" in said(rig)


@pytest.mark.parametrize(("items", "context_rate"), [(1, 4), (48, 48 * 0.2 + 8)])
async def test_the_ungated_agent_caches_its_context_where_that_pays(rig, items, context_rate):
    rig.models()
    (rig.folder / "memory.md").write_text("x" * 4 * 29_812)
    await rig.start(agent={"context": "memory.md"})
    await publish(rig, *["noise".ljust(1989, ".")] * items)
    prefix = terms.of_all_seats(rig.db)["default"].prefix_tokens
    assert prefix == pytest.approx(30_000, rel=0.01)
    expected = (prefix * context_rate + items * (500 * 4 + 800 * 20)) / 1e6
    assert rig.json("report")["ungated_usd"] == pytest.approx(expected, rel=1e-3)
    assert "if the seat's agent is called for every item" in said(rig)


async def test_the_miss_rate_comes_with_its_interval(rig):
    rig.models()
    await rig.start(audit={"rate": 1, "wait": 0})
    await publish(rig, *["noise"] * 38, *["noise that matters"] * 2)
    assert "Sleeps that were needed: 5.0% (95% interval 1.4% to 16.5%; 2 in 40 reviews)" in said(rig)


async def test_a_threshold_gates_audits_are_scored_apart(rig):
    rig.models()
    rig.feeds["mail"].reading = Reading("clear", {}, "", lambda: Item(id="seen", text="it matters"))
    await rig.start(audit={"rate": 1, "gate_rate": 1, "wait": "4m"})
    await publish(rig, "noise")  # an untripped poll joins the next review
    await rig.run("5m")
    assert "Threshold gates: 1 missed in 1 audit." in said(rig)
    assert rig.json("report")["misses"] == 0


async def test_a_seat_in_observe_mode_does_not_drown_the_others_misses(rig):
    rig.models()
    await rig.start(**OPS, audit={"rate": 0.1, "wait": 0})
    await rig.reload(seats={"ops": {"audit": {"rate": 1}}})
    await publish(rig, *["noise"] * 300, feed="chat")
    await publish(rig, *["noise that matters"] * 300)
    rate = rig.json("report")["miss_rate"]
    assert 0.2 < rate["low"] < 0.5 < rate["high"]


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (("--seat", "opps"), 1, 'did you mean "ops"'),
        (("--source", "mial"), 1, 'did you mean "mail"'),
        (("--days", 0), 2, "--days"),
        (("--since", "2027-02-30"), 2, "is not a date"),
        (("--since", "soon"), 2, "--since"),
        (("--since", "2028-01-01"), 2, "is after the last day"),
        (("--since", "2d", "--days", 2), 2, "give one of"),
    ],
)
async def test_a_wrong_filter_is_refused(rig, args, status, message):
    await rig.start(**OPS)
    result = rig.cli("report", *args)
    assert result.status == status
    assert message in result.err


async def test_it_works_while_the_config_is_broken(rig):
    rig.models()
    await rig.start()
    await publish(rig, "hello")
    rig.path.write_text(rig.path.read_text() + "[oops")
    assert rig.json("report")["ungated_usd"] > 0


@pytest.mark.parametrize(
    ("script", "heavy"),
    [
        (
            "from heartbeatd.cli import main; sys.argv[1:] = 'report', '-c', path; main()",
            {"heartbeatd.config.load", "heartbeatd.cli.setup"},
        ),
        (
            "from heartbeatd.config.load import load_config; from heartbeatd.daemon.accepted import remember;"
            "from heartbeatd.store.database import open_in_memory;"
            "remember(open_in_memory(), load_config(Path(path), adapters=False), [], 0)",
            {"genai_prices"},
        ),
    ],
)
async def test_nothing_heavy_is_imported_without_need(rig, script, heavy):
    await rig.once()
    start = "import atexit, sys; from pathlib import Path; atexit.register(lambda: print(*sys.modules))"
    program = f"{start}; path = sys.argv[1]; {script}"
    output = subprocess.check_output([sys.executable, "-c", program, rig.path], text=True)  # noqa: ASYNC221
    assert "heartbeatd.store.database" in output.split()
    assert heavy.isdisjoint(output.split())
