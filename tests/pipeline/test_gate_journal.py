"""What threshold gates leave in the journal, and how their untripped polls are audited."""

import pytest

from heartbeatd.adapter import Item, Reading, Transient
from tests.support.rig import OPUS


def untripped(matched=0, text="a dull table"):
    return Reading("clear", {"rows": 400, "matched": matched}, "page 7", lambda: Item(id="seen", text=text))


async def test_runs_of_equal_results_are_one_row_and_errors_are_kept(rig):
    feed = rig.feeds["mail"]
    feed.reading = untripped()
    await rig.start()
    await rig.run("59m30s")
    feed.reading = untripped(matched=1)
    await rig.run("2m")
    feed.faults += [Transient("the database is away")] * 2
    await rig.run("5m")
    await rig.stop()
    runs = [
        (run["decision"], run["numbers"].get("matched"), run["polls"]) for run in rig.json("journal", "mail")
    ]
    assert runs[-3:] == [("error", None, 2), ("clear", 1, 2), ("clear", 0, 60)]
    shown = rig.cli("journal", "mail").out
    assert all(
        part in shown for part in ("rows 400, matched 1", "page 7", "the database is away", "recovered")
    )
    assert 'did you mean "mail"' in rig.cli("journal", "mial").err


@pytest.mark.parametrize("wait", [0, "1h"])
async def test_gate_samples_join_a_review_one_at_a_time_and_are_never_delivered(rig, wait):
    rig.models()
    rig.feeds["mail"].reading = untripped(text="a table that matters")
    await rig.start(audit={"rate": None, "wait": wait})
    await rig.run("1d")
    assert not rig.api.calls
    news = rig.publish("noise that matters")
    await rig.run("62m")
    (call,) = rig.calls(OPUS)
    assert [item["text"] for item in call.request["items"]] == ["a table that matters", news.text]
    assert [sent.body.count("See to") for sent in rig.sent] == [rig.times_told(news)] == [1]
    assert [len(rig.logged("gate_miss")), len(rig.logged("audit_miss"))] == [1, 1]


async def test_a_job_without_an_agent_calls_no_model(rig):
    api = rig.models()
    rig.feeds["mail"].reading = untripped()
    await rig.start(audit={"rate": 1.0, "gate_rate": 1.0, "wait": 0}, sources={"mail": {"agent": False}})
    item = rig.publish(requested=True)
    await rig.run("10m")
    assert [api.requests, rig.times_told(item)] == [[], 1]


async def test_a_notice_is_sent_and_is_no_failure(rig):
    await rig.start()
    rig.feeds["mail"].notices.append("it changes on every poll")
    await rig.run("5m")
    assert [sent.title for sent in rig.sent] == ["heartbeatd: source mail needs a look"]
    assert rig.json("status")["sources"][0]["health"] == "ok"


async def test_the_agent_is_shown_what_it_last_said_and_what_was_rejected(rig):
    rig.models()
    await rig.start(sources={"mail": {"purpose": "Keep churn down.", "rejected": ["a discount"]}})
    first = rig.publish(thread="churn")
    await rig.run("7d")
    rig.publish(thread="churn"), rig.publish(thread="other")
    await rig.run("2m")
    earlier, later = rig.calls(OPUS)
    same, other = later.request["items"]
    assert [same["last_told"]["message"], "last_told" in other] == [f"See to {first.subject}", False]
    assert later.request["sources"] == {"mail": {"purpose": "Keep churn down.", "rejected": ["a discount"]}}
    assert later.body["system"] == earlier.body["system"]
