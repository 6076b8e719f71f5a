"""A label decides for the next item of its kind, and is shown to the models."""

import json
import sqlite3
from contextlib import closing

import pytest

from heartbeatd import actions
from heartbeatd.store.database import DATABASE
from heartbeatd.store.schema import APPLICATION_ID, MIGRATIONS
from tests.cost.seats import OPS
from tests.pipeline.test_mutes import steer
from tests.support.rig import BOSS, HAIKU, OPUS


async def verdict(rig, subject="Backup 16 succeeded", *args, **fields):
    rig.publish(*args, subject=subject, **fields)
    await rig.run("10m")
    return rig.verdicts()[-1]


async def marked(rig, label, *args, subject="Backup 15 succeeded", **fields):
    await verdict(rig, subject, *args, **fields)
    return await steer(rig, "feedback", rig.logged("verdict")[-1]["item"], label)


def shown(rig, model):
    """The labels in the last call to a model."""
    content = rig.calls(model)[-1].body["messages"][0]["content"]
    return json.loads(content if isinstance(content, str) else content[0]["text"]).get("labels", [])


async def test_noise_quiets_its_like_until_it_is_taken_back(rig):
    await rig.start(notify={"digest": "18:00"})
    assert "will no longer interrupt" in await marked(rig, "noise")
    assert (await verdict(rig), len(rig.sent)) == ("sleep", 1)
    assert "like item 1, which you marked noise" in rig.cli("why", 2).out
    await rig.run("7h")
    assert "Backup 16 succeeded" in rig.sent[1].text
    await steer(rig, "feedback", 1, "none")
    assert await verdict(rig) == "triage"


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ({}, {"subject": "Backup 16 FAILED"}, "triage"),
        ({}, {"sender": "other@acme.example"}, "triage"),
        ({}, {"sender": "COLLEAGUE@acme.example"}, "sleep"),
        ({"list_id": "ops"}, {"list_id": "ops", "sender": "other@acme.example"}, "sleep"),
        ({"list_id": "ops", "bulk": True}, {}, "triage"),
        ({}, {"text": "an outage"}, "rule"),
        ({}, {"severe": True}, "rule"),
        ({}, {"feed": "pager"}, "triage"),
        ({}, {"feed": "chat"}, "triage"),
        ({"sender": BOSS}, {"sender": BOSS}, "rule"),
        ({"sender": BOSS}, {"sender": BOSS, "unverified": True}, "triage"),
        ({"unverified": True}, {}, "triage"),
        ({"unverified": True}, {"unverified": True}, "triage"),
        ({"generic_subject": True}, {"generic_subject": True, "text": "the site is down"}, "triage"),
        ({"generic_subject": True}, {"generic_subject": True}, "sleep"),
        ({"sender": ""}, {"sender": ""}, "sleep"),
        ({"sender": ""}, {"sender": "", "text": "but the disk is full"}, "triage"),
    ],
)
async def test_what_noise_applies_to(rig, first, then, expected):
    rig.write_config(sources={"pager": {"kind": "scripted", "feed": "pager", "urgent": True}})
    await rig.start(rules={"keywords": "outage"}, **OPS)
    await marked(rig, "noise", **first)
    assert await verdict(rig, **then) == expected


async def test_the_reviewer_still_reads_what_noise_quiets_and_triage_does_not(rig):
    rig.models()
    await rig.start(audit={"rate": 1, "wait": "1h"})
    await marked(rig, "noise")
    assert await verdict(rig, "Backup 16 succeeded", "noise that matters") == "audit"
    assert (len(rig.calls(HAIKU)), len(rig.sent)) == (1, 1)
    await rig.run("2h")
    assert "caught late" in rig.sent[1].text.lower()
    assert [label["label"] for label in shown(rig, OPUS)] == ["noise"]


@pytest.mark.parametrize("text", ["noise", "dull"])
async def test_missed_delivers_the_item_and_its_like_whatever_the_models_say(rig, text):
    rig.models()
    await rig.start()
    await marked(rig, "missed", text)
    await rig.run("1m")
    await steer(rig, "feedback", 1, "missed")
    await rig.run("1m")
    assert len(rig.sent) == 1
    actions.respond(rig.db, "useful", [1], rig.clock.now())
    await marked(rig, "useful", text)
    assert (await verdict(rig, "Backup 17 succeeded", text), len(rig.sent)) == ("rule", 3)
    assert "like item 1, which you marked missed" in rig.cli("why", 3).out
    await verdict(rig, "Backup 18 succeeded", text, unverified=True)
    await steer(rig, "feedback", 1, "none")
    await verdict(rig, "Backup 19 succeeded", text)
    assert len(rig.sent) == 3


@pytest.mark.parametrize(
    ("labels", "expected"),
    [(("noise", "useful"), "triage"), (("noise", "missed"), "rule"), (("missed", "noise"), "sleep")],
)
async def test_the_newer_label_decides(rig, labels, expected):
    await rig.start()
    for label in labels:
        await marked(rig, label)
    assert await verdict(rig) == expected


async def test_the_newer_of_a_mute_and_missed_decides(rig):
    await rig.start()
    await steer(rig, "mute", "--subject", "backup")
    await marked(rig, "missed")
    assert [await verdict(rig), await verdict(rig, "Backup tips")] == ["rule", "ignore"]
    await steer(rig, "mute", "--subject", "succeeded")
    assert await verdict(rig) == "ignore"


async def test_the_owner_is_told_when_a_label_cannot_act(rig):
    await rig.start(rules={"ignore": "*@shop.example"})
    assert "never overrules" in await marked(rig, "noise", sender=BOSS)
    assert "teaches nothing" in await marked(rig, "noise", unverified=True)
    assert "stays ignored" in await marked(rig, "missed", sender="a@shop.example")


async def test_models_see_the_few_most_relevant_labels_in_the_user_turn(rig):
    rig.models()
    await rig.start()
    await marked(rig, "useful", subject="Quarterly tax filing")
    for word in ("ash", "birch", "cedar", "elm", "fir", "oak"):
        await marked(rig, "noise", subject=word)
    await marked(rig, "noise", subject="Unrelated", sender="a@b.example")
    system = rig.calls(OPUS)[0].body["system"]
    await verdict(rig, "Tax filing reminder")
    for model in (HAIKU, OPUS):
        labels = shown(rig, model)
        assert labels[0] == {
            "label": "useful",
            "from": "colleague@acme.example",
            "subject": "Quarterly tax filing",
        }
        assert [label["subject"] for label in labels[1:]] == ["oak", "fir", "elm", "cedar"]
    assert [block["text"] for block in rig.calls(OPUS)[-1].body["system"]] == [b["text"] for b in system]


async def test_models_see_no_label_of_an_item_that_is_kept_from_them(rig):
    rig.models()
    rig.write_config(sources={"private": {"kind": "scripted", "feed": "private", "agent": False}})
    await rig.start(rules={"ignore": "subject:ignored"}, **OPS)
    await steer(rig, "mute", "--subject", "muted")
    for fields in ({"feed": "private"}, {"feed": "chat"}, {"unverified": True}):
        await marked(rig, "noise", subject="secret", **fields)
    for subject in ("ignored", "muted", "silenced later", "plain"):
        await marked(rig, "noise", subject=subject)
    await steer(rig, "unmute", "--subject", "muted")
    await steer(rig, "mute", "--subject", "silenced")
    await verdict(rig)
    assert [label["subject"] for model in (HAIKU, OPUS) for label in shown(rig, model)] == ["plain"] * 2


async def test_a_label_outlives_its_item_without_its_text_and_can_still_be_taken_back(rig):
    await rig.start(daemon={"keep": "1d"})
    await marked(rig, "noise", "private words")
    rig.skip("2d")
    await rig.run("1h")
    assert rig.cli("why", 1).status == 1
    assert "private words" not in "".join(rig.db.iterdump())
    assert await verdict(rig) == "sleep"
    assert [(one["item"], one["subject"]) for one in rig.json("feedback")] == [(1, "Backup 15 succeeded")]
    assert "Backup 15" in rig.cli("feedback").out
    await steer(rig, "feedback", 1, "none")
    assert (await verdict(rig), rig.json("report")["feedback"]["noise"]) == ("triage", 0)


@pytest.mark.parametrize(("unverified", "expected"), [(False, "sleep"), (True, "triage")])
async def test_a_label_from_format_1_acts(rig, unverified, expected):
    (rig.folder / "state").mkdir()
    traits = json.dumps({"bulk": False, "unverified": unverified, "attachments": []})
    with closing(sqlite3.connect(rig.folder / "state" / DATABASE)) as db, db:
        db.executescript(
            f"{MIGRATIONS[0]}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1"
        )
        db.execute(
            """INSERT INTO items (seat, source, route, seen_at, state, verdict, urgent, key, sender,
                                  sender_name, subject, url, thread, traits)
               VALUES ('default', 'mail', '', 1, 'done', 'triage', 0, 'k', 'Colleague@acme.example', '',
                       'Backup 15 succeeded', '', '', ?)""",
            (traits,),
        )
        db.execute("INSERT INTO bodies VALUES (1, 'text')")
        db.execute("INSERT INTO feedback VALUES (1, 'noise', '1970-01-01')")
    await rig.start()
    assert (await verdict(rig), len(rig.json("feedback"))) == (expected, 1)


@pytest.mark.parametrize("silence", ["mute", "ignore"])
async def test_a_keyword_from_a_silenced_sender_goes_to_triage_despite_noise(rig, silence):
    await rig.start(rules={"keywords": "outage"})
    await marked(rig, "noise")
    if silence == "mute":
        await steer(rig, "mute", 1)
    else:
        await rig.reload(rules={"ignore": "colleague@acme.example"})
    assert [await verdict(rig), await verdict(rig, text="an outage")] == ["ignore", "triage"]


async def test_labels_follow_a_renamed_source(rig):
    rig.models()
    await rig.start()
    await marked(rig, "noise", sender="")
    await rig.reload(sources={"mail": None, "post": {"kind": "scripted"}})
    assert await verdict(rig, sender="") == "sleep"
    await verdict(rig, text="but the disk is full", sender="")
    assert [label["label"] for label in shown(rig, HAIKU)] == ["noise"]
    await steer(rig, "feedback", 1, "none")
    assert rig.db.execute("SELECT DISTINCT source FROM tallies WHERE marked_noise").fetchall() == []
