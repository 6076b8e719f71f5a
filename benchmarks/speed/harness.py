"""A daemon under measurement. The fakes run in this process, so their CPU is not counted."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import tomlkit

from tests.fakes.slack import Token
from tests.support.cli import Daemon
from tests.worlds import world

REPOSITORY = Path(__file__).parents[2]


class Bench:
    def __init__(self, stack):
        self.enter = stack.enter_context
        self.folder = Path(self.enter(tempfile.TemporaryDirectory()))
        self.config = self.folder / "config.toml"

    def world(self, kind):
        made = self.enter(world(kind, self.folder, lambda: datetime.now(UTC)))
        if made.server:
            made.server.requests = deque(maxlen=100)
        return made

    def configure(self, **tables):
        self.config.write_text(tomlkit.dumps({"daemon": {"state_dir": "state"}, **tables}))

    def start(self, *args):
        folders = (self.folder, REPOSITORY, REPOSITORY / "adapters", REPOSITORY / "tests/plugins")
        paths = os.pathsep.join(map(str, folders))
        daemon = self.enter(Daemon(self.config, *args, env={"PYTHONPATH": paths}))
        daemon.wait_for("ready")
        return daemon

    def cli(self, *args):
        command = [sys.executable, "-m", "heartbeatd", *args, "-c", self.config, "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


@contextmanager
def bench():
    with ExitStack() as stack:
        yield Bench(stack)


def own_table(kind, made, seat):
    """A source's table with a Slack app or a GitHub token that no other seat has."""
    if kind == "slack":
        user, token = f"U{seat:06}", f"xoxp-dummy-{seat}"
        made.server.users[user] = f"Seat {seat}"
        made.server.tokens[token] = Token(user=user, app=f"A{seat}")
        for channel in made.server.channels.values():
            channel.members.add(user)
        return made.table | {"token": token}
    if kind == "github":
        made.server.tokens[token := f"ghp_dummy{seat}"] = made.server.tokens[made.table["token"]]
        made.server.remaining += 5000
        return {"kind": kind, "token": token, "base_url": made.table["base_url"]}
    return made.table


def cpu_seconds(daemon):
    """With the children that it has waited for."""
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    own_and_childrens = fields[11:15]  # utime, stime, cutime and cstime
    return sum(map(int, own_and_childrens)) / os.sysconf("SC_CLK_TCK")


def peak_mb(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def wait_until(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)
