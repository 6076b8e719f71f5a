"""Runs the real OpenClaw and Hermes, each with its own HOME, a scripted model and a fake Telegram.

Hermes tries outside hosts whatever its settings say, so neither starts where there is more than loopback.
"""

import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.agents.stand_ins import BOT_TOKEN, CHAT, FakeTelegram, ScriptedModel
from tests.support.cli import heartbeatd

DOCS = Path(__file__).parents[2] / "docs"
PATIENCE = 240


def wait_until(condition, explain=str):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)


def manual_commands(program, page="from-a-heartbeat.md"):
    """Return the lines of the manual's shell blocks that run this program, in order."""
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if line.startswith(f"{program} ")]


class RealAgent:
    """An agent as its owner has it before reading the manual: it has a model, and talks on Telegram."""

    name = port = silence = None

    def __init__(self, home, model, telegram):
        self.home, self.model, self.telegram = home, model, telegram
        self.log = home / "gateway.log"
        if not (program := os.environ.get(variable := f"HEARTBEATD_TEST_{self.name.upper()}")):
            pytest.skip(f"needs {variable}, the path of `{self.name}`")
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            pytest.fail("a real agent needs a network namespace with only loopback; use `make test-agents`")
        folders = [Path(path).absolute().parent for path in (program, shutil.which("node")) if path]
        self.env = {"HOME": home, "TMPDIR": home, "PATH": ":".join([*map(str, folders), os.defpath])}

    def shell(self, line, typed=""):
        """Run a command as the agent's owner, and return what it printed."""
        done = subprocess.run(self._argv(line), cwd=self.home, input=typed, capture_output=True, text=True)
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def register_heartbeatd(self, config):
        """Put this checkout's `heartbeatd` on the agent's PATH, and run the manual's line for MCP."""
        path, program = ":".join(sys.path), shlex.join([sys.executable, "-m", "heartbeatd"])
        variables = shlex.join([f"PYTHONPATH={path}", f"HEARTBEATD_CONFIG={config}"])
        self.write("bin/heartbeatd", f'#!/bin/sh\nexec env {variables} {program} "$@"\n')
        (self.home / "bin/heartbeatd").chmod(0o755)
        self.env["PATH"] = f"{self.home / 'bin'}:{self.env['PATH']}"
        [line] = manual_commands(self.name, "mcp.md")
        return self.shell(line, typed="y\n")

    def table(self, folder):
        """Return the `[agent]` table that the manual's `init` writes, with its secret saved in `folder`."""
        [line] = (line for line in manual_commands("heartbeatd") if f"--agent {self.name}" in line)
        words = shlex.split(line.replace("CHAT-ID", CHAT), comments=True)[1:]
        assert heartbeatd(*words, "-c", folder / "init.toml").status == 0
        table = tomllib.loads((folder / "init.toml").read_text())["agent"]
        (folder / table["secret"]["file"]).write_text(self.secret)
        (folder / "inbox").rmdir()
        return table | {"url": table["url"].replace("localhost", "127.0.0.1")}

    @contextmanager
    def gateway(self):
        with self.log.open("w") as log:
            process = subprocess.Popen(
                self._argv(f"exec {self.name} gateway run"),
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            wait_until(lambda: process.poll() is not None or self._is_ready(), self.log.read_text)
            assert process.poll() is None, self.log.read_text()
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def write(self, name, text):
        (self.home / name).parent.mkdir(exist_ok=True)
        (self.home / name).write_text(text)

    def _argv(self, line):
        return ["env", "-i", *(f"{name}={value}" for name, value in self.env.items()), "sh", "-c", line]

    def _is_ready(self):
        with socket.socket() as probe:
            listens = probe.connect_ex(("127.0.0.1", self.port)) == 0
        return listens and any(request.path.endswith("/getUpdates") for request in self.telegram.requests)


class OpenClaw(RealAgent):
    name, port, silence = "openclaw", 18789, "NO_REPLY"

    def install(self):
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "api": "openai-completions",
            "apiKey": "dummy-key",
            "models": [{"id": "scripted", "name": "scripted", "contextWindow": 200_000, "maxTokens": 4096}],
        }
        telegram = {"enabled": True, "botToken": BOT_TOKEN, "apiRoot": self.telegram.url}
        auth = {"mode": "token", "token": "dummy-gateway-token"}
        settings = {
            "models": {"providers": {"test": provider}, "catalogRefresh": {"enabled": False}},
            "agents": {"defaults": {"model": {"primary": "test/scripted"}}},
            "gateway": {"mode": "local", "bind": "loopback", "port": self.port, "auth": auth},
            "channels": {"telegram": telegram | {"dmPolicy": "allowlist", "allowFrom": [CHAT]}},
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "discovery": {"mdns": {"mode": "off"}},
        }
        self.write(".openclaw/openclaw.json", json.dumps(settings))

    def follow_manual(self):
        """Run the manual's commands, and return the secret that heartbeatd needs."""
        for line in manual_commands(self.name):
            self.shell(line)
        return json.loads((self.home / ".openclaw/openclaw.json").read_text())["hooks"]["token"]


class Hermes(RealAgent):
    name, port, silence = "hermes", 8644, "[SILENT]"

    def install(self):
        model = {"default": "scripted", "provider": "custom", "base_url": f"{self.model.url}/v1"}
        telegram = {"enabled": True, "token": BOT_TOKEN, "extra": {"base_url": f"{self.telegram.url}/bot"}}
        settings = {
            "model": model | {"api_key": "dummy-key", "context_length": 200_000},
            "platforms": {"telegram": telegram},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "model_catalog": {"enabled": False},
        }
        self.write(".hermes/config.yaml", json.dumps(settings))
        self.write(
            ".hermes/.env",
            f"TELEGRAM_BOT_TOKEN={BOT_TOKEN}\nTELEGRAM_ALLOWED_USERS={CHAT}\nTELEGRAM_HOME_CHANNEL={CHAT}\n"
            "HERMES_TELEGRAM_DISABLE_FALLBACK_IPS=1\n",
        )

    def follow_manual(self):
        """Run the manual's commands, and return the secret that heartbeatd needs."""
        return re.search(r"Secret: (\S+)", "".join(map(self.shell, manual_commands(self.name))))[1]


@contextmanager
def installed(kind, home):
    """Yield an agent that was set up by the manual, with its `secret` known."""
    with ExitStack() as stack:
        agent = kind(home, stack.enter_context(ScriptedModel()), stack.enter_context(FakeTelegram()))
        agent.install()
        agent.secret = agent.follow_manual()
        yield agent
