"""Signals, reloads, systemd and the state directory, on the real process."""

import json
import os
import signal
import socket
import sqlite3
import tempfile
import threading
from contextlib import closing

import pytest

from heartbeatd.store.database import DATABASE, open_for_daemon
from tests.fakes.agents import FakeReceiver
from tests.fakes.server import HANG, Response


def agent_that_hangs_once(home):
    called = threading.Event()

    def answer(request):
        if called.is_set():
            return "Seen."
        called.set()
        return HANG

    return home.enter(FakeReceiver(answer)), called


def test_sigterm_during_hung_calls_ends_the_process_and_loses_nothing(home):
    agent, called = agent_that_hangs_once(home)
    stuck = {"kind": "command", "command": "echo $$ > pid; exec sleep 600"}
    home.configure(agent=agent.config(), sources={"stuck": stuck})
    daemon = home.start()
    daemon.wait_for("tick", source="inbox")
    home.mail("news")
    assert called.wait(60)
    assert daemon.stop() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int((home.folder / "pid").read_text()), 0)
    home.configure(sources={"stuck": None})
    assert home.once().status == 0
    assert [agent.runs[0] == agent.runs[1], home.phone.times_told("news")] == [True, 1]


SIGNAL_AMID_CALLBACKS = """
import asyncio, os, signal

def flood():
    for _ in range(100_000):
        asyncio.get_running_loop().call_soon_threadsafe(int)
    os.kill(os.getpid(), signal.{name})

signal.signal(signal.SIGUSR2, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(flood))
"""


@pytest.mark.parametrize(("name", "event"), [("SIGTERM", "stopped"), ("SIGHUP", "reloaded")])
def test_a_signal_is_heard_while_the_results_of_many_threads_wait_for_the_loop(home, name, event):
    (home.folder / "sitecustomize.py").write_text(SIGNAL_AMID_CALLBACKS.format(name=name))
    daemon = home.start(env={"PYTHONPATH": str(home.folder)})
    daemon.process.send_signal(signal.SIGUSR2)
    assert daemon.wait_for(event)


def test_a_single_run_exits_1_and_keeps_what_it_could_not_deliver(home):
    assert home.once().status == 0
    home.mail("news")
    home.phone.outage = Response("no", 401)
    failed = home.once()
    assert failed.status == 1
    assert "HTTP 401" in failed.logged("notify_failing")[0]["why"]
    assert "dummy-topic-token" not in "".join(failed.lines)
    home.phone.outage = None
    assert [home.once().status, home.phone.times_told("news")] == [0, 1]


def test_saving_a_file_reloads_and_a_bad_one_changes_nothing(home):
    (home.folder / "seats").mkdir()
    (home.folder / "memory.md").write_text("one")
    home.configure(include=["seats/*.toml"], agent={"context": ["memory.md"]})
    good = home.path.read_text()
    daemon = home.start()

    home.save(home.path, good.replace("vips", "vipz"))
    assert 'did you mean "vips"' in daemon.wait_for("reload_failed")["why"]
    home.save(home.path, good + "\n[sources")
    refused = home.cli("reload")
    assert [refused.status, "not valid TOML" in refused.err] == [1, True]
    status = home.cli("status")
    assert [status.status, "Last reload: refused" in status.out] == [0, True]
    home.mail("news")
    daemon.wait_for("delivered")

    home.configure(sources={"inbox": {"every": "2s"}})
    assert daemon.wait_for("reloaded")["changes"] == "changed source inbox (every)"
    home.save(home.folder / "seats/sales.toml", '[seats.sales]\nnotify.urls = ["json://127.0.0.1:1"]')
    assert daemon.wait_for("reloaded", 2)["changes"] == "added seat sales"
    home.save(home.folder / "memory.md", "two")
    assert daemon.wait_for("reloaded", 3)["changes"] == "changed the text of agent.context"
    assert home.cli("reload").out == "Reloaded: no setting changed.\n"
    history = json.loads(home.cli("config", "history", "--json").out)
    assert [entry["version"] for entry in history] == [1, 2, 3]
    assert home.cli("config", "show", 1, "--raw").out == good
    assert home.cli("config", "show", 3, "--raw", "--file", "sales.toml").out.startswith("[seats.sales]")


def test_a_call_in_flight_during_a_reload_completes(home):
    called, reloaded = threading.Event(), threading.Event()
    agent = home.enter(FakeReceiver(lambda request: called.set() or (reloaded.wait(60) and "Seen.")))
    home.configure(agent=agent.config())
    daemon = home.start()
    daemon.wait_for("tick")
    home.mail("news")
    assert called.wait(60)
    home.configure(agent={"url": "http://127.0.0.1:1/gone"}, sources=None)
    assert home.cli("reload").status == 0
    reloaded.set()
    daemon.wait_for("delivered")
    assert [len(agent.runs), home.phone.times_told("Seen.")] == [1, 1]


def test_a_vip_does_not_wait_for_a_call_in_flight(home):
    agent, called = agent_that_hangs_once(home)
    home.configure(agent=agent.config())
    daemon = home.start()
    daemon.wait_for("tick")
    home.mail("routine", sender="colleague@acme.example")
    assert called.wait(60)
    home.mail("pressing")
    assert daemon.wait_for("delivered")["items"] == [2]


def test_commands_reach_the_running_daemon(home):
    home.configure(rules={"ignore": ["*@spam.example"]})
    daemon = home.start()
    daemon.wait_for("tick")
    home.mail("offer", sender="a@spam.example")
    daemon.wait_for("verdict")
    assert home.cli("wake", 1).out == "Waking for 1 item.\n"
    daemon.wait_for("delivered", items=[1])
    assert "in use" in home.cli("seat", "erase", "default", "--yes").err
    second = home.once()
    assert [second.status, "already running" in second.lines[0]] == [1, True]
    daemon.stop(signal.SIGKILL)
    assert [home.cli(command).status for command in ("status", "reload")] == [1, 1]


def test_systemd_hears_of_readiness_reloads_life_and_the_stop(home):
    address = f"{home.enter(tempfile.TemporaryDirectory())}/notify"  # `tmp_path` is too long for a socket
    systemd = home.enter(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    systemd.bind(address)
    systemd.settimeout(60)

    def next_word():
        while (message := systemd.recv(4096).decode()) == "WATCHDOG=1":
            pass
        return message

    daemon = home.start(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "900000"})
    assert next_word() == "READY=1\nSTATUS=Watching 1 source"
    assert [systemd.recv(99), systemd.recv(99)] == [b"WATCHDOG=1"] * 2
    daemon.process.send_signal(signal.SIGHUP)
    assert next_word().startswith("RELOADING=1\nMONOTONIC_USEC=")
    assert next_word().startswith("READY=1")
    home.save(home.path, "")
    assert "reload refused" in next_word()
    daemon.process.terminate()
    while next_word() != "STOPPING=1":
        pass


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name)")


def not_sqlite(path):
    path.write_text("a shopping list " * 99)


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 999")


def damaged(path):
    data = path.read_bytes()
    path.write_bytes(data[:40960] + b"\xff" * 8192 + data[49152:])


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (foreign, "not a heartbeatd database"),
        (newer, "newer heartbeatd"),
        (damaged, "damaged"),
        (not_sqlite, "not a database"),
    ],
)
def test_a_database_that_is_not_ours_to_open_is_refused_and_left_untouched(home, spoil, reason):
    (state := home.folder / "state").mkdir()
    open_for_daemon(state).close()
    spoil(path := state / DATABASE)
    before = path.read_bytes()
    refused = home.once()
    assert [refused.status, len(refused.lines), reason in refused.lines[0]] == [1, 1, True]
    assert path.read_bytes() == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make files for another user")
def test_root_leaves_no_file_that_the_service_cannot_read(home):
    (state := home.folder / "state").mkdir()
    os.chown(state, 12345, 12345)
    daemon = home.start()
    daemon.wait_for("tick")
    home.cli("snooze", "--source", "inbox")
    assert {file.stat().st_uid for file in state.iterdir()} == {12345}


def test_a_wrong_config_exits_78_without_a_traceback(home):
    home.configure(sources={"inbox": {"evry": "1m"}})
    refused = home.once()
    assert refused.status == 78
    assert refused.lines == [f'{home.path}: sources.inbox.evry: unknown key "evry"; did you mean "every"?\n']
