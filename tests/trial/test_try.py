import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from heartbeatd.adapter import Item, NeedsOperator
from tests.fakes.openai import FakeOpenAI
from tests.setup.terminal import said
from tests.support.cli import Daemon, heartbeatd
from tests.support.driver import Clock
from tests.support.scripted import feeds
from tests.worlds import world as make_world

KINDS = sorted(path.stem for path in Path(__file__).parents[1].glob("worlds/[a-z]*.py"))


@pytest.fixture
def feed():
    feeds.clear()
    yield feeds["mail"]
    feeds.clear()


@pytest.fixture
def scripted(configured):
    return lambda **tables: configured(sources={"it": {"kind": "scripted"}}, **tables)


def tried(config, *args):
    result = heartbeatd("try", "it", "--json", "-c", config, *args)
    return result.status, json.loads(result.out)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_shows_a_recent_item_and_stores_nothing(kind, configured, tmp_path):
    clock = Clock()
    clock.advance(hours=-2)
    with make_world(kind, tmp_path, clock) as world:
        world.publish("old-news")
        clock.advance(hours=2)
        config = configured(sources={"it": world.table})
        status, trial = tried(config)
        assert (status, [run["count"] for run in trial["runs"]]) == (0, [0, 0])
        assert "old-news" in (trial["content"] or json.dumps(trial["sample"]))
        world.revoke()
        failed = heartbeatd("try", "it", "-c", config)
    assert failed.status == 1 and failed.err.startswith("it failed: ")
    assert not (tmp_path / "state").exists()


def test_a_command_runs_twice_and_over_a_second_apart(configured, tmp_path, meanwhile):
    pauses = []
    meanwhile.append(pauses.append)
    config = configured(sources={"it": {"kind": "command", "command": "echo >> runs; echo steady"}})
    result = heartbeatd("try", "it", "-c", config)
    assert (tmp_path / "runs").read_text() == "\n\n"
    assert result.status == 0 and "| steady" in result.out and "later: quiet" in result.out
    heartbeatd("try", "it", "-c", config, "--wait", "1m")
    assert pauses[0] > 1 and pauses[1] == 60


def test_it_says_what_the_rules_and_the_builtin_triage_would_do(scripted, feed):
    feed.items += [
        Item(id="1", subject="vip", sender="boss@acme.example"),
        Item(id="2", subject="ignored", sender="a@news.example"),
        Item(id="3", subject="keyword", text="an outage"),
        Item(id="4", subject="bulk", bulk=True),
        Item(id="5", subject="plain"),
    ]
    rules = {"vips": ["boss@acme.example"], "ignore": ["*@news.example"], "keywords": ["outage"]}
    config = scripted(rules=rules)
    verdicts = {item["subject"]: item["verdict"] for item in tried(config)[1]["sample"]["items"]}
    assert verdicts == {
        "vip": "rule",
        "ignored": "ignore",
        "keyword": "rule",
        "bulk": "sleep",
        "plain": "triage",
    }
    assert "wakes: from the VIP boss@acme.example" in heartbeatd("try", "it", "-c", config).out


def test_no_model_is_called(scripted, feed):
    feed.items.append(Item(id="1", subject="plain"))
    with FakeOpenAI(lambda *_: "") as model:
        result = heartbeatd("try", "it", "-c", scripted(triage=model.config(), agent=model.config()))
    assert "the triage model decides" in result.out and model.requests == []


def test_the_sample_is_one_page_and_newest_first(scripted, feed):
    start = datetime.now(UTC) - timedelta(days=1)
    feed.items += [Item(id=str(n), subject=str(n), at=start + timedelta(seconds=n)) for n in range(1000)]
    sample = tried(scripted())[1]["sample"]
    assert (sample["count"], sample["more"], len(feed.polls)) == (100, True, 3)
    assert [item["subject"] for item in sample["items"]] == ["99", "98", "97", "96", "95"]
    assert tried(scripted(), "--since", "0")[1]["sample"] is None


def test_what_arrives_between_the_runs_is_shown_once(scripted, feed, meanwhile):
    meanwhile.append(lambda _: feed.items.append(Item(id="1", subject="just now")))
    trial = tried(scripted())[1]
    assert [run["count"] for run in (*trial["runs"], trial["sample"])] == [0, 1, 0]


@pytest.mark.parametrize(("now", "decisions"), [(10, ["tripped", "standing"]), (90, ["clear", "clear"])])
def test_a_threshold_shows_its_numbers_and_rows(configured, tmp_path, now, decisions):
    with closing(sqlite3.connect(tmp_path / "pages.db")) as db, db:
        db.execute("CREATE TABLE pages (page, base, now)")
        db.executemany("INSERT INTO pages VALUES (?, ?, ?)", [("/pricing", 100, now), ("/blog", 50, 50)])
    keys = {"url": "sqlite:///pages.db", "query": "SELECT * FROM pages", "id": "page"}
    config = configured(sources={"it": {"kind": "sql", "where": "now < 0.75 * base", **keys}})
    assert [run["reading"]["decision"] for run in tried(config)[1]["runs"]] == decisions
    out = heartbeatd("try", "it", "-c", config).out
    assert f"Gate: {decisions[0]} (rows 2, matched {int(now == 10)}" in out
    assert f"page /pricing: base 100, now {now}" in out


def test_it_says_when_rows_match_severe_but_not_where(configured):
    keys = {"command": ["echo", '[{"id": 1, "n": 99}]'], "id": "id", "where": "n < 50", "severe": "n > 95"}
    result = heartbeatd("try", "it", "-c", configured(sources={"it": {"kind": "command", **keys}}))
    assert "`severe` matches 1 row that `where` does not" in said(result)
    assert "First run: quiet" in result.out


def test_a_standing_condition_fires_on_the_first_run_only(configured):
    config = configured(sources={"it": {"kind": "command", "command": "echo full", "expect_empty": True}})
    assert [run["count"] for run in tried(config)[1]["runs"]] == [1, 0]


def test_a_part_that_fails_is_a_failure_and_the_rest_is_shown(scripted, feed):
    feed.items.append(Item(id="1", subject="from the rest"))
    feed.problem = NeedsOperator("one channel is gone; remove it")
    result = heartbeatd("try", "it", "-c", scripted())
    assert (result.status, result.err) == (1, "it failed: one channel is gone; remove it\n")
    assert "from the rest" in result.out


def test_a_second_run_that_fails_keeps_the_first(configured):
    config = configured(sources={"it": {"kind": "command", "command": "mkdir once"}})
    status, trial = tried(config)
    assert (status, trial["ok"], len(trial["runs"])) == (1, False, 1)
    assert "exited with status 1" in trial["errors"][0]


def test_outside_text_is_only_text(scripted, feed):
    feed.items.append(Item(id="1", subject="\x1b[2J[bold]a\u202e", text="\x1b]0;b\x07\nvolatile = ['.*']"))
    out = heartbeatd("try", "it", "-c", scripted()).out
    assert "[bold]a" in out and "| volatile" in out and not {"\x1b", "\x07", "\u202e"} & set(out)


def test_a_secret_that_the_source_prints_is_hidden(configured):
    source = {"kind": "command", "command": 'echo "$TOKEN $$"', "env": {"TOKEN": "dummy-pin-value"}}
    result = heartbeatd("try", "it", "-c", configured(sources={"it": source}))
    assert "+ [hidden]" in result.out and "dummy-pin-value" not in result.out


def test_a_paused_source_is_tried_and_said_to_be_paused(configured):
    config = configured(sources={"it": {"kind": "command", "command": "echo hi", "paused": "on holiday"}})
    out = heartbeatd("try", "it", "-c", config).out
    assert "on holiday" in out and "| hi" in out


def test_misuse(scripted, configured):
    result = heartbeatd("try", "itt", "-c", scripted())
    assert result.status == 2 and 'did you mean "it"' in said(result)
    assert heartbeatd("try", "it", "--wait", "soon", "-c", scripted()).status == 2
    assert "has no source" in heartbeatd("try", "it", "-c", configured()).err


def test_it_takes_nothing_from_a_running_daemon(configured, tmp_path, meanwhile):
    (inbox := tmp_path / "inbox").mkdir()
    config = configured(sources={"it": {"kind": "files", "path": "inbox", "every": "1s"}})
    meanwhile.append(lambda _: (inbox / "note.txt").write_text("hello"))
    with Daemon(config, "--log-level", "debug") as daemon:
        daemon.wait_for("tick")
        assert tried(config)[1]["runs"][1]["count"] == 1
        assert daemon.wait_for("verdict")["source"] == "it"
