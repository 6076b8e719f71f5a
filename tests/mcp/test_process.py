"""`heartbeatd mcp` as a process, beside the real daemon."""

import os
import subprocess
import sys

from mcp import Client, StdioServerParameters

from tests.process.conftest import home  # noqa: F401


async def test_the_daemon_picks_up_a_change_at_once(home):  # noqa: F811
    home.configure(sources={"inbox": {"every": "1h"}})
    daemon = home.start()
    arguments = ["-m", "heartbeatd", "mcp", "-c", str(home.path)]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(server, read_timeout_seconds=60) as client:
        await client.call_tool("mute", {"sender": "*@shop.example"})
        daemon.wait_for("delivered")
        await client.call_tool("watch", {"note": "Call the bank", "deadline": "1s", "or_else": True})
        daemon.wait_for("delivered", 2)
        assert '"heartbeatd":"healthy"' in (await client.call_tool("status")).content[0].text
    assert (home.phone.times_told("heartbeatd unmute"), home.phone.times_told("Call the bank")) == (1, 1)


async def test_an_unknown_seat_is_refused(rig):
    await rig.start()
    result = rig.cli("mcp", "--seat", "defalt")
    assert (result.status, result.err) == (1, 'unknown seat "defalt"; did you mean "default"?\n')


def test_no_other_command_imports_the_sdk():
    script = "import sys, heartbeatd.cli as cli, heartbeatd.daemon.process; cli._app(''); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout.split()
    assert (b"heartbeatd.cli.mcp" in loaded, b"mcp" in loaded) == (True, False)
