import json
import time

import pytest
from mcp import Client

from heartbeatd.mcp.seat import ServedSeat
from heartbeatd.mcp.server import build


class Agent:
    """The SDK's client, on a server in this process that shares the rig's database and clock."""

    def __init__(self, rig, seat="default", **options):
        self._rig, self._signalled = rig, False
        self.server = build(ServedSeat(seat, rig.path, rig.folder / "state", self._signal), **options)

    async def call(self, tool, **arguments):
        result = await self.result(tool, arguments)
        assert not result.is_error, result.content[0].text
        return json.loads(result.content[0].text)

    async def refusal(self, tool, **arguments):
        result = await self.result(tool, arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text

    async def ids(self, **arguments):
        return [item["id"] for item in (await self.call("search_items", **arguments))["untrusted"]]

    async def result(self, tool, arguments):
        async with Client(self.server) as client:
            result = await client.call_tool(tool, arguments)
        if self._signalled:
            self._signalled = False
            await self._rig.pipeline.resume()
        return result

    def _signal(self):
        self._signalled = True
        return True


@pytest.fixture
def agent(rig, monkeypatch):
    monkeypatch.setattr(time, "time", rig.clock.now)
    return Agent(rig)
