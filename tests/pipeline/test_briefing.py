"""The briefing: what `brief` shows, what a model may see of it, and when it is sent."""

import json

from heartbeatd.adapter import Reading, Transient
from heartbeatd.reports.brief import brief
from heartbeatd.store.confinement import open_for_seat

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
    await rig.run("1h")
    shown = rig.cli("brief").out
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
