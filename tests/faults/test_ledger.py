"""A run is only as strict as its ledger."""

import pytest

from benchmarks.faults.ledger import Call, Ledger


def vip(life, item):
    return Call(life, [item], for_vip=True)


@pytest.mark.parametrize(
    ("wakes", "told", "excused"),
    [
        pytest.param([Call(0, [1]), Call(1, [1])], [], True, id="the last before a kill"),
        pytest.param([Call(0, [1]), vip(0, 2), Call(1, [1])], [], True, id="beside a VIP's"),
        pytest.param([vip(0, 1), Call(0, [2]), vip(1, 1)], [], True, id="a VIP's that overtook"),
        pytest.param([Call(0, [1], spoiled=True), Call(0, [1])], [], True, id="unanswered"),
        pytest.param([Call(0, [1]), Call(0, [2]), Call(1, [1])], [], False, id="followed"),
        pytest.param([vip(0, 1), Call(0, [2]), Call(0, [3]), vip(1, 1)], [], False, id="followed twice"),
        pytest.param([vip(0, 1), vip(1, 1)], [Call(0, [1])], False, id="already told"),
        pytest.param([vip(0, 1), vip(0, 1)], [], False, id="with no kill between"),
    ],
)
def test_a_wake_may_be_repeated_only_if_it_was_in_flight(wakes, told, excused):
    ledger = Ledger()
    ledger.calls |= {"agent": wakes, "notification": told}
    assert ledger.repeats() == (({"agent": 1}, {}) if excused else ({}, {"agent": 1}))


@pytest.mark.parametrize(("matters", "times", "repeats"), [(False, 1, 0), (False, 2, 1), (True, 1, 1)])
def test_only_a_dismissed_item_may_be_asked_about_again_alone_and_only_once(matters, times, repeats):
    ledger = Ledger()
    ledger.identify(1, ledger.new_text("feed", matters))
    ledger.calls["agent"] += [Call(0, [1, 2]), *(Call(0, [1]) for _ in range(times))]
    assert ledger.repeats()[1]["agent"] == repeats
