"""Each run of benchmarks/faults, cut short."""

import sys

import pytest

from benchmarks.faults import clock, disk, downtime, failures, hangs, kills, limits, lock, month, reloads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the runs read /proc")
FEW = ("gmail", "files", "webhook")


def test_kills_lose_nothing_and_repeat_only_what_was_in_flight():
    result = kills.run(1, size=len(kills.MOMENTS), kinds=FEW)
    assert result["faults"] == {}
    assert tuple(result["kills"]) == kills.MOMENTS


def test_failing_calls_lose_nothing_and_cause_no_flood():
    # Hangs have the next test: to skip to a deadline here would fail the good calls in flight too.
    ways = [way for way in failures.WAYS if way != "hang"]
    result = failures.run(1, size=30, kinds=FEW, ways=ways, timeout=120, haste=10)
    assert result["faults"] == {}
    assert len(result["injected"]) > 1


def test_a_hung_call_of_each_kind_is_given_up_and_loses_nothing():
    result = hangs.run(1, kinds=FEW)
    assert result["faults"] == {}
    assert result["repeated_in_flight"] == {"agent": 1, "notification": 1}


@pytest.mark.parametrize("outage", [disk, lock], ids=["disk", "lock"])
def test_it_recovers_by_itself_once_it_can_write(outage):
    assert outage.run(1, size=1.5, kinds=FEW)["faults"] == {}


def test_a_stepped_clock_holds_nothing_up():
    assert clock.run(1, size=3, kinds=FEW)["faults"] == {}


def test_two_weeks_of_downtime_are_made_up():
    assert downtime.run(1, size=42, kinds=("calendar", "drive", *FEW))["faults"] == {}


def test_reloads_lose_repeat_and_leak_nothing():
    assert reloads.run(1, size=9, kinds=FEW)["faults"] == {}


def test_memory_and_files_stay_flat_for_days():
    assert month.run(1, size=5, kinds=FEW, steps_a_day=6, mb=10, blocks=5000)["faults"] == {}


@pytest.mark.parametrize(
    "name", ["gzip bomb in anthropic's error", "gzip bomb from openai", "backtracking sender pattern"]
)
def test_input_past_a_limit_is_handled_under_a_memory_cap(name):
    assert limits.run(1, names=[name])["faults"] == {}
