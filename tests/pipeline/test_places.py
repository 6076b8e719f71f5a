"""A source never loses its place in silence, and no secret comes in with its items."""

import json
import re
import shlex
import shutil
import sqlite3

import pytest

from heartbeatd.config.files import ConfigError
from heartbeatd.pipeline.sources.places import require_same_seats
from tests.worlds import world
from tests.worlds.sql import execute

KINDS = ("calendar", "command", "drive", "feed", "files", "github", "gmail", "http", "imap", "slack", "sql")
ROWS = {"kind": "command", "command": ["cat", "rows"], "id": "id"}
SALES = {"sales": {"notify": {"urls": ["test://sales"]}}}


@pytest.fixture(params=["reload", "start"])
def apply(request, rig):
    return getattr(rig, request.param)


def write_rows(rig, ids, name="rows", word="ticket"):
    (rig.folder / name).write_text(json.dumps([{"id": id, "subject": f"{word} {id}"} for id in ids]))


def subjects(rig):
    return sorted(item["subject"] for item in rig.json("items", "--limit", 500))


def gaps(rig):
    return [entry["why"] for entry in rig.logged("notice") if "not covered" in entry["why"]]


async def follow_advice(rig):
    (advice,) = gaps(rig)
    assert rig.cli(*shlex.split(re.search("`heartbeatd (.*)`", advice)[1])).status == 0
    await rig.pipeline.resume()
    await rig.run("2m")


async def move(rig):
    await rig.stop()
    rig.folder = shutil.copytree(rig.folder, rig.folder / "copy", copy_function=shutil.copy)
    rig.path = rig.folder / "config.toml"


async def test_a_fixed_command_reports_what_came_while_it_failed(rig, apply):
    write_rows(rig, [1])
    (tool := rig.folder / "tool").symlink_to(shutil.which("cat"))
    await rig.start(sources={"mail": ROWS | {"command": "./tool rows", "every": "1h"}})
    tool.unlink()
    await rig.run("2h")
    write_rows(rig, [1, 2, 3])
    await apply(sources={"mail": {"command": "cat rows"}})
    assert [subjects(rig), gaps(rig)] == [["ticket 2", "ticket 3"], []]


async def test_a_command_that_never_worked_says_what_it_missed(rig, apply):
    await rig.start(sources={"mail": ROWS | {"command": "./absent rows"}})
    write_rows(rig, [1])
    await rig.run("1h")
    await apply(sources={"mail": {"command": "cat rows"}})
    await follow_advice(rig)
    assert subjects(rig) == ["ticket 1"]


async def test_another_listing_is_one_item_and_inherits_no_ids(rig, apply):
    write_rows(rig, range(50))
    write_rows(rig, [*range(5), *range(100, 130)], "invoices", "invoice")
    await rig.start(sources={"mail": ROWS})
    await apply(sources={"mail": {"command": ["cat", "invoices"]}})
    write_rows(rig, [*range(6), *range(100, 130)], "invoices", "invoice")
    await rig.run("2m")
    assert subjects(rig) == ["invoice 5", "mail lists 30 unfamiliar rows"]
    await follow_advice(rig)
    assert len(subjects(rig)) == 1 + 36


@pytest.mark.parametrize(("word", "alerts"), [("ticket", 1), ("invoice", 2)])
async def test_an_edited_command_alerts_again_only_for_other_rows(rig, word, alerts):
    write_rows(rig, [1])
    write_rows(rig, [1], "other", word)
    await rig.start(sources={"mail": ROWS | {"where": "id = 1"}})
    await rig.reload(sources={"mail": {"command": ["cat", "other"]}})
    assert len(subjects(rig)) == alerts


async def test_a_moved_config_beside_other_files_is_no_flood(rig):
    (rig.folder / "inbox").mkdir()
    (rig.folder / "inbox/old").write_text("old")
    await rig.start(sources={"mail": {"kind": "files", "path": "inbox"}})
    await move(rig)
    (rig.folder / "inbox/old").unlink()
    for number in range(30):
        (rig.folder / f"inbox/{number}").write_text("other")
    await rig.start()
    await rig.run("5m")
    assert [subjects(rig), len(gaps(rig))] == [[], 1]


async def test_a_rename_during_a_poll_loses_and_repeats_nothing(rig):
    async def rename():
        await rig.pipeline.reconfigure(rig.write_config(sources={"mail": None, "post": {"kind": "scripted"}}))

    await rig.start()
    rig.feeds["mail"].faults.append(rename)
    item = rig.publish()
    await rig.run("5m")
    assert [rig.times_told(item), [each["source"] for each in rig.json("items")]] == [1, ["post"]]


async def test_ids_that_all_change_are_one_item(rig):
    write_rows(rig, range(200))
    await rig.start(sources={"mail": ROWS})
    write_rows(rig, [f"T{id}" for id in range(200)])
    await rig.run("5m")
    assert [subjects(rig), len(gaps(rig))] == [["mail lists 200 unfamiliar rows"], 1]


@pytest.mark.parametrize("suffix", ["", "-renamed"])
async def test_a_copied_folder_carries_on(rig, suffix):
    (rig.folder / "inbox").mkdir()
    (rig.folder / "inbox/old.txt").write_text("old")
    execute(rig.folder / "t.db", "CREATE TABLE t AS SELECT 1 id, 'old row' subject, 9 level")
    sql = {"kind": "sql", "url": "sqlite:///t.db", "query": "SELECT * FROM t"}
    tables = {
        "files": {"kind": "files", "path": "inbox"},
        "rows": sql | {"id": "id"},
        "diff": sql,
        "alarm": sql | {"id": "id", "where": "level > 5"},
    }
    await rig.start(sources={"mail": None} | tables)
    await move(rig)
    (rig.folder / "inbox/new.txt").write_text("new")
    execute(rig.folder / "t.db", "INSERT INTO t VALUES (2, 'new row', 0)")
    await rig.start(sources=dict.fromkeys(tables) | {name + suffix: table for name, table in tables.items()})
    await rig.run("5m")
    found = [subject.partition(" changed")[0] for subject in subjects(rig)]
    assert [found, gaps(rig)] == [["1 row to look at", "New file: new.txt", f"diff{suffix}", "new row"], []]


@pytest.mark.parametrize("kind", KINDS)
async def test_every_kind_survives_a_rename_and_an_unreadable_cursor(rig, kind):
    service = rig.serve(world(kind, rig.folder, rig.clock.utc))
    table = service.table | {"every": "10m"} | ({"settle": 0} if kind == "drive" else {})

    def found(mark):
        return len(rig.json("items", "--text", mark))

    await rig.start(sources={"mail": None, "old": table})
    await rig.stop()
    rig.skip("5m")
    service.publish("mark-one")
    rig.skip("5m")
    assert await rig.once(sources={"old": None, "new": table})
    assert [found("mark-one"), gaps(rig)] == [1, []]

    with sqlite3.connect(rig.folder / "state/heartbeatd.db") as db:
        db.execute("UPDATE cursors SET cursor = x'00'")
        if kind == "files":  # whose times are the real ones
            db.execute("UPDATE sources SET last_success = 1")
    db.close()
    rig.skip("5m")
    service.publish("mark-two")
    rig.skip("5m")
    await rig.start()
    await follow_advice(rig)
    assert found("mark-two")


async def test_a_rename_takes_along_what_hangs_on_the_name(rig, apply):
    table = {"kind": "scripted", "notify": {"urls": ["test://own"]}}
    await rig.start(sources={"mail": table})
    rig.feeds["mail"].faults.append(ValueError())
    await rig.run("5m")
    rig.cli("snooze", "--source", "mail", "--for", "1h")
    held = rig.publish()
    await rig.run("2m")
    meanwhile = rig.publish()
    await apply(sources={"mail": None, "post": table})
    await rig.run("10m")
    assert [rig.sent, [item["source"] for item in rig.json("items")]] == [[], ["post", "post"]]
    assert "ValueError" in rig.cli("journal", "post").out
    await rig.run("1h")
    assert [rig.times_told(item, "test://own") for item in (held, meanwhile)] == [1, 1]


async def test_two_sources_can_swap_names(rig, apply):
    await rig.start(sources={"mail": {"feed": "a"}, "chat": {"kind": "scripted", "feed": "b"}})
    rig.publish(feed="a")
    await rig.run("2m")
    rig.publish(feed="a")
    await apply(sources={"mail": {"feed": "b"}, "chat": {"feed": "a"}})
    await rig.run("2m")
    assert [[item["source"] for item in rig.json("items")], gaps(rig)] == [["chat", "chat"], []]


async def test_no_place_is_inherited_from_another_seat(rig, apply):
    await rig.start(seats=SALES)
    rig.publish()
    await apply(sources={"mail": None, "leads": {"kind": "scripted", "seat": "sales"}})
    await rig.run("5m")
    assert rig.sent == []


@pytest.mark.parametrize("name", ["mail", "renamed"])
async def test_a_source_pointed_elsewhere_says_how_to_backfill(rig, apply, name):
    await rig.start(sources={"mail": {"every": "1d"}})
    await rig.run("3h")
    missed = rig.publish(feed="other")
    await apply(sources={"mail": None} | {name: {"kind": "scripted", "feed": "other", "every": "1d"}})
    await rig.run("1m")
    assert rig.sent[0].body.startswith("2027-03-01 12:00 to 2027-03-01 15:00 was not covered")
    await follow_advice(rig)
    await rig.start()
    assert [rig.times_told(missed), len(gaps(rig))] == [1, 1]


@pytest.mark.parametrize(("source", "since"), [("absent", "1h"), ("mail", "2999-01-01"), ("mail", "soon")])
async def test_a_bad_backfill_is_refused(rig, source, since):
    rig.publish()
    await rig.once()
    assert rig.cli("backfill", source, "--since", since).status in (1, 2)
    await rig.once()
    assert rig.sent == []


@pytest.mark.parametrize("name", ["leads", "renamed"])
async def test_deleting_a_seats_table_does_not_move_its_source(rig, name):
    source = '[sources.leads]\nkind = "scripted"\nfeed = "leads"\n'
    (file := rig.folder / "sales.toml").write_text('seats.sales.notify.urls = ["test://sales"]\n' + source)
    await rig.start(include=["sales.toml"])
    file.write_text(source.replace("sources.leads", f"sources.{name}"))
    with pytest.raises(ConfigError, match="it belongs to seat sales"):
        require_same_seats(rig.db, rig.write_config())
    assert "it belongs to seat sales" in rig.cli("check").err
    file.write_text(source + 'seat = "default"')
    require_same_seats(rig.db, rig.write_config())


@pytest.mark.parametrize("secret", ["dummy/private+1", "pv4711"])
@pytest.mark.parametrize("keys", [{"id": "id"}, {"id": "id", "where": "id = 1"}, {}])
async def test_a_declared_secret_does_not_come_in(rig, secret, keys):
    api = rig.models()
    row = {"id": 1, "subject": "bad %s", "text": "key %s refused", "url": "https://acme.example/%s"}
    command = ["sh", "-c", 'printf "$0" "$TOKEN" "$TOKEN" "$TOKEN"', json.dumps(row)]
    table = {"kind": "command", "command": command, "env": {"TOKEN": secret}, "backfill": True}
    await rig.start(sources={"mail": table | keys})
    await rig.run("2m")
    kept = [
        list(map(tuple, rig.db.execute(f"SELECT * FROM {name}"))) for name in ("items", "bodies", "journal")
    ]
    assert "key [hidden] refused" in str(kept) and api.requests
    assert secret not in f"{kept} {[call.request for call in api.calls]} {rig.sent}"
    assert "acme.example" not in rig.db.execute("SELECT url FROM items").fetchone()[0]


async def test_a_secret_is_hidden_before_it_is_used_and_without_its_scheme(rig):
    (rig.folder / "key").write_text("Bearer dummy-unused-key\n")
    await rig.start(sources={"mail": {"secret": {"file": "key"}}})
    rig.publish("it is dummy-unused-key")
    await rig.run("2m")
    assert rig.json("why", 1)["text"] == "it is [hidden]"
