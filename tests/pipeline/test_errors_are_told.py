"""Promise 5: an error is never silence."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import anyio
import pytest

from heartbeatd.adapter import Item, NeedsOperator, RetryAt, Transient
from heartbeatd.daemon.listener import Listener
from heartbeatd.daemon.reloader import Reloader
from tests.fakes.messages import OVERLOADED
from tests.fakes.server import FakeServer, Response
from tests.support.rig import BOSS, judge


def titles(rig):
    return [sent.title.removeprefix("heartbeatd: ") for sent in rig.sent]


async def test_a_failing_source_is_told_once_then_daily_and_on_recovery(rig):
    await rig.start()
    feed = rig.feeds["mail"]
    feed.outage = Transient("the server is away")
    item = rig.publish()
    await rig.run("20h")
    await rig.start()
    await rig.run("6h")
    assert titles(rig) == ["source mail has been failing for 3m", "source mail has been failing for 1d"]
    assert "The server is away" in rig.sent[0].body
    waits = [(later - earlier).total_seconds() / 60 for earlier, later in pairwise(feed.polls)]
    assert waits[1:7] == pytest.approx([1, 2, 4, 8, 15, 15], rel=0.11)
    assert len(rig.logged("source_failing")) < len(feed.polls)
    feed.outage = None
    await rig.run("20m")
    assert titles(rig)[2] == "source mail has recovered"
    assert [rig.times_told(item), len(rig.logged("source_recovered"))] == [1, 1]


async def test_a_blip_is_logged_and_not_told(rig):
    await rig.start()
    rig.feeds["mail"].faults += [Transient("oops")] * 2
    await rig.run("1h")
    assert rig.logged("source_failing")
    assert rig.logged("source_recovered")
    assert not rig.sent


async def test_a_flapping_source_does_not_flood(rig):
    await rig.start()
    rig.feeds["mail"].faults += ([Transient("oops")] * 3 + [None]) * 50
    await rig.run("8h")
    assert len(rig.sent) == 2


async def test_a_revoked_credential_is_told_at_once_and_fails_that_source_alone(rig):
    await rig.start(sources={"chat": {"kind": "scripted", "feed": "chat"}})
    rig.feeds["mail"].outage = NeedsOperator("the token is revoked; make a new one")
    item = rig.publish(feed="chat", sender=BOSS)
    await rig.run("70s")
    assert "source mail is failing" in titles(rig)
    assert rig.times_told(item) == 1
    health = {
        source["name"]: (source["health"], source["detail"]) for source in rig.json("status")["sources"]
    }
    assert health == {"chat": ("ok", ""), "mail": ("failing", "the token is revoked; make a new one")}


async def test_a_source_that_fails_in_part_keeps_its_pace(rig):
    await rig.start()
    rig.feeds["mail"].problem = NeedsOperator("one repository is gone")
    await rig.run("1h")
    item = rig.publish(sender=BOSS)
    await rig.run("62s")
    assert [titles(rig)[0], rig.times_told(item)] == ["source mail is failing", 1]


@pytest.mark.parametrize("total", [NeedsOperator("the token is revoked"), Transient("the server is away")])
async def test_a_standing_problem_does_not_hide_a_total_failure(rig, total):
    await rig.start()
    rig.feeds["mail"].problem = NeedsOperator("one repository is gone")
    await rig.run("1h")
    rig.feeds["mail"].faults.append(Transient("a blip"))
    await rig.run("1h")
    rig.feeds["mail"].outage = total
    await rig.run("5h")
    assert [sent.body.splitlines()[0].lower() for sent in rig.sent] == ["one repository is gone", str(total)]


async def test_a_rate_limit_holds_across_restarts_and_single_runs(rig):
    await rig.start()
    feed = rig.feeds["mail"]
    feed.faults.append(RetryAt("slow down", ends := rig.clock.utc() + timedelta(minutes=40)))
    await rig.run("5m")
    assert not await rig.once()
    await rig.start()
    await rig.run("40m")
    assert ends <= feed.polls[2] < ends + timedelta(seconds=2)
    assert not rig.sent


async def test_a_single_run_ignores_our_own_backoff(rig):
    await rig.once()
    rig.feeds["mail"].faults.append(Transient("oops"))
    item = rig.publish()
    assert [await rig.once(), await rig.once()] == [False, True]
    assert rig.times_told(item) == 1


async def test_a_hung_source_meets_its_deadline(rig):
    await rig.start(sources={"mail": {"timeout": "1s"}})
    rig.feeds["mail"].faults.append(anyio.sleep_forever)
    await rig.run("70s")
    assert "did not finish within 1s" in rig.logged("source_failing")[0]["why"]


async def test_an_adapters_bug_is_a_failure_that_quotes_nothing(rig):
    await rig.start()
    rig.feeds["mail"].outage = KeyError("the body of a mail")
    await rig.run("10m")
    assert "KeyError" in rig.sent[0].body
    assert "body of a mail" not in rig.sent[0].body + str(rig.logged("source_failing"))


async def test_malformed_items_go_on_in_degraded_form(rig):
    rig.models()
    await rig.start()
    rig.feeds["mail"].items += [
        Item(
            id="\ud800",
            subject="one\x00\x1b[2J\ud800\r\nBcc: x",
            text="\udfff" * 9,
            url="javascript:alert(1)",
        ),
        Item(id=2, subject=None, text=None, sender=None, at="yesterday", attachments=None),
        Item(id="3", subject="three " * 9999, text="x" * 3_000_000, at=datetime.max.replace(tzinfo=UTC)),
        Item(id="4", subject="four", at=datetime(2027, 3, 1, 12)),  # noqa: DTZ001
    ]
    await rig.run("2m")
    (sent,) = rig.sent
    assert sent.body.count("See to") == 4
    assert not any(part in sent.text for part in ("\x1b", "\x00", "javascript", "\nBcc"))


async def test_a_triage_that_mostly_fails_open_is_told(rig):
    broken = True
    rig.models(lambda request, body: OVERLOADED if broken else judge(request, body))
    await rig.start(agent={"kind": "none"}, notify={"max_per_hour": 99})

    async def mail(count):
        for _ in range(count):
            rig.publish("noise")
            await rig.run("2m")
        return [title for title in titles(rig) if title.startswith("triage")]

    assert await mail(3) == []
    assert await mail(9) == ["triage is failing"]
    broken = False
    assert await mail(12) == ["triage is failing", "triage has recovered"]


async def test_a_source_that_yields_nothing_for_too_long_is_told(rig):
    await rig.start(sources={"mail": {"expect_every": "6h"}})
    await rig.run("5h")
    rig.publish(bulk=True)
    await rig.run("5h")
    assert not rig.sent
    await rig.run("2h")
    (sent,) = rig.sent
    assert "nothing new in over 6h" in sent.body
    assert rig.json("status")["sources"][0]["health"] == "silent"
    rig.publish(bulk=True)
    await rig.run("2m")
    assert "recovered" in rig.sent[1].title


class FakeSwitch(FakeServer):
    def handle(self, request):
        return Response("OK")


@pytest.mark.parametrize("broken", ["source", "agent", "phone"])
async def test_the_dead_mans_switch_is_pinged_only_while_all_works(rig, broken):
    api, switch = rig.models(), rig.serve(FakeSwitch())
    await rig.start(daemon={"ping_url": f"{switch.url}/dummy-check"}, triage={"kind": "builtin"})

    async def pings_in(duration):
        before = len(switch.requests)
        await rig.run(duration)
        return len(switch.requests) - before

    assert await pings_in("5m") >= 4
    rig.feeds["mail"].outage = Transient("away") if broken == "source" else None
    api.outage = OVERLOADED if broken == "agent" else None
    rig.send_faults["test://phone"] = Transient("away") if broken == "phone" else None
    rig.publish(sender=BOSS)
    await rig.run("2m")
    assert await pings_in("5m") == 0
    rig.feeds["mail"].outage = api.outage = rig.send_faults["test://phone"] = None
    await rig.run("10m")
    assert await pings_in("5m") >= 4


async def test_an_outage_of_the_agent_lapses_when_nothing_is_left_to_send(rig):
    api = rig.models()
    await rig.start(triage={"kind": "builtin"})
    api.outage = OVERLOADED
    rig.publish()
    await rig.run("20m")
    assert [problem["subject"] for problem in rig.json("status")["problems"]] == ["agent"]
    await rig.run("20m")
    assert rig.json("status")["problems"] == []
    rig.publish()
    await rig.run("10m")
    assert len(rig.sent) == 1


async def test_an_auditor_that_never_gives_a_verdict_is_told(rig):
    rig.models(lambda *_: "Looks fine to me.")
    await rig.start(triage={"kind": "builtin"}, audit={"rate": 1.0, "wait": 0})
    rig.publish(bulk=True)
    await rig.run("4h")
    assert [title.partition(" ")[0] for title in titles(rig)] == ["audit"]


async def test_a_refused_config_is_told_once_it_has_stood_a_while(rig):
    await rig.start()
    reloader = Reloader(rig.pipeline, Listener(rig.pipeline))
    rig.path.write_text(rig.path.read_text().replace("vips", "vip"))
    told = []
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(reloader.watch)
        for tries in range(1, 5):
            reloader.request()
            while len(rig.logged("reload_failed")) < tries:  # noqa: ASYNC110
                await anyio.sleep(0.001)
            await rig.run("4m")
            told.append(len(rig.sent))
        tasks.cancel_scope.cancel()
    assert told == [0, 0, 1, 1]
    assert 'did you mean "vips"' in rig.sent[0].body
