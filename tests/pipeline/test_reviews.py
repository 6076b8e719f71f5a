"""Triage may delay an item, but never drop it: a reviewer reads what slept, or the digest lists it."""

from datetime import timedelta

import anyio
import pytest

from tests.fakes.agents import FakeReceiver, StandIn
from tests.fakes.messages import OVERLOADED, Says
from tests.support.rig import OPUS, judge

MISSED = "noise that matters"
REFUSAL = Says("", stop_reason="refusal")
BUILTIN = {"kind": "builtin"}


@pytest.fixture(autouse=True)
def default_settings(rig):
    del rig.tables["audit"], rig.tables["notify"]["digest"]
    rig.tables["sources"]["mail"]["every"] = "5m"


def read(rig):
    """Return the texts in each call to the large model, without its pings."""
    return [[item["text"] for item in call.request["items"]] for call in rig.calls(OPUS) if call.request]


def digests(rig):
    return [sent for sent in rig.sent if "digest" in sent.title]


async def test_sleeps_gather_for_twelve_hours_and_a_miss_is_delivered_as_caught_late(rig):
    rig.models()
    await rig.start()
    missed = rig.publish(MISSED)
    await rig.run("11h")
    rig.publish("noise")
    await rig.run("1h")
    assert not read(rig)
    await rig.run("2d")
    assert read(rig) == [[MISSED, "noise"]]
    (sent,) = rig.sent
    assert sent.title.startswith("Caught late") and "caught late: 12h" in sent.body
    assert [entry["subject"] for entry in rig.logged("audit_miss")] == [missed.subject]


async def test_while_the_cache_is_warm_reviews_replace_pings_and_nothing_waits_two_hours(rig):
    rig.models()
    (rig.folder / "memory.md").write_text("What the agent knows. " * 4000)
    await rig.start(agent={"context": ["memory.md"]})
    for _ in range(6):
        rig.publish("news")
        await rig.run("90m")
    assert rig.logged("cache_ping")
    rig.publish("news")
    await rig.run("6m")
    pings = len(rig.logged("cache_ping"))
    for _ in range(2):
        missed = rig.publish(MISSED)
        await rig.run("57m")
        assert rig.times_told(missed) == 1
    assert len(rig.logged("cache_ping")) == pings
    assert rig.calls(OPUS)[-1].usage["cache_read_input_tokens"] > 20_000


async def test_two_hours_hold_when_wakes_keep_the_cache_warm_and_no_sleep_shares_their_calls(rig):
    rig.models()
    (rig.folder / "memory.md").write_text("What the agent knows. " * 4000)
    await rig.start(agent={"context": ["memory.md"]})
    for round in range(12):
        if round == 8:
            missed = rig.publish(MISSED)
        rig.publish("news")
        await rig.run("30m")
    assert rig.times_told(missed) == 1
    assert {tuple(texts) for texts in read(rig)} == {("news",), (MISSED,)}


@pytest.mark.parametrize("wait", [0, None])
async def test_run_once_keeps_the_wait_which_observe_mode_sets_to_nothing(rig, wait):
    rig.models()
    await rig.once(audit={"wait": wait})
    missed = rig.publish(MISSED)
    assert await rig.once()
    assert rig.times_told(missed) == (wait == 0)
    rig.skip("12h")
    assert await rig.once()
    assert rig.times_told(missed) == 1


@pytest.mark.parametrize(("rate", "reviewed"), [(None, 20), (1.0, 400)])
async def test_local_triage_keeps_sleeps_from_a_hosted_reviewer_unless_the_rate_is_set(rig, rate, reviewed):
    rig.models()
    rig.tables["agent"] = {"kind": "claude-code", "command": [str(StandIn(rig.folder / "claude").path)]}
    await rig.start(audit={"rate": rate})
    for _ in range(400):
        rig.publish("noise")
    await rig.run("6m")
    assert rig.verdicts().count("audit") == pytest.approx(reviewed, abs=12)


async def test_ignored_items_and_sources_without_an_agent_are_never_reviewed(rig):
    rig.models()
    private = {"kind": "scripted", "feed": "private", "agent": False, "every": "5m"}
    await rig.start(rules={"ignore": ["*@spam.example"]}, sources={"private": private})
    ignored, kept = rig.publish(MISSED, sender="a@spam.example"), rig.publish(MISSED, feed="private")
    await rig.run("2d")
    assert [read(rig), rig.times_told(ignored), rig.times_told(kept), len(digests(rig))] == [[], 0, 1, 1]


@pytest.mark.parametrize("change", [{"sources": {"mail": {"agent": False}}}, {"agent": None}])
async def test_what_a_reload_keeps_from_the_reviewer_goes_to_the_digest(rig, change):
    rig.models()
    await rig.start()
    slept = rig.publish(MISSED)
    await rig.run("1h")
    await rig.reload(**change)
    await rig.run("1d")
    assert [read(rig), rig.times_told(slept), len(digests(rig))] == [[], 1, 1]


async def test_sleeps_that_were_not_sampled_are_in_the_digest(rig):
    rig.models()
    await rig.start(audit={"rate": 0.5})
    items = [rig.publish(f"noise {number}") for number in range(30)]
    await rig.run("1d")
    (reviewed,) = read(rig)
    assert 5 < len(reviewed) < 25
    assert [rig.times_told(item) + (item.text in reviewed) for item in items] == [1] * 30


async def test_the_reviewer_reads_what_triage_read_and_bulk_mail_as_headlines_in_calls_of_its_own(rig):
    rig.models()
    await rig.start()
    rig.publish("noise " * 1000)
    for _ in range(200):
        rig.publish("noise " * 200, bulk=True)
    await rig.run("13h")
    (personal,), *bulk = read(rig)
    assert personal == rig.api.calls[0].request["items"][0]["text"]
    sizes = [len(text) for texts in bulk for text in texts]
    in_full = sum(size > 1000 for size in sizes)
    assert 3 <= in_full <= 20 and sum(size <= 200 for size in sizes) == 200 - in_full


async def test_what_the_built_in_triage_let_sleep_is_both_reviewed_and_in_the_digest(rig):
    rig.models()
    await rig.start(triage=BUILTIN)
    noise, missed = rig.publish("noise", bulk=True), rig.publish(MISSED, bulk=True)
    await rig.run("2d")
    (digest,) = digests(rig)
    assert [read(rig), noise.subject in digest.body, rig.times_told(missed)] == [[["noise", MISSED]], True, 1]


@pytest.mark.parametrize("cap", ["daily_usd", "total_daily_usd"])
async def test_reviews_stop_at_half_of_a_cap_and_go_on_the_next_day(rig, cap):
    api = rig.models(lambda request, body: Says(judge(request, body), 200 * len(request["items"])))
    await rig.start(triage=BUILTIN, audit={"wait": 0}, budget={cap: 2})
    for _ in range(300):
        rig.publish("noise", bulk=True)
    await rig.run("2h")
    assert api.bill - api.calls[-1].cost < 1 <= api.bill
    news = rig.publish("news")
    await rig.run("6m")
    assert [f"See to {news.subject}" in sent.body for sent in rig.sent] == [True]
    await rig.run("12h")
    assert sum(map(len, read(rig))) == 301


async def test_a_backlog_is_reviewed_newest_first_within_the_budget_and_delays_no_wake(rig):
    def answer(request, body):
        if len(rig.api.calls) == 3:  # a wake falls due in the middle of the backlog
            rig.publish("news")
            rig.skip("5m")
        rig.skip("10s")
        return Says(judge(request, body), 100 * len(request["items"]))

    api = rig.models(answer)
    rig.feeds["mail"].page = 1000
    await rig.start(triage=BUILTIN)
    for number in range(10_000):
        rig.publish(f"noise {number}", bulk=True)
    await rig.run("1h")
    rig.skip("12h")
    async with anyio.create_task_group() as tasks:  # jobs run side by side here, as in the daemon
        tasks.start_soon(rig.pipeline.scheduler.serve, 60)
        with anyio.fail_after(60):
            while not rig.sent:  # noqa: ASYNC110 (the phone has no event)
                await anyio.sleep(0.01)
        rig.pipeline.scheduler.stop()
    await rig.run("1h")
    calls = read(rig)
    assert calls[0][-1] == "noise 9999" and max(map(len, calls)) == 50
    assert calls.index(["news"]) < 15 < len(calls) and api.bill < 2.75
    await rig.run("2d")
    assert rig.json("status")["queue"]["audit"] == 0
    assert [sent.title for sent in digests(rig)] == ["heartbeatd digest: 10,000 items slept"]


@pytest.mark.parametrize("fault", [OVERLOADED, REFUSAL, {"verdicts": []}, "Looks fine."])
async def test_what_the_reviewer_does_not_answer_waits_and_is_then_in_the_digest(rig, fault):
    api = rig.models(lambda request, body: fault if body["model"] == OPUS else judge(request, body))
    await rig.start()
    slept = rig.publish(MISSED)
    await rig.run("35h")
    assert [rig.times_told(slept), rig.json("why", 1)["steps"][-1]["decision"]] == [0, "waiting"]
    await rig.run("2d")
    (digest,) = digests(rig)
    assert [slept.subject in digest.body, rig.times_told(slept)] == [True, 1]
    assert rig.json("why", 1)["outcome"] == "unjudged" and len(api.requests) < 30


async def test_sleeps_outlast_an_outage_and_a_restart(rig):
    api = rig.models()
    await rig.start()
    rig.publish(MISSED)
    await rig.run("1h")
    api.outage = OVERLOADED
    await rig.run("12h")
    api.outage = None
    await rig.start()
    assert read(rig) == [[MISSED]]


async def test_items_that_spoil_calls_hold_back_neither_their_neighbours_nor_newer_sleeps(rig):
    def answer(request, body):
        return REFUSAL if body["model"] == OPUS and "poison" in str(request) else judge(request, body)

    rig.models(answer)
    await rig.start(audit={"wait": 0})
    for _ in range(8):
        rig.publish("noise, with poison")
    neighbour = rig.publish(MISSED)
    await rig.run("20h")
    assert rig.times_told(neighbour) == 1
    newer = rig.publish(MISSED)
    await rig.run("6m")
    assert rig.times_told(newer) == 1


async def test_an_item_that_is_woken_by_hand_during_its_review_is_told_once(rig):
    def answer(request, body):
        if body["model"] == OPUS and not rig.calls(OPUS):
            rig.cli("wake", 1)
        return judge(request, body)

    rig.models(answer)
    await rig.start(audit={"wait": 0})
    missed = rig.publish(MISSED)
    await rig.run("6m")
    await rig.start()
    await rig.run("1d")
    assert [len(read(rig)), rig.times_told(missed)] == [2, 1]


async def test_a_late_catch_waits_for_a_snooze_and_for_quiet_hours(rig):
    rig.models()
    await rig.start(notify={"quiet_hours": "22:00-07:00"})
    start = rig.clock.utc() - timedelta(minutes=1)
    rig.cli("snooze", "--sender", "later@acme.example", "--for", "3d")
    missed, snoozed = rig.publish(MISSED), rig.publish(MISSED, sender="later@acme.example")
    await rig.run("4d")
    waits = [(sent.at - start) // timedelta(hours=1) for sent in rig.sent]
    assert [waits, rig.times_told(missed), rig.times_told(snoozed)] == [[19, 72], 1, 1]


async def test_an_agent_that_can_act_never_reviews(rig):
    agent = rig.serve(FakeReceiver(lambda request: "Done."))
    await rig.start(agent=agent.config())
    slept = rig.publish(MISSED, bulk=True)
    await rig.run("2d")
    assert [agent.runs, rig.verdicts(), rig.times_told(slept), len(digests(rig))] == [[], ["sleep"], 1, 1]


@pytest.mark.parametrize("once", [False, True])
async def test_after_days_of_downtime_the_whole_backlog_is_reviewed(rig, once):
    rig.models()
    await rig.start()
    missed = rig.publish(MISSED)
    for _ in range(120):
        rig.publish("noise")
    await rig.run("1h")
    await rig.stop()
    rig.skip("5d")
    await rig.start(once=once)
    assert [sum(map(len, read(rig))), rig.times_told(missed), digests(rig)] == [121, 1, []]
