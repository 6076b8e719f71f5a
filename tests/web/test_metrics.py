import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd.web import metrics
from tests.support.rig import PHONE


async def scrape(site):
    families = text_string_to_metric_families((await site.owner.get("/metrics")).text)
    samples = [sample for family in families for sample in family.samples]

    def total(name, **labels):
        found = [
            s.value for s in samples if s.name == f"heartbeatd_{name}" and s.labels.items() >= labels.items()
        ]
        assert found
        return sum(found)

    return total


async def test_counters_agree_with_the_bill_across_days_and_restarts(site):
    api = site.rig.models()
    await site.start(sources={"mail": {"every": "1m"}})
    await site.item("noise")
    await site.aclose()
    site.rig.skip("2d")
    await site.start()
    await site.item()
    total = await scrape(site)
    verdicts = [total("verdicts_total", source="mail", verdict=name) for name in ("sleep", "triage", "rule")]
    assert verdicts == [1, 1, 0]
    assert total("cost_dollars_total") == pytest.approx(api.bill)
    assert total("tokens_total", direction="output") == sum(call.usage["output_tokens"] for call in api.calls)
    assert total("polls_total") == site.rig.json("report")["polls"] > total("empty_polls_total")
    assert total("empty_polls_total") == site.rig.json("report")["counts"]["empty"] > 0


async def test_needed_items_are_counted_by_how_they_arrived(site):
    site.rig.models()
    await site.start(audit={"rate": 1, "wait": "2m"})
    for text in ("hello", "hello", "noise that matters", "noise"):
        await site.item(text)
    total = await scrape(site)
    assert [total("needed_items_total", arrival=how) for how in ("at_once", "late")] == [2, 1]
    assert total("late_delay_seconds_total") == pytest.approx(120, abs=5)


async def test_many_sources_share_their_counters(site, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_SOURCES_COUNTED_APART", 1)
    await site.start(sources={"chat": {"kind": "scripted"}})
    await site.rig.run("1m")
    await site.item()
    total = await scrape(site)
    assert (total("verdicts_total", source=""), total("source_up", source="chat")) == (2, 1)


async def test_trouble_shows_in_the_gauges_and_healthz_names_nothing(site):
    await site.start()
    site.rig.send_faults[PHONE] = Transient("no signal")
    await site.item()
    last = site.rig.feeds["mail"].polls[-1].timestamp()
    site.rig.feeds["mail"].outage = NeedsOperator("sign in again")
    await site.rig.run("1h")
    total = await scrape(site)
    assert (total("healthy"), total("source_up"), total("part_failing")) == (0, 0, 1)
    assert total("source_last_success_timestamp_seconds", source="mail") == pytest.approx(last, abs=1)
    assert 3600 < total("queue_age_seconds", stage="outbox") < 3800
    answer = await site.stranger.get("/healthz")
    assert (answer.status_code, answer.text) == (503, "unhealthy\n")


async def test_the_example_alerts_and_the_docs_name_real_metrics(site):
    await site.start()
    root = Path(__file__).parents[2]
    served = set(re.findall(r"# TYPE heartbeatd_(\w+)", (await site.owner.get("/metrics")).text))
    (group,) = yaml.safe_load((root / "examples/alerts.yml").read_text())["groups"]
    used = set(re.findall(r"heartbeatd_(\w+)", " ".join(rule["expr"] for rule in group["rules"])))
    assert set() < used <= served
    assert served <= set(re.findall(r"`(\w+)`", (root / "docs/dashboard.md").read_text()))
