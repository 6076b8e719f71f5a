"""An all-clear follows its problem, to whoever was told of it."""

import json

import pytest

from heartbeatd.adapter import Transient
from tests.fakes.web import FakeWeb
from tests.support.rig import PHONE, judge

TABLET = "test://tablet"


def problem(rig, text="hello", **fields):
    return rig.publish(text, subject="Disk full", problem="disk", **fields)


def all_clear(rig):
    return rig.publish("", subject="Disk fine", resolves="disk")


def heard(rig, url=PHONE):
    return [sent.title.rpartition(": ")[2] for sent in rig.sent if sent.url == url and "Disk" in sent.title]


async def test_it_is_low_needs_no_model_and_is_recorded_on_the_problem(rig):
    api = rig.models()
    await rig.start()
    problem(rig)
    await rig.run("1h")
    calls = len(api.calls)
    all_clear(rig), all_clear(rig)
    await rig.run("1h")
    assert (heard(rig), rig.sent[1].extras.level, len(api.calls)) == (
        ["Disk full", "Disk fine"],
        "low",
        calls,
    )
    assert "after #1: Disk full" in rig.sent[1].body
    assert "cleared" in [step["decision"] for step in rig.json("why", 1)["steps"]]
    ((lasted,),) = rig.db.execute("SELECT cleared_at - seen_at FROM items")
    assert lasted == pytest.approx(3600, abs=70)


@pytest.mark.parametrize("fields", [{"text": "dull"}, {"text": "noise"}, {"sender": "bot@acme.example"}])
async def test_there_is_none_for_what_was_dismissed_slept_or_ignored(rig, fields):
    rig.models()
    await rig.start(rules={"ignore": ["bot@acme.example"]})
    problem(rig, **fields), all_clear(rig)
    await rig.run("1h")
    assert rig.sent == []


async def test_it_waits_for_a_problem_that_quiet_hours_hold_and_outlasts_a_restart(rig):
    rig.models()
    await rig.start(notify={"quiet_hours": "11:00-14:00"})
    problem(rig), all_clear(rig)
    await rig.run("1h")
    await rig.start()
    assert rig.sent == []
    await rig.run("2h")
    assert heard(rig) == ["Disk full", "Disk fine"]


async def test_each_url_gets_it_after_the_problem(rig):
    await rig.start(notify={"urls": [PHONE, TABLET]})
    rig.send_faults[TABLET] = lambda body: None if "It cleared" in body else Transient("down")
    problem(rig), all_clear(rig)
    await rig.run("10m")
    assert (heard(rig), heard(rig, TABLET)) == (["Disk full", "Disk fine"], [])
    rig.send_faults.clear()
    await rig.run("2h")
    texts = "".join(sent.text for sent in rig.sent if sent.url == TABLET)
    assert 0 < texts.index("hello") < texts.index("Disk fine")


async def test_a_url_that_was_added_since_gets_none(rig):
    await rig.start()
    problem(rig)
    await rig.run("5m")
    await rig.reload(notify={"urls": [PHONE, TABLET]})
    all_clear(rig)
    await rig.run("5m")
    assert (heard(rig), heard(rig, TABLET)) == (["Disk full", "Disk fine"], [])


async def test_an_unsent_one_is_withdrawn_while_the_problem_is_back(rig):
    await rig.start(notify={"quiet_hours": "13:00-15:00"})
    problem(rig)
    await rig.run("70m")
    all_clear(rig)
    await rig.run("10m")
    problem(rig)
    await rig.run("3h")
    assert heard(rig) == ["Disk full", "Disk full"]
    all_clear(rig)
    await rig.run("5m")
    assert heard(rig)[2:] == ["Disk fine"]


async def test_a_threshold_clears_after_rearm_polls(rig):
    web = rig.serve(FakeWeb())

    async def reads(used, polls):
        web.serve([{"name": "/srv", "used": used}])
        await rig.run(f"{polls}m")
        return [sent.title for sent in rig.sent]

    web.serve([{"name": "/srv", "used": 95}])
    await rig.start(sources={"disks": {"kind": "http", "url": web.url, "id": "name", "where": "used > 90"}})
    await rig.run("30s")
    assert await reads(50, 2) == await reads(95, 1) == await reads(50, 2) == ["disks: /srv"]
    assert await reads(50, 1) == await reads(50, 30) == ["disks: /srv", "disks is clear again"]


@pytest.mark.parametrize(("keys", "times"), [({}, 2), ({"repeat": "12h"}, 3)])
async def test_standing_output_is_repeated_and_then_cleared(rig, keys, times):
    web = rig.serve(FakeWeb())
    web.serve(json.dumps(["backup failed"]))
    await rig.start(
        sources={"jobs": {"kind": "http", "url": web.url, "expect_empty": True, "every": "1h", **keys}}
    )
    await rig.run("30h")
    assert ["backup failed" in sent.text for sent in rig.sent] == [True] * times
    web.serve("")
    await rig.run("3d")
    assert [sent.title for sent in rig.sent[times:]] == ["jobs is clear again"]


@pytest.mark.parametrize("with_models", [False, True])
async def test_a_relapse_is_told_at_once_and_flapping_waits_for_the_cooldown(rig, with_models):
    if with_models:
        rig.models()
    await rig.start()
    for _ in range(3):
        problem(rig, thread="disk")
        await rig.run("2m")
        all_clear(rig)
        await rig.run("2m")
    assert heard(rig) == ["Disk full", "Disk fine"] * 2
    await rig.run("10m")
    assert heard(rig) == ["Disk full", "Disk fine"] * 3


async def test_an_agent_that_repeats_nothing_still_tells_of_a_relapse(rig):
    def answer(request, body):
        verdicts = judge(request, body)["verdicts"]
        for item, verdict in zip(request["items"], verdicts, strict=True):
            if "Disk full" in str(item.get("last_told")):
                verdict.update(needed=False, message="")
        return {"verdicts": verdicts}

    rig.models(answer)
    await rig.start()
    for _ in range(2):
        problem(rig, thread="disk")
        await rig.run("1h")
        all_clear(rig)
        await rig.run("1h")
    assert heard(rig) == ["Disk full", "Disk fine"] * 2


async def test_it_never_heads_a_merged_message_that_holds_news(rig):
    await rig.start(notify={"quiet_hours": "13:00-15:00"})
    problem(rig)
    await rig.run("70m")
    all_clear(rig)
    await rig.run("10m")
    rig.publish(subject="No backup", direct=True)
    await rig.run("3h")
    _, merged = rig.sent
    assert "No backup" in merged.title and "Disk fine" in merged.body
