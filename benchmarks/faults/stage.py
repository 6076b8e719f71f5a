"""The real process amid a fake of everything that it talks to, with a tap on every call."""

import re
import socket
import sqlite3
import tempfile
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from pathlib import Path
from random import Random

import httpx
import tomlkit

from benchmarks.faults.ledger import Call, Ledger
from benchmarks.faults.life import PATIENCE, Life, wait_until
from benchmarks.faults.shifts import Shifts
from tests.fakes.messages import FakeMessages
from tests.fakes.phone import FakePhone
from tests.support.rig import judge, merged
from tests.worlds import world

KINDS = (
    *("gmail", "calendar", "drive", "outlook", "ical", "github", "slack", "imap"),
    *("feed", "http", "command", "files", "sql", "webhook"),
)
HOOK_SECRET = "dummy-hook-secret-of-some-length"
_VIP = "chief@acme.example"


def untouched(kind, answer):
    return answer()


class Stage(ExitStack):
    """`tap(kind, answer)` stands in every call, and returns `answer()` or a fault in its place.

    The kind is a source's, "triage", "agent" or "notification".
    """

    def __init__(self, seed, kinds=KINDS):
        super().__init__()
        self.random, self.kinds, self.ledger = Random(seed), kinds, Ledger()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.tap = untouched
        self.lives, self.elapsed = [], 0.0
        self._shifts = Shifts.shared_in(self.folder)
        self.worlds = {kind: self._world(kind) for kind in kinds if kind != "webhook"}
        self.api = self.enter_context(FakeMessages(self._judge, clock=self.clock))
        self._tap_into(self.api, lambda request: _gate_of(request.json()))
        self.api.calls = deque(maxlen=1)
        self.phone = self.enter_context(FakePhone())
        self._tap_into(self.phone, lambda _: "notification")
        self._unpushed, self._more_parts = deque(), False
        self._sender = self.enter_context(httpx.Client(trust_env=False, timeout=2))
        self.url = f"http://127.0.0.1:{_free_port()}"
        sources = {kind: made.table | {"every": "1s"} for kind, made in self.worlds.items()}
        self.tables = {
            # With `public_url`, each line of a notification names its item.
            "daemon": {
                "state_dir": "state",
                "listen": self.url.removeprefix("http://"),
                "public_url": self.url,
            },
            "rules": {"vips": [_VIP]},
            "triage": self.api.config(),
            "agent": self.api.config(batch_wait=0, cooldown=0),
            "audit": {"rate": 0},
            "budget": {"daily_usd": False},
            "notify": {"urls": [f"{self.phone.apprise_url}?rto=60"], "max_per_hour": 10**6, "digest": False},
            "sources": sources | {"webhook": {"kind": "webhook", "secret": HOOK_SECRET, "id": "id"}},
        }
        self.configure()
        self.callback(lambda: self.lives and self.daemon.close())

    @property
    def daemon(self):
        return self.lives[-1]

    def clock(self):
        """The time at the services."""
        return datetime.fromtimestamp(time.time() + self.elapsed, UTC)

    def step_daemon_clock(self, seconds):
        self._shifts.wall += seconds

    def pass_time(self, seconds):
        self.elapsed += seconds
        self.step_daemon_clock(seconds)

    def pass_deadlines(self, seconds):
        """Time passes for the calls in flight too, so all of them with no longer a deadline fail."""
        self.pass_time(seconds)
        self._shifts.monotonic += seconds

    def configure(self, **tables):
        self.tables = merged(self.tables, tables)
        self.save_config(tomlkit.dumps(self.tables))

    def save_config(self, text):
        (draft := self.folder / ".draft").write_text(text)
        draft.rename(self.folder / "config.toml")

    def start(self, memory_cap=None):
        """Kills the process before it."""
        if self.lives:
            self.daemon.close()
            time.sleep(0.1)  # its last request may still be on its way to a fake
        self.lives.append(Life(self.folder, len(self.lives), memory_cap))
        return self.daemon

    def begin(self, memory_cap=None):
        """Starts the daemon, and returns once each source has its baseline."""
        self.start(memory_cap).wait_for("ready")
        self.await_polls()

    def await_polls(self, since=0):
        for kind in self.worlds:
            self.daemon.wait_for("tick", since, source=kind)

    def publish(self, count, kinds=None, *, mattering=0.5):
        """Sources take turns. `mattering` is the share of the items that the owner must hear of."""
        kinds = kinds or self.kinds
        for _ in range(count):
            kind = kinds[len(self.ledger.published) % len(kinds)]
            text = self.ledger.new_text(kind, matters=self.random.random() < mattering)
            if kind == "webhook":
                self._unpushed.append({"id": len(self.ledger.published), "text": text})
            else:
                self.worlds[kind].publish(text)
        self.push()

    def publish_from_vip(self):
        text = self.ledger.new_text("webhook", matters=True)
        self._unpushed.append({"id": len(self.ledger.published), "from": _VIP, "text": text})
        self.push()

    def trickle(self, count, seconds):
        for _ in range(count):
            self.publish(1)
            time.sleep(seconds / count)

    def push(self):
        """Like any good sender, it keeps an event until it is answered with a 2xx."""
        if self._unpushed and self.post(json=list(self._unpushed)) == 202:
            self._unpushed.clear()

    def post(self, source="webhook", **body):
        with suppress(httpx.TransportError):
            headers = {"Authorization": f"Bearer {HOOK_SECRET}"}
            return self._sender.post(f"{self.url}/hooks/{source}", headers=headers, **body).status_code

    def query(self, statement):
        uri = f"file:{self.folder}/state/heartbeatd.db?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE)) as db:
            return db.execute(statement).fetchall()

    def settle(self, patience=PATIENCE):
        """Waits until nothing is missing, or nothing has moved for `patience`. Says how long it took."""
        started = time.monotonic()
        least, moved = self._missing(), started
        while least and self.daemon.alive and time.monotonic() - moved < patience:
            time.sleep(0.1)
            if (missing := self._missing()) < least:
                least, moved = missing, time.monotonic()
        return round(time.monotonic() - started, 1)

    def await_rest(self, patience=PATIENCE):
        """Waits until the daemon has recorded the end of every item and message."""
        wait_until(lambda: not self._unfinished(), patience)

    def reckon(self, patience=PATIENCE):
        """Lets the daemon finish, polls once more so that a repeat can show, and counts."""
        self.settle(patience)
        if self.daemon.alive and not self._missing():
            self.await_polls(len(self.daemon.events()))
            self.await_rest(patience)
        self._read_queue()
        excused, unexcused = self.ledger.repeats()
        faults = {
            "lost": dict(self.ledger.missing()),
            "queued_twice": dict(self.ledger.queued_twice()),
            "repeated": dict(unexcused),
            "unfinished": self._unfinished(),
            "died": not self.daemon.alive,
            "bugs": sorted({line for life in self.lives for line in life.signs_of_bugs()})[:20],
            "damaged": self.query("PRAGMA integrity_check") != [("ok",)],
        }
        return {
            "faults": {name: found for name, found in faults.items() if found},
            "items": len(self.ledger.published),
            "calls": {kind: len(calls) for kind, calls in self.ledger.calls.items()},
            "repeated_in_flight": dict(excused),
        }

    def health_messages(self):
        """Without those that had to be sent again."""
        texts = (call.text for call in self.ledger.calls["notification"] if not call.spoiled)
        return [line for text in texts for line in re.findall(r"(?m)^heartbeatd: (\D.*)", text)]

    def _unfinished(self):
        return self.query(
            """SELECT (SELECT count(*) FROM items WHERE state != 'done')
                    + (SELECT count(*) FROM notes WHERE done_at IS NULL)"""
        )[0][0]

    def _missing(self):
        self.push()
        self._read_queue()
        return self.ledger.missing().total()

    def _read_queue(self):
        for id, text in self.query("SELECT item, text FROM bodies"):
            self.ledger.identify(id, text)

    def _world(self, kind):
        made = self.enter_context(world(kind, self.folder, self.clock))
        if server := made.server:
            server.page_size = 20
            self._tap_into(server, lambda _: kind)
        if kind == "github":
            server.poll_interval, server.remaining = 1, 10**9
        return made

    def _tap_into(self, server, kind_of):
        """Its replies are also dated by the services' clock, and it forgets its requests."""
        handle, stage = server.handle, self

        class Dated(server._server.RequestHandlerClass):
            def date_time_string(self, timestamp=None):
                return format_datetime(stage.clock(), usegmt=True)

        def answer(request):
            response = handle(request)
            if isinstance(server, FakePhone):
                self._hear("{title}\n{message}".format(**server.messages[-1]))
            return response

        server._server.RequestHandlerClass = Dated
        server._server.handle_error = lambda *_: None  # a killed client leaves half a request
        server.handle = lambda request: self.tap(kind_of(request), lambda: answer(request))
        server.requests = deque(maxlen=1)

    def _hear(self, text):
        """Apprise splits a long message, whose last part ends with its ref."""
        calls = self.ledger.calls["notification"]
        if not (self._more_parts and calls[-1].life == self.daemon.number and not calls[-1].spoiled):
            calls.append(Call(self.daemon.number))
        calls[-1].text += f"{text}\n"
        calls[-1].items += map(int, re.findall(r"/items/(\d+)", text))
        self._more_parts = not re.search(r"hb[0-9a-f]{10}$", text)

    def _judge(self, request, body):
        for item in request["items"]:
            self.ledger.identify(item["id"], item["text"])
        ids = [int(item["id"]) for item in request["items"]]
        for_vip = any(_VIP in item.get("from", "") for item in request["items"])
        self.ledger.calls[_gate_of(body)].append(Call(self.daemon.number, ids, for_vip=for_vip))
        return judge(request, body)


def _gate_of(body):
    return "triage" if "format" in body.get("output_config", {}) else "agent"


def _free_port():
    """Below the range that outgoing connections draw from, so that it is still free after a kill."""
    while True:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", Random().randrange(10_000, 30_000))) as held,
        ):
            return held.getsockname()[1]


class ImapTap:
    """Stands in for the fake's table of faults, which is consulted at each command."""

    def __init__(self, stage, translate=lambda fault: fault):
        self._stage, self._translate = stage, translate
        if "imap" in stage.worlds:
            stage.worlds["imap"]._imap.faults = self

    def items(self):
        fault = self._stage.tap("imap", lambda: None)
        return [("", self._translate(fault))] if fault else []
