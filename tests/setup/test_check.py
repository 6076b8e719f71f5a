import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from importlib import import_module

import anyio
import pytest

from heartbeatd.adapter import Changes
from heartbeatd.base.errors import NeedsOperator
from heartbeatd.domain import Item
from tests.fakes.agents import DESTINATION, FakeOpenClaw, FakeReceiver, StandIn, claude_result
from tests.fakes.messages import KEY, FakeMessages, Says
from tests.fakes.openai import FakeOpenAI
from tests.fakes.phone import FakePhone
from tests.fakes.server import HANG, Response
from tests.support.cli import heartbeatd
from tests.support.driver import Clock
from tests.support.scripted import Scripted, feeds

SOURCES = {"mail": {"kind": "scripted"}}


def judge(request, _body=None):
    both_roles = {"wake": False, "confidence": 0.9, "needed": False}
    return {"verdicts": [{"id": item["id"], **both_roles} for item in request["items"]]}


def checked(config, *args):
    result = heartbeatd("check", "-c", config, "--json", *args)
    report = json.loads(result.out)
    assert result.status == (0 if report["ok"] else 1)
    return report


def findings(report, status):
    return [f"{f['part']} {f['name']}: {f['detail']}" for f in report["findings"] if f["status"] == status]


@pytest.fixture(autouse=True)
def fresh_feeds():
    feeds.clear()
    yield
    feeds.clear()


@pytest.fixture
def model():
    with FakeMessages(judge) as model:
        yield model


@pytest.fixture
def phone():
    with FakePhone() as phone:
        yield phone


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_it_shows_the_real_review_rate_and_why_it_is_low(configured, model, tmp_path):
    def review(**tables):
        return checked(configured(sources=SOURCES, triage=model.config(), **tables))["seats"][0]["audit"]

    hosted = {"kind": "claude-code", "command": [str(StandIn(tmp_path / "claude").path)]}
    assert review(agent=model.config()) == "100% of sleeps, by claude-opus-5-5 (anthropic), within 12h"
    private = review(agent=hosted)
    assert private.startswith("5% of sleeps") and "triage is local" in private and "audit.rate" in private
    assert review(agent=hosted, audit={"rate": 1, "wait": 0}).endswith("(claude-code), at once")


@pytest.mark.parametrize("acts", [True, False])
def test_it_says_whether_the_screen_has_an_effect(configured, model, acts):
    agent = {"kind": "command", "command": ["true"]} if acts else model.config()
    report = checked(configured(sources=SOURCES, agent=agent, audit=model.config(screen=True)))
    assert ("screens" in report["seats"][0]["audit"]) == acts
    assert any("`screen` has no effect" in line for line in findings(report, "warning")) != acts


def test_it_says_what_will_happen_and_touches_nothing(configured, model, phone, tmp_path):
    config = configured(
        sources=SOURCES, triage=model.config(), agent=model.config(), notify={"urls": [phone.apprise_url]}
    )
    result = heartbeatd("check", "-c", config)
    assert result.status == 0
    for said in ("mail", "every 1m", "claude-haiku-5-5", "100% of sleeps, by claude-opus-5-5", "JSON"):
        assert said in result.out
    assert "warning" not in result.out
    assert not (model.requests or phone.requests or feeds["mail"].polls or (tmp_path / "state").exists())


def test_a_webhook_is_not_said_to_be_polled(configured):
    hook = {"deploys": {"kind": "webhook", "secret": "dummy-hook-secret"}}
    result = heartbeatd("check", "-c", configured(sources=hook, daemon={"listen": "127.0.0.1:8787"}))
    assert "no, pushed" in result.out
    assert "every 1m" not in result.out


@pytest.mark.parametrize("args", [(), ("--live",), ("--json",)])
def test_a_wrong_config_exits_78(configured, args):
    result = heartbeatd("check", "-c", configured(rules={"vip": []}), *args)
    assert result.status == 78
    assert 'did you mean "vips"' in result.err


@pytest.mark.parametrize("args", [("--wake-agent",), ("--seat", "nobody")])
def test_misuse_exits_2(configured, args):
    assert heartbeatd("check", "-c", configured(), *args).status == 2


@pytest.mark.parametrize(
    ("secret", "says"),
    [
        ({"env": "UNSET_KEY"}, "UNSET_KEY is not set here"),
        ({"credential": "key"}, "CREDENTIALS_DIRECTORY"),
        ({"file": "absent"}, "No such file"),
    ],
)
def test_a_missing_secret_warns_and_fails_only_live(configured, model, secret, says):
    config = configured(sources=SOURCES, triage=model.config(api_key=secret))
    report = checked(config)
    assert report["ok"]
    assert says in findings(report, "warning")[0]
    assert says in findings(checked(config, "--live"), "failed")[0]
    assert not model.requests


@pytest.mark.parametrize(
    ("tables", "says"),
    [
        ({"sources": {}}, "nothing is watched"),
        ({"notify": {"urls": ["ntfyy://hush-hush-topic"]}}, "not a URL that Apprise can use"),
        (
            {"triage": {"kind": "openai", "base_url": "http://127.0.0.1:1", "model": "m", "api_key": "x"}},
            "unpriced",
        ),
        ({"sources": {"in": {"kind": "files", "path": "absent"}}}, "absent is missing"),
        ({"agent": {"kind": "command", "command": ["./absent"]}}, "was not found"),
        (
            {"agent": {"kind": "webhook", "style": "openclaw", "url": "http://127.0.0.1:1", **DESTINATION}},
            "needs `secret`",
        ),
    ],
)
def test_what_cannot_work_is_pointed_out(configured, tables, says):
    report = checked(configured(**{"sources": SOURCES} | tables))
    [warning] = findings(report, "warning")
    assert says in warning
    assert "hush" not in json.dumps(report)


@pytest.mark.parametrize("kind", ["gmail", "calendar", "github", "slack", "http", "command", "files"])
def test_each_kind_of_source_is_really_tried(configured, tmp_path, kind):
    with import_module(f"tests.worlds.{kind}").World(tmp_path, Clock()) as world:
        config = configured(sources={"it": world.table})
        assert len(findings(checked(config, "--live"), "ok")) == 1
        if hasattr(world, "revoke"):
            world.revoke()
            assert findings(checked(config, "--live"), "failed")[0].startswith("source it: ")
    assert not (tmp_path / "state").exists()


def test_sources_are_tried_together_and_fail_apart(configured):
    names = ("first", "second", "partly", "buggy", "hung", "paused")
    sources = {name: {"kind": "scripted", "feed": name} for name in names}
    sources["hung"]["timeout"], sources["paused"]["paused"] = "1s", "on leave"

    async def until_the_second_starts():
        await anyio.to_thread.run_sync(started.wait, abandon_on_cancel=True)

    async def start():
        started.set()

    started = threading.Event()
    feeds["first"].faults.append(until_the_second_starts)
    feeds["second"].faults.append(start)
    feeds["partly"].problem = NeedsOperator("no such channel")
    feeds["buggy"].outage = KeyError("words of an item")
    feeds["hung"].faults.append(anyio.sleep_forever)
    report = checked(configured(sources=sources), "--live")
    statuses = ["ok", "ok", "failed", "failed", "failed", "untried"]
    assert [finding["status"] for finding in report["findings"]] == statuses
    partly, buggy, hung = findings(report, "failed")
    assert "no such channel" in partly and "unexpected KeyError" in buggy and "within 1s" in hung
    assert "words of" not in buggy and not feeds["paused"].polls


def test_a_later_page_is_read(configured, monkeypatch):
    async def changes(self, cursor):
        problem = NeedsOperator("the third page") if cursor == 1 else None
        return Changes([Item(id="1")], 0 if cursor is None else cursor + 1, more=not problem, problem=problem)

    monkeypatch.setattr(Scripted, "changes", changes)
    assert "the third page" in findings(checked(configured(sources=SOURCES), "--live"), "failed")[0]


def test_each_distinct_model_is_called_once_without_the_context(configured, model, phone, tmp_path):
    (tmp_path / "memory.md").write_text("private memory")
    config = configured(
        triage=model.config(),
        agent=model.config(simple_model="claude-sonnet-5-5", shared_context=["memory.md"]),
        seats={name: {"notify": {"urls": [phone.apprise_url]}} for name in ("sales", "ops")},
        sources={name: {"kind": "scripted", "seat": name} for name in ("sales", "ops")},
    )
    report = checked(config, "--live")
    assert report["ok"]
    assert sorted(call.model.split("-")[1] for call in model.calls) == ["haiku", "opus", "sonnet"]
    assert sum(finding["cost_usd"] for finding in report["findings"]) == pytest.approx(model.bill)
    assert all(b"private memory" not in request.body for request in model.requests)
    assert phone.times_told("a test") == 1
    assert "(cost: $0.00" in " ".join(heartbeatd("check", "-c", config, "--live").out.split())


@pytest.mark.parametrize("role", ["triage", "agent", "audit"])
@pytest.mark.parametrize("answer", ["Hello!", {"verdicts": []}, Says(stop_reason="refusal")])
def test_a_reply_outside_the_protocol_fails_and_is_still_priced(configured, model, role, answer):
    model.answer = lambda *_: answer
    _, finding = checked(configured(sources=SOURCES, **{role: model.config()}), "--live")["findings"]
    assert (finding["status"], finding["cost_usd"]) == ("failed", pytest.approx(model.bill))


def test_an_unpriced_call_is_not_called_free(configured):
    with FakeOpenAI(judge) as server:
        result = heartbeatd("check", "--live", "-c", configured(sources=SOURCES, triage=server.config()))
    assert result.status == 0
    assert "(cost: unpriced)" in result.out


def test_programs_that_only_judge_are_run(configured, tmp_path):
    screen, claude = StandIn(tmp_path / "screen"), StandIn(tmp_path / "stand-in")
    screen.prints(judge({"items": [{"id": "0"}]}))
    claude.prints(claude_result(json.dumps(judge({"items": [{"id": "0"}]}))))
    config = configured(
        sources=SOURCES,
        triage={"kind": "command", "command": [str(screen.path)]},
        agent={"kind": "claude-code", "command": [str(claude.path)]},
    )
    assert len(findings(checked(config, "--live"), "ok")) == 3
    assert len(screen.calls) == len(claude.calls) == 1


def test_an_agent_that_can_act_is_woken_only_on_request(configured, tmp_path):
    program = StandIn(tmp_path / "agent")
    program.prints("Noted.")
    with FakeOpenClaw() as claw, FakeReceiver(judge) as receiver:
        agents = [claw.config(), receiver.config(), {"kind": "command", "command": [str(program.path)]}]
        for agent in agents:
            report = checked(configured(sources=SOURCES, agent=agent), "--live")
            assert report["ok"] and "--wake-agent" in findings(report, "untried")[0]
        assert not (claw.requests or receiver.requests or program.calls)
        for agent in agents:
            report = checked(configured(sources=SOURCES, agent=agent), "--live", "--wake-agent")
            assert len(findings(report, "ok")) == 2
        assert len(claw.runs) == len(receiver.runs) == len(program.calls) == 1


@pytest.mark.parametrize(
    ("keys", "urls", "warnings"),
    [
        ({"style": "openclaw", **DESTINATION}, [], []),
        ({"style": "openclaw"}, [], ["cannot confirm", "`channel` and `to`", "`agent_id`"]),
        ({"style": "hermes"}, [], ["cannot confirm"]),
        ({"style": "hermes"}, ["json://127.0.0.1:1"], []),
        ({"delivers": True}, [], ["cannot confirm"]),
    ],
)
def test_a_handover_that_may_reach_nobody_is_warned_of(configured, keys, urls, warnings):
    agent = {"kind": "webhook", "url": "http://127.0.0.1:1", "secret": "dummy", **keys}
    found = findings(checked(configured(sources=SOURCES, agent=agent, notify={"urls": urls})), "warning")
    assert all(words in finding for words, finding in zip(warnings, found, strict=True))


def test_the_dead_mans_switch_is_not_pinged(configured, phone):
    report = checked(configured(sources=SOURCES, daemon={"ping_url": f"{phone.url}/uuid"}), "--live")
    assert "takes connections" in findings(report, "untried")[0]
    assert not phone.requests


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("http://{closed}/hush", "could not be reached"),
        ("{closed}/hush", "not a web address"),
        ("http://127.0.0.1:port/hush", "not a web address"),
        ("https://{plain}/hush", "could not be reached"),
    ],
)
def test_a_url_that_leads_nowhere_fails(configured, closed_port, phone, url, says):
    url = url.format(closed=closed_port, plain=phone.url.removeprefix("http://"))
    config = configured(sources=SOURCES, daemon={"ping_url": url}, agent={"kind": "webhook", "url": url})
    agent, ping = findings(checked(config, "--live"), "failed")
    assert says in agent and says in ping and "hush" not in agent + ping


def test_every_destination_is_told_unless_a_seat_is_named(configured):
    with ExitStack() as stack:
        owner, pager, sales = (stack.enter_context(FakePhone()) for _ in range(3))
        config = configured(
            notify={"urls": [owner.apprise_url]},
            seats={"sales": {"notify": {"urls": [sales.apprise_url]}}},
            sources={"mail": {"kind": "scripted", "notify": {"urls": [pager.apprise_url]}}},
        )
        checked(config, "--live")
        checked(config, "--live", "--seat", "sales")
        assert [len(phone.messages) for phone in (owner, pager, sales)] == [1, 1, 2]


def test_the_real_process_shows_no_secret_and_outlasts_a_hung_service(configured, model, phone, tmp_path):
    phone.outage = Response(f"bad {phone.apprise_url}", 401)
    model.outage = Response({"error": {"message": f"bad key {KEY}"}}, 401)
    with import_module("tests.worlds.github").World(tmp_path, Clock()) as world:
        world.server.outage = HANG
        config = configured(
            sources={"hung": world.table | {"timeout": "1s"}},
            triage=model.config(),
            notify={"urls": [phone.apprise_url]},
        )
        command = [sys.executable, "-m", "heartbeatd", "check", "--live", "-c", config]
        environment = os.environ | {"ANTHROPIC_LOG": "debug", "COLUMNS": "80"}
        done = subprocess.run(command, capture_output=True, text=True, timeout=25, env=environment)
    assert (done.returncode, done.stderr) == (1, "")
    assert "3 failed" in done.stdout and "HTTP 401" in done.stdout
    assert "dummy" not in done.stdout
    assert max(len(line) for line in done.stdout.splitlines() if str(tmp_path) not in line) <= 80


def test_many_seats_make_a_short_summary(configured):
    names = [f"seat-{number}" for number in range(200)]
    config = configured(
        seats={name: {"notify": {"urls": [f"json://127.0.0.1:1/{name}"]}} for name in names},
        sources={name: {"kind": "scripted", "seat": name, "secret": {"env": "UNSET"}} for name in names},
    )
    out = heartbeatd("check", "-c", config).out
    assert "and 180 more" in out and "199 more like it" in out
    assert out.count("UNSET is not set") == 1 and len(out.splitlines()) < 45


def test_root_hears_of_a_file_that_the_service_cannot_read(configured, service_folder, model):
    (service_folder / "key").touch(0o600)
    (service_folder / "key").write_text(KEY)
    config = configured(service_folder, sources=SOURCES, triage=model.config(api_key={"file": "key"}))
    warnings = findings(checked(config, "--live"), "warning")
    assert any(f"cannot read {service_folder / 'key'}" in warning for warning in warnings)
    assert "sudo -u" in warnings[-1]
