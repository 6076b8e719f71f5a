"""The services around the released database. `record.py` and the tests build the same ones."""

import re
import shutil
import socket
import tomllib
from contextlib import chdir, contextmanager
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
from pymap.mailbox import MailboxSnapshot

from tests.fakes import server
from tests.fakes.messages import FakeMessages
from tests.support.rig import MONDAY_NOON, judge
from tests.worlds import world

HERE = Path(__file__).parent
FOLDER = "/proc/self/cwd"
"""How the config names the scene's folder. Identities and row keys hash a path, so it must never vary."""
needs_proc = pytest.mark.skipif(
    not Path(FOLDER).exists(), reason="the released config names a folder in /proc"
)
KINDS = ("calendar", "command", "drive", "feed", "files", "github", "gmail", "http", "imap", "slack", "sql")
GOOGLE = ("calendar", "drive", "gmail")
SCRIPTED_ITEMS = 10
STARTED, NEWS, STOPPED = (MONDAY_NOON.timestamp() + minutes * 60 for minutes in (0, 5, 60))


def marks(text):
    """Each item has a word like "mark-gmail-told" in its text, by which it is followed to the owner."""
    return re.findall(r"mark-([a-z]+-[a-z]+)", text)


def repeat_marks(request, body):
    reply = judge(request, body)
    for verdict, item in zip(reply["verdicts"], request["items"], strict=True):
        if verdict.get("message"):
            verdict["message"] = " ".join(f"mark-{mark}" for mark in sorted(set(marks(item["text"]))))
    return reply


class Scene:
    """Identities and row keys hash a server's port, so each fake has a fixed port in name only.

    A connection to that port is redirected to the free one that the fake really listens on.
    """

    def __init__(self, rig):
        self._rig, self._ports = rig, {}
        rig.serve(chdir(rig.folder))
        rig.serve(self._redirecting())
        self.triage, self.agent = (
            rig.serve(FakeMessages(repeat_marks, clock=rig.clock.utc)) for _ in range(2)
        )
        rig.serve(patch.object(MailboxSnapshot, "new_uid_validity", return_value=1))
        (rig.folder / "levels.jsonl").write_text('{"id": "mark-threshold-told", "level": 9}\n')
        self.worlds = {kind: rig.serve(world(kind, rig.folder, rig.clock.utc)) for kind in KINDS}
        imap = self.worlds["imap"].table
        imap["port"] = self._fixed(imap["port"])
        for kind in GOOGLE:
            table = self.worlds[kind].table
            table["credentials"] = Path(table["credentials"]).name

    def publish(self, word, at):
        self._rig.clock.time = at
        for kind in GOOGLE:  # their ids must not depend on how many tokens they have issued
            self.worlds[kind].server._serial = count(int(at))
        for kind, its_world in self.worlds.items():
            its_world.publish(f"mark-{kind}-{word}")
        with (self._rig.folder / "page.txt").open("a") as page:
            page.write(f"mark-diff-{word}\n" + "".join(f"{word} {number}\n" for number in range(5)))

    def restore(self):
        """Put the released database and its config in place, and bring the services to where it left them."""
        rig = self._rig
        self.publish("before", STARTED)
        self.publish("told", NEWS)
        for _ in range(SCRIPTED_ITEMS):
            rig.publish("mark-mail-repeated")
        rig.clock.time = STOPPED
        (rig.folder / "state").mkdir()
        shutil.copy(HERE / "heartbeatd.db", rig.folder / "state")
        rig.tables = tomllib.loads(Path(shutil.copy(HERE / "config.toml", rig.path)).read_text())

    def _fixed(self, port):
        self._ports[fixed := 20001 + len(self._ports)] = port
        return fixed

    @contextmanager
    def _redirecting(self):
        bind, connect = server._Server.server_bind, socket.socket.connect

        def bound(listener):
            bind(listener)
            listener.server_port = self._fixed(listener.server_port)

        def redirected(sock, address):
            connect(sock, (address[0], self._ports.get(address[1], address[1])))

        with (
            patch.object(server._Server, "server_bind", bound),
            patch.object(socket.socket, "connect", redirected),
        ):
            yield
