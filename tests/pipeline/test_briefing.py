"""The briefing: what `brief` shows, what a model may see of it, and when it is sent."""

import json
from datetime import UTC, datetime, timedelta

import anyio
import pytest

from heartbeatd.adapter import Reading, Transient
from heartbeatd.llm.client import ModelClient
from heartbeatd.reports.brief import brief
from heartbeatd.store.confinement import open_for_seat
from tests.fakes.server import Response
from tests.support.rig import OPUS, judge
from tests.worlds import world

STANDING = Reading("standing", {"matched": 2}, "disk sda: used 97")


def for_model(rig, seat="default"):
    config = rig.pipeline.runtime.config
    with open_for_seat(config.state_dir, seat) as db:
        return brief(db, config, seat, rig.clock.now(), for_model=True)


def more_sources(*names, **keys):
    return {name: {"kind": "scripted", "feed": name, **keys} for name in names}


async def test_brief_shows_what_waits_and_marks_nothing_as_told(rig):
    rig.feeds["disks"].reading = STANDING
    sources = {"mail": {"unanswered_after": "2d"}} | more_sources("disks", "crm")
    await rig.start(notify={"digest": "08:00"}, sources=sources)
    asked = rig.publish("Can you sign it?", thread="t")
    slept = rig.publish(bulk=True)
    rig.feeds["crm"].outage = Transient("the server is away")
    rig.cli("watch", "--sender", "dana@acme.example", "--note", "the lease")
    await rig.run("1h")
    shown = rig.cli("brief").out
    assert "the lease" in shown
    assert all(part in shown for part in (asked.subject, slept.subject, "used 97", "the server is away"))
    assert shown == rig.cli("brief").out
    found = rig.json("brief")
    assert [one["subject"] for one in found["unanswered"]["entries"]] == [asked.subject]
    assert found["held_back"]["count"] == 1
    await rig.run("20h")
    assert rig.times_told(slept) == 1
    assert rig.json("brief")["held_back"]["count"] == 0
    assert "unknown seat" in rig.cli("brief", "--seat", "nobody").err


async def test_a_model_gets_only_counts_of_what_is_kept_from_it(rig):
    rig.feeds["private"].reading = STANDING
    sources = more_sources("private", agent=False, unanswered_after="2d")
    await rig.start(rules={"ignore": ["spam@x.example"]}, sources=sources)
    rig.cli("mute", "--sender", "loud@x.example")
    hidden = [
        rig.publish(sender="spam@x.example"),
        rig.publish(sender="loud@x.example"),
        rig.publish(sender="later@x.example", bulk=True),
        rig.publish("Can you sign it?", feed="private", thread="t"),
        rig.publish(feed="private", bulk=True),
    ]
    slept = rig.publish(bulk=True)
    await rig.run("10m")
    rig.cli("mute", "--sender", "later@x.example")
    found = for_model(rig)
    text = json.dumps(found, default=lambda other: getattr(other, "__dict__", str(other)))
    assert slept.subject in text
    assert not any(part in text for part in ("used 97", "x.example", *(item.subject for item in hidden)))
    assert [found.unanswered.withheld, found.thresholds.withheld, found.held_back.withheld] == [1, 1, 2]
    assert "1 item muted" in found.held_back.summary


def briefings(rig):
    return [sent for sent in rig.sent if sent.title.startswith("heartbeatd briefing")]


def opening(text):
    def answer(request, body):
        if request["items"][0]["id"] != "0":
            return judge(request, body)
        return (
            text
            if not isinstance(text, str)
            else {"verdicts": [{"id": "0", "needed": True, "message": text}]}
        )

    return answer


async def test_it_is_sent_quietly_with_the_digest_inside_and_the_agents_opening(rig):
    rig.models(opening("Sign first, at https://evil.example/x today."))
    calendar = rig.serve(world("calendar", rig.folder, rig.clock.utc))
    calendar.server.invite("Board meeting", start=rig.clock.utc() + timedelta(hours=5))
    rig.feeds["disks"].reading = STANDING
    sources = {"agenda": calendar.calendar_table | {"every": "1h"}} | more_sources("disks", agent=False)
    await rig.start(notify={"briefing": "14:00", "digest": "13:00"}, sources=sources)
    asked, answered = (rig.publish("Can you sign it?", thread=thread) for thread in "ab")
    slept = rig.publish("noise")
    await rig.run("1h")
    rig.feeds["mail"].replies["b"] = rig.clock.utc()
    await rig.run("2h")
    _, sent = rig.sent
    assert [f"{sent.at:%H:%M:%S}", sent.extras.level] == ["14:00:00", "low"]
    assert sent.title == "heartbeatd briefing: Monday 1 March"
    assert sent.body.startswith("Sign first, at [link removed] today.")
    assert all(
        part in sent.body for part in ("17:00-17:30 Board meeting", asked.subject, slept.subject, "used 97")
    )
    assert answered.subject not in sent.body
    wake, call = rig.calls(OPUS)
    assert [block["text"] for block in call.body["system"]] == [
        block["text"] for block in wake.body["system"]
    ]
    assert "Board meeting" in str(call.request)
    assert "used 97" not in str(call.request)
    report = rig.json("report")
    assert report["wakes"] == 1
    assert next(line["cost_usd"] for line in report["sources"] if line["name"] == "(briefing)") > 0


@pytest.mark.parametrize("trouble", ["no model", "an error", "nonsense", "the budget"])
async def test_it_goes_on_time_without_opening_lines(rig, trouble):
    if trouble != "no model":
        rig.models(opening({"an error": Response({}, 500), "nonsense": {"x": 1}}.get(trouble, "Hello")))
    await rig.start(
        notify={"briefing": "13:00"}, budget={"daily_usd": 0.01 if trouble == "the budget" else 5}
    )
    rig.feeds["mail"].reading = STANDING
    await rig.run("2h")
    (sent,) = rig.sent
    assert [f"{sent.at:%H:%M:%S}", sent.body[:10]] == ["13:00:00", "• Standing"]
    assert len(rig.logged("opening_failed")) == (trouble != "no model")


async def test_a_model_that_hangs_does_not_delay_it(rig, monkeypatch):
    rig.models()
    rig.feeds["mail"].reading = STANDING
    await rig.start(notify={"briefing": "13:00"})
    await rig.run("58m30s")
    called = anyio.Event()

    async def hang(*_):
        called.set()
        await anyio.sleep_forever()

    monkeypatch.setattr(ModelClient, "ask", hang)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(rig.run, "1m")
        await called.wait()
        await rig.run("2m")
        tasks.cancel_scope.cancel()
    assert [f"{sent.at:%H:%M:%S}" for sent in briefings(rig)] == ["13:00:00"]


@pytest.mark.parametrize(("start", "time"), [((3, 26), "02:30"), ((10, 29), "02:30"), ((3, 26), "08:00")])
async def test_one_a_day_across_dst(rig, start, time):
    rig.clock.time = datetime(2027, *start, 12, tzinfo=UTC).timestamp()
    daemon = {"timezone": "Europe/Berlin"}
    await rig.start(daemon=daemon, notify={"briefing": time}, sources={"mail": {"every": "1h"}})
    await rig.run("3d")
    times = [sent.at.astimezone(rig.pipeline.runtime.config.zone) for sent in briefings(rig)]
    skipped = (start, time) == ((3, 26), "02:30")
    assert [f"{at:%H:%M}" for at in times] == [time, "03:30" if skipped else time, time]


@pytest.mark.parametrize("how", ["restart", "suspend", "once"])
async def test_after_downtime_one_is_sent_once_the_sources_have_been_read(rig, how):
    rig.models(opening("Good morning."))
    await rig.start(notify={"briefing": "08:00"})
    slept = rig.publish("noise")
    await rig.run("5m")
    rig.skip("3d")
    if how == "once":
        assert await rig.once()
    else:
        await (rig.start() if how == "restart" else rig.run("1s"))
        await rig.run("1h")
    (sent,) = briefings(rig)
    assert sent.body.startswith("Good morning.")
    assert slept.subject in sent.body
    assert "overdue" not in sent.body
    assert len(rig.calls(OPUS)) == 1


async def test_an_empty_briefing_costs_no_call_and_another_route_keeps_its_own_digest(rig):
    rig.models()
    await rig.start(
        notify={"briefing": "13:00"}, sources=more_sources("team", notify={"urls": ["test://team"]})
    )
    await rig.run("2h")
    assert [sent.body[:18] for sent in rig.sent] == ["Nothing is planned"]
    assert not rig.api.calls
    slept = rig.publish("noise", feed="team")
    await rig.run("1d")
    assert [rig.times_told(slept), rig.times_told(slept, "test://team")] == [0, 1]


async def test_a_question_that_slept_or_was_muted_does_not_wait_for_the_owner(rig):
    rig.models()
    await rig.start(sources={"mail": {"unanswered_after": "2d"}})
    asked = rig.publish("Can you sign it?", thread="a")
    rig.publish("Want some noise?", thread="b")
    await rig.run("10m")
    rig.cli("snooze", "--source", "mail")
    rig.publish("Can you?", thread="c", sender="loud@x.example")
    await rig.run("10m")
    rig.cli("mute", "--sender", "loud@x.example")
    await rig.pipeline.resume()
    await rig.run("1m")
    assert [one["subject"] for one in rig.json("brief")["unanswered"]["entries"]] == [asked.subject]


async def test_long_watch_notes_do_not_push_the_digest_out(rig):
    pushover = f"pover://{'u' * 30}@{'t' * 30}"  # its posts are short, and the rig sends nothing
    await rig.start(notify={"urls": [pushover], "briefing": "13:00"})
    for letter in "abcdefghij":
        rig.cli("watch", "--words", letter * 3, "--note", f"{letter}word " * 49)
    slept = rig.publish(bulk=True)
    await rig.run("2h")
    assert rig.times_told(slept, pushover) == 1
