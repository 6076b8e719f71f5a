import json

import pytest

from benchmarks import triage
from tests.fakes.messages import FakeMessages, rate_limited
from tests.fakes.phone import FakePhone
from tests.replay.traces import row
from tests.support.rig import OPUS, judge

ROWS = [row(0, True), row(120, True, text="noise that matters"), row(240), row(360, True)]


@pytest.fixture
def api(replay):
    with FakeMessages(judge, output_tokens=800) as api:
        replay.tables |= {"triage": api.config(), "agent": api.config(context="memory.md")}
        yield api


@pytest.mark.parametrize("answer", ["n\n", ""])
def test_it_shows_the_likely_cost_and_calls_nothing_without_a_yes(replay, api, answer):
    result = replay.run(ROWS, "--live", input=answer)
    assert (result.status, api.requests) == (1, [])
    assert "Likely cost: $0.21" in result.err


def test_the_models_decide_and_the_cache_runs_on_virtual_time(replay, api):
    result = json.loads(replay.run(ROWS, "--live", "--json", input="y\n").out)
    assert (result["wakes"], result["missed"]) == (2, 1)
    assert result["spent_usd"] == pytest.approx(api.bill)
    assert api.calls[-1].usage["cache_read_input_tokens"] > 30_000
    assert result["cost_usd"] == pytest.approx(result["cost_without_cache_usd"])


def test_pings_are_priced_but_not_sent(replay, api):
    result = replay.json([row(n * 120, True) for n in range(9)], "--live", "--yes", agent={"keep_warm": True})
    assert result["calls"]["ping"]
    assert sum(call.model == OPUS for call in api.calls) == 9


def test_an_agent_that_can_act_is_never_called(replay, api, tmp_path):
    with FakePhone() as hook:
        for agent in (
            {"kind": "command", "command": ["touch", str(tmp_path / "ran")]},
            {"kind": "webhook", "url": hook.url},
        ):
            replay.tables["agent"] = agent
            result = replay.json(ROWS, "--live", "--yes")
            assert (result["wakes"], result["unpriced_calls"]) == (2, 2)
    assert (hook.requests, (tmp_path / "ran").exists(), len(api.calls)) == ([], False, 8)


def test_a_rate_limit_is_waited_out_and_is_no_verdict(replay, api):
    faults = [rate_limited(0)]
    api.answer = lambda *asked: faults.pop() if faults else judge(*asked)
    assert replay.json(ROWS, "--live", "--yes")["verdicts"] == {"triage": 2, "sleep": 2}


def test_a_refused_key_stops_it_at_the_first_call(replay, api):
    result = replay.run(ROWS, "--live", "--yes", triage={"api_key": "another-dummy"})
    assert (result.status, result.out, len(api.requests)) == (1, "", 1)
    assert "the replay stopped, having spent $0.00" in result.err


def test_the_triage_benchmark_scores_triage_alone(replay, api, capsys):
    replay.json(ROWS, rules={"keywords": "noise"})
    triage.main([str(replay.trace), "-c", str(replay.config), "--yes"])
    assert "| 66.7% (20.8% to 93.9%) of 3 | 50.0% (15.0% to 85.0%) of 4 | 0 |" in capsys.readouterr().out
    assert OPUS not in {call.model for call in api.calls}


@pytest.mark.parametrize(
    ("flags", "answers", "wakes"),
    [((), "y\nn\n", 1), ((), "y\n", 1), ((), "y\n" * 9, 4), (("--yes",), "", 4)],
)
def test_past_twice_the_estimate_it_asks_again(replay, api, flags, answers, wakes):
    api.output_tokens = 40
    rows = [row(n * 120, False, text="triage wakes for this") for n in range(4)]
    result = replay.run(rows, "--live", *flags, input=answers, audit={"rate": 0})
    assert ("so far cost" in result.err, result.status) == (not flags, int(wakes < 4))
    assert sum(call.model == OPUS for call in api.calls) == wakes
