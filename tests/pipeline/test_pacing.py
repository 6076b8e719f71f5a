"""A busy ten minutes never buys a long silence, and whatever is held says why and until when."""

from datetime import timedelta

import pytest

from heartbeatd.base.errors import NeedsOperator, Transient
from tests.fakes.messages import rate_limited
from tests.support.rig import BOSS, HAIKU, OPUS, PHONE, judge

PAGER = "test://pager"


@pytest.fixture(autouse=True)
def frequent_polls(rig):
    rig.tables["sources"]["mail"]["every"] = "10s"


async def trickle(rig, count, text="hello", **fields):
    """Publish an item a minute, and return how many minutes each took to be told."""
    published = []
    for _ in range(count):
        published.append((rig.publish(text, **fields), rig.clock.utc()))
        await rig.run("1m")
    return lambda: [
        (next(sent.at for sent in rig.sent if item.subject in sent.text) - at) / timedelta(minutes=1)
        for item, at in published
    ]


def said(rig, *command):
    return " ".join(rig.cli(*command).out.split())


async def wake(rig, *ids):
    out = said(rig, "wake", *ids)
    await rig.pipeline.resume()
    await rig.run("1s")
    return out


async def test_five_go_at_once_and_the_rest_are_merged_within_ten_minutes(rig):
    await rig.start()
    waits = await trickle(rig, 90)
    await rig.run("10m")
    assert max(waits()[:5]) < 1 < max(waits()) < 10


@pytest.mark.parametrize(
    "pressing", [{"text": "outage"}, {"sender": BOSS}, {"severe": True}, {"feed": "pager"}], ids=str
)
async def test_what_is_pressing_has_a_second_allowance(rig, pressing):
    pager = {"kind": "scripted", "feed": "pager", "urgent": True}
    await rig.start(rules={"keywords": ["outage"]}, sources={"pager": pager})
    await trickle(rig, 10)
    waits = await trickle(rig, 3, **pressing)
    await rig.run("1m")
    assert max(waits()) < 1.5


@pytest.mark.parametrize("max_per_hour", [1, 2, 12])
async def test_a_keyword_flood_leaves_room_for_a_vip(rig, max_per_hour):
    await rig.start(rules={"keywords": ["outage"]}, notify={"max_per_hour": max_per_hour})
    await trickle(rig, 30, "outage")
    assert max((await trickle(rig, 1, sender=BOSS))()) <= 1


async def test_what_is_pressing_goes_first_in_triage_and_to_the_agent(rig):
    rig.models()
    pager = {"kind": "scripted", "feed": "pager", "urgent": True}
    await rig.once(rules={"keywords": ["outage"]}, sources={"pager": pager})
    for _ in range(120):
        rig.publish()
    pressing = [rig.publish(sender=BOSS), rig.publish(feed="pager"), rig.publish("outage")]
    await rig.once()
    assert pressing[1].subject in str(rig.calls(HAIKU)[0].request)
    assert all(item.subject in str(rig.calls(OPUS)[0].request) for item in pressing)
    assert pressing[0].subject in rig.sent[0].title


async def test_a_vip_passes_the_wait_between_plain_deliveries(rig):
    rig.models()
    await rig.start(budget={"daily_usd": 0})
    ordinary, vip = await trickle(rig, 3), await trickle(rig, 1, sender=BOSS)
    assert max(vip()) <= 1
    assert "held by the gap between plain deliveries until Mar 01 12:15" in said(rig, "why", 2)
    await rig.run("15m")
    assert 10 < max(ordinary()) < 17


async def test_routes_that_share_a_url_share_its_limit(rig):
    own = {"kind": "scripted", "feed": "own", "notify": {"urls": [PHONE], "max_per_hour": 1}}
    await rig.once(notify={"max_per_hour": 1}, sources={"own": own})
    rig.publish(), rig.publish(feed="own")
    await rig.once()
    assert len(rig.sent) == 1


@pytest.mark.parametrize("trouble", ["failing", "silent"])
async def test_an_urgent_sources_trouble_passes_quiet_hours_to_its_own_urls(rig, trouble):
    pager = {"kind": "scripted", "feed": "pager", "urgent": True, "notify": {"urls": [PAGER]}}
    expected = {"expect_every": "5m"} if trouble == "silent" else {}
    await rig.start(notify={"quiet_hours": "11:00-18:00"}, sources={"pager": pager | expected})
    for feed in ("mail", "pager") if trouble == "failing" else ():
        rig.feeds[feed].outage = NeedsOperator("sign in again")
    await rig.run("10m")
    assert [(sent.url, "pager" in sent.title) for sent in rig.sent] == [(PAGER, True)]


async def test_status_why_and_wake_cover_what_waits_for_the_agent(rig):
    await rig.start()
    await trickle(rig, 2, thread="a")
    rig.cli("snooze", "--sender", "chatty@acme.example", "--for", "3h")
    await trickle(rig, 1, sender="chatty@acme.example")
    assert "held by a cooldown until Mar 01 12:10" in said(rig, "why", 2)
    await rig.reload(notify={"quiet_hours": "12:00-14:00"})
    assert "held by quiet hours until Mar 01 14:00 (in 1h56m)" in said(rig, "why", 2)
    assert "held by a snooze until Mar 01 15:02" in said(rig, "why", 3)
    assert "1 item, held by quiet hours until Mar 01 14:00" in said(rig, "status")
    assert [(held["why"], held["count"]) for held in rig.json("status")["held"]] == [
        ("a snooze", 1),
        ("quiet hours", 1),
    ]
    assert await wake(rig) == "Waking for 2 items when heartbeatd next runs."
    assert [len(rig.sent), rig.json("status")["held"]] == [2, []]


@pytest.mark.parametrize("ids", [(), (2,)])
@pytest.mark.parametrize(
    ("quiet_hours", "hold"),
    [(False, "the hourly limit until Mar 01 13:00"), ("12:00-14:00", "quiet hours until Mar 01 14:00")],
)
async def test_status_why_and_wake_cover_the_outbox(rig, quiet_hours, hold, ids):
    rig.models()
    await rig.start(notify={"max_per_hour": 1})
    await trickle(rig, 2)
    await rig.run("1m")
    await rig.reload(notify={"quiet_hours": quiet_hours})
    assert f"1 notification, held by {hold}" in said(rig, "status")
    assert f"held by {hold}" in said(rig, "why", 2)
    assert ("Waking for 1 item" if ids else "Sending 1 notification") in await wake(rig, *ids)
    assert [len(rig.sent), len(rig.calls(OPUS))] == [2, 2]
    assert await wake(rig) == "Nothing is waiting."


@pytest.mark.parametrize("ids", [(), (1,)])
async def test_wake_says_what_it_could_not_release(rig, ids):
    await rig.start(notify={"urls": [PHONE, PAGER]})
    rig.send_faults[PHONE] = Transient("down")
    rig.publish()
    await rig.run("10m")
    assert "taken by 1 destination so far; held by a failing URL" in said(rig, "why", 1)
    out = await wake(rig, *ids)
    assert "Not released: " in out and "held by a failing URL until the retry on Mar 01 12:1" in out
    assert "Sending" not in out


async def test_waking_an_item_twice_in_a_moment_is_one_call_and_one_message(rig):
    rig.models()
    await rig.start()
    rig.publish("noise")
    await rig.run("2m")
    await wake(rig, 1), await wake(rig, 1)
    assert [len(rig.calls(OPUS)), len(rig.sent)] == [1, 1]
    await rig.run("1m")
    await wake(rig, 1)
    assert len(rig.sent) == 2


async def test_a_models_rate_limit_outlasts_a_reload(rig):
    asked = []
    rig.models(
        lambda request, body: (
            asked.append(1) or rate_limited(3600) if body["model"] == HAIKU else judge(request, body)
        )
    )
    await rig.start()
    await trickle(rig, 1)
    await rig.reload()
    await trickle(rig, 1)
    assert len(asked) == 1
    await rig.run("1h")
    await trickle(rig, 1)
    assert len(asked) == 2
