"""The daemon's pipeline on a virtual clock, with a real database, a fake Messages API and a phone."""

import copy
import itertools
import json
import time
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from random import Random
from unittest.mock import patch

import tomlkit

from heartbeatd.adapter import Item
from heartbeatd.base.clock import VirtualClock
from heartbeatd.base.fields import parse_duration
from heartbeatd.config.load import load_config
from heartbeatd.daemon.accepted import remember
from heartbeatd.notify.send import send
from heartbeatd.notify.services import Extras
from heartbeatd.pipeline.wiring import Pipeline
from heartbeatd.store.connection import Store
from heartbeatd.store.database import DATABASE, open_for_daemon, open_in_memory
from tests.fakes.messages import FakeMessages
from tests.support.cli import heartbeatd
from tests.support.scripted import feeds

MONDAY_NOON = datetime(2027, 3, 1, 12, tzinfo=UTC)
PHONE = "test://phone"
BOSS = "boss@acme.example"
HAIKU, OPUS = "claude-haiku-5-5", "claude-opus-5-5"


def judge(request, body):
    """Stands in for both models, by words in an item's text.

    Triage sleeps on "noise", is unsure of "maybe", and rates all but "easy" hard.
    The agent needs all but "noise" and "dull", unless it is "noise that matters".
    """
    triage = "format" in body.get("output_config", {})
    return {"verdicts": [(triage_verdict if triage else agent_verdict)(item) for item in request["items"]]}


def triage_verdict(item):
    text = item["text"]
    confidence = 0.5 if "maybe" in text else 0.95
    wake = "noise" not in text and "maybe" not in text
    return {"id": item["id"], "wake": wake, "confidence": confidence, "hard": "easy" not in text, "why": "so"}


def agent_verdict(item):
    needed = "that matters" in item["text"] or not ("noise" in item["text"] or "dull" in item["text"])
    return {"id": item["id"], "needed": needed, "message": f"See to {item['subject']}" * needed}


@cache
def empty_database():
    """Running every migration for each test would take a tenth of the suite's time."""
    with closing(open_in_memory()) as db:
        return db.serialize()


def merged(base, changes):
    """Tables merge, and None deletes a key."""
    result = copy.deepcopy(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


@dataclass
class Sent:
    url: str
    title: str
    body: str
    at: datetime
    extras: Extras

    @property
    def text(self):
        return f"{self.title}\n{self.body}"


class Rig:
    """It starts with one scripted source, "mail", a VIP and a phone. `models()` adds triage and an agent."""

    def __init__(self, folder, logs):
        feeds.clear()
        self.folder, self.path, self.feeds = folder, folder / "config.toml", feeds
        self.clock = VirtualClock(MONDAY_NOON.timestamp())
        self.random = Random(1)
        self.tables = {
            "daemon": {"state_dir": "state", "timezone": "UTC"},
            "rules": {"vips": [BOSS]},
            "notify": {"urls": [PHONE], "digest": False},
            "audit": {"rate": 0},
            "sources": {"mail": {"kind": "scripted"}},
        }
        self.sent, self.send_faults = [], {}
        """`send_faults` maps a URL to the failure that it raises, or to a function of the body."""
        self.really_sends = False
        """Whether posts go through Apprise too, to a server that the test has started."""
        self.api = self.pipeline = self.db = None
        self._logs, self._ids = logs, itertools.count(1)
        self._servers, self._running = AsyncExitStack(), AsyncExitStack()

    def serve(self, fake):
        return self._servers.enter_context(fake)

    def models(self, answer=judge, **options):
        self.api = self.serve(FakeMessages(answer, clock=self.clock.utc, **options))
        self.tables = merged(self.tables, {"triage": self.api.config(), "agent": self.api.config()})
        return self.api

    async def start(self, *, once=False, **tables):
        """Stops a running pipeline first. The sources that are due are polled before it returns."""
        await self._running.aclose()
        config = self.write_config(**tables)
        config.state_dir.mkdir(exist_ok=True)
        if not (database := config.state_dir / DATABASE).exists():
            database.write_bytes(empty_database())
        self.db = self._running.enter_context(closing(open_for_daemon(config.state_dir)))
        store = Store(self.db)
        self.pipeline = Pipeline(
            config, store, clock=self.clock, random=self.random, once=once, send=self._send
        )
        self._running.push_async_callback(self.pipeline.aclose)
        await store.write(remember, config, ["read at start"], self.clock.now())
        await self.pipeline.start()
        await (self.pipeline.scheduler.drain() if once else self.run("1s"))

    async def once(self, **tables):
        """Like `run --once`. Says whether all went well."""
        await self.start(once=True, **tables)
        await self.stop()
        return not self.pipeline.runtime.failed

    async def reload(self, **tables):
        await self.pipeline.reconfigure(config := self.write_config(**tables))
        await self.pipeline.runtime.store.write(remember, config, [], self.clock.now())
        await self.run("1s")

    async def stop(self):
        await self._running.aclose()

    async def run(self, duration):
        await self.pipeline.scheduler.skip_to(self.clock.now() + parse_duration(duration).total_seconds())
        assert not self.logged("internal_error")

    def skip(self, duration):
        """Time passes while the daemon is stopped or suspended."""
        self.clock.time += parse_duration(duration).total_seconds()

    def publish(self, text="hello", *, feed="mail", **fields):
        number = next(self._ids)
        defaults = {
            "id": f"item-{number}",
            "subject": f"subject-{number:03}",
            "sender": "colleague@acme.example",
        }
        self.feeds[feed].items.append(item := Item(text=text, **defaults | fields))
        return item

    def times_told(self, item, url=PHONE):
        return sum(item.subject in sent.text for sent in self.sent if sent.url == url)

    def calls(self, model):
        return [call for call in self.api.calls if call.model == model]

    def logged(self, event):
        return [entry for entry in self._logs if entry["event"] == event]

    def verdicts(self):
        return [entry["verdict"] for entry in self.logged("verdict")]

    def cli(self, *args, **options):
        """Runs a command on this rig's config, at its virtual time."""
        with patch.object(time, "time", self.clock.now):
            return heartbeatd(*args, "-c", self.path, **options)

    def json(self, *args):
        return json.loads(self.cli(*args, "--json").out)

    async def aclose(self):
        await self._running.aclose()
        await self._servers.aclose()

    def write_config(self, **tables):
        self.tables = merged(self.tables, tables)
        self.path.write_text(tomlkit.dumps(self.tables))
        return load_config(self.path)

    async def _send(self, url, title, body, extras):
        fault = self.send_faults.get(url.reveal())
        if failure := fault(body) if callable(fault) else fault:
            raise failure
        if self.really_sends:
            await send(url, title, body, extras)
        self.sent.append(Sent(url.reveal(), title, body, self.clock.utc(), extras))
