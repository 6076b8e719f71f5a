"""The real OpenClaw and Hermes set a watch through `heartbeatd mcp`, and are woken by it."""

import json
from contextlib import ExitStack

import pytest

from tests.agents.real import Hermes, OpenClaw, installed, wait_until
from tests.process.conftest import Home

pytestmark = pytest.mark.opt_in
DANA, ASKED, NOTE = "dana@acme.example", "Tell me when Dana replies", "Countersign the lease"
WATCH = {"sender": DANA, "note": NOTE}
CALLS = {
    OpenClaw: ("tool_call", {"id": "heartbeatd__watch", "args": WATCH}),  # it keeps MCP tools in a catalog
    Hermes: ("mcp__heartbeatd__watch", WATCH),
}


@pytest.mark.parametrize("kind", CALLS, ids=lambda kind: kind.name)
def test_a_turn_sets_a_watch_and_a_mail_wakes_the_agent_with_its_note(kind, tmp_path, tmp_path_factory):
    def script(body):
        said = json.dumps(body["messages"])
        if "signed-copy" in said:
            return "Dana has replied." if NOTE in said else "There is no note."
        if results := [message["content"] for message in body["messages"] if message["role"] == "tool"]:
            return "I will tell you." if "Watch 1" in str(results) else f"It failed: {results}"
        if ASKED not in said or not body.get("tools"):
            return "Nothing to say."
        function = {"name": CALLS[kind][0], "arguments": json.dumps(CALLS[kind][1])}
        return {"tool_calls": [{"index": 0, "id": "call-1", "type": "function", "function": function}]}

    def hear(*replies):
        def heard():
            return [text for text in agent.telegram.messages if any(reply in text for reply in replies)]

        wait_until(heard, lambda: f"{agent.telegram.messages}\n{agent.log.read_text()}")
        return heard()[0].replace("\\", "")

    with installed(kind, tmp_path_factory.mktemp(kind.name)) as agent, ExitStack() as stack:
        table, home = agent.table(tmp_path), Home(tmp_path, stack)
        home.configure(agent=table)
        home.start()
        agent.model.script = script
        agent.register_heartbeatd(home.path)
        stack.enter_context(agent.gateway())

        agent.telegram.say(ASKED)
        assert hear("I will tell you", "It failed") == "I will tell you."
        [watch] = json.loads(home.cli("watch", "--json").out)
        assert (watch["sender"], watch["note"], watch["made_by"]) == (DANA, NOTE, "agent")

        home.mail("signed-copy", sender=DANA)
        assert "Dana has replied" in hear("Dana has replied", "There is no note")
        assert ASKED not in json.dumps(agent.model.turns_about("signed-copy"))  # the note came with the wake
        assert json.loads(home.cli("watch", "--json").out) == []
