from random import Random

from benchmarks.cost import traffic
from benchmarks.cost.agreement import TOLERANCE, bills
from heartbeatd.base.units import HOUR


def test_the_fakes_bill_the_ledger_and_replay_agree(tmp_path):
    random = Random(0)
    arrivals = [
        traffic.arrival(traffic.START + (day * 24 + random.uniform(8, 20)) * HOUR, number < 4, seat)
        for seat in ("one", "two")
        for day in range(2)
        for number in range(14)
    ]
    found = bills(tmp_path, traffic.triaged(random, arrivals, traffic.ERRS), shared=27_000)
    assert found.pings
    assert found.spread() < TOLERANCE
