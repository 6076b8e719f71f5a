"""Today's code carries on from a database that the released code wrote, with nothing lost or repeated."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from pydantic import TypeAdapter

from heartbeatd.config.kinds import adapter_type
from heartbeatd.store.schema import MIGRATIONS
from tests.released.scene import HERE, KINDS, STOPPED, Scene, marks, needs_proc

pytestmark = needs_proc
PENDING = ("unsent", "called", "vip", "waiting", "untriaged", "woken")
GAP = [f"{source}-gap" for source in (*KINDS, "diff")]


def released(query):
    with closing(sqlite3.connect(f"{(HERE / 'heartbeatd.db').as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(query).fetchall()


def received(rig):
    """Count the entries that hold each mark. An entry's headline may quote its text."""
    entries = [entry for sent in rig.sent for entry in sent.body.split("• ")]
    return Counter(mark for entry in entries for mark in set(marks(entry)))


def fields(cursor, prefix=""):
    if not isinstance(cursor, dict):
        return set()
    return {path for key in cursor for path in (f"{prefix}.{key}", *fields(cursor[key], f"{prefix}.{key}"))}


@pytest.fixture
def scene(rig):
    (scene := Scene(rig)).restore()
    return scene


def test_the_database_is_of_format_1_and_has_work_in_every_state():
    assert released("PRAGMA user_version") == [(1,)]
    assert dict(released("SELECT subject, state FROM items WHERE state != 'done'")) == {
        "untriaged": "triage",
        "waiting": "wake",
        "woken": "wake",
        "snoozed": "wake",
        "audit": "audit",
        "called": "called",
        "vip": "called",
    }
    kinds = {kind for (kind,) in released("SELECT kind FROM sources JOIN cursors ON id = source")}
    assert kinds == {*KINDS, "webhook", "scripted"}


async def test_the_log_tells_of_the_upgrade_once(rig, scene):
    await rig.start()
    await rig.start()
    assert [(entry["from_format"], entry["to_format"]) for entry in rig.logged("upgrading")] == [
        (1, len(MIGRATIONS))
    ]


async def test_the_owner_gets_what_was_pending_and_what_came_since_exactly_once(rig, scene):
    scene.publish("gap", STOPPED)
    rig.skip("10m")
    await rig.start(sources={"mail": {"every": "5m"}})
    await rig.run("30m")
    expected = Counter([*GAP, *(f"mail-{name}" for name in PENDING)])
    assert received(rig) == expected
    assert rig.logged("source_failing") == []
    assert [entry["source"] for entry in rig.logged("source_recovered")] == ["feed"]
    judged = {
        mark for call in scene.triage.calls + scene.agent.calls for mark in marks(str(call.request["items"]))
    }
    assert "mail-unsent" not in judged  # its answer was already paid for

    rig.skip("12h")  # past the snooze, and the wait for a review
    await rig.start()
    await rig.run("30m")
    assert received(rig) == expected + Counter(["mail-snoozed", "mail-audit"])


async def test_each_adapter_is_handed_its_stored_cursor_whole(rig, scene, monkeypatch):
    stored = released("SELECT name, kind, cursor FROM sources JOIN cursors ON id = source")
    handed = {}

    def spy_on(kind):
        changes = kind.changes

        def spy(self, cursor):
            handed.setdefault(
                self.context.name, json.loads(TypeAdapter(kind.cursor_type).dump_json(cursor, warnings=False))
            )
            return changes(self, cursor)

        monkeypatch.setattr(kind, "changes", spy)

    for kind in {kind for _, kind, _ in stored}:
        spy_on(adapter_type(kind))
    rig.skip("10m")
    await rig.start()
    await rig.run("6m")
    for name, _, cursor in stored:
        assert handed[name] is not None, name
        assert fields(json.loads(cursor)) <= fields(handed[name]), name


async def test_texts_and_labels_are_kept(rig, scene):
    await rig.start()
    for id, text, label in released("SELECT item, text, label FROM bodies LEFT JOIN feedback USING (item)"):
        shown = rig.json("why", id)
        assert (shown["text"], shown["feedback"]) == (text, label)


async def test_an_upgrade_and_a_rename_of_every_source_can_come_together(rig, scene):
    scene.publish("gap", STOPPED)
    rig.skip("10m")
    rig.tables["sources"] = {f"{name}-2": table for name, table in rig.tables["sources"].items()}
    await rig.start(sources={"mail-2": {"every": "5m"}})
    await rig.run("30m")
    assert received(rig) == Counter([*GAP, *(f"mail-{name}" for name in PENDING)])
    assert rig.logged("notice") == []
