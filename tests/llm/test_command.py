import json
import tempfile
from pathlib import Path

import pytest

from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.llm.backend import Block, MaybeBilled, Reply
from tests.fakes.agents import StandIn
from tests.llm.asking import ANSWER, PRIVATE, ask, failure, prompt, refresh_cache


@pytest.fixture
def agent(tmp_path):
    agent = StandIn(tmp_path / "agent")
    agent.prints(ANSWER)
    return agent


def config(agent, **keys):
    return {"kind": "command", "command": [str(agent.path)], **keys}


async def test_it_gets_the_request_the_instructions_and_only_its_own_secrets(agent, monkeypatch):
    monkeypatch.setenv("SLACK_TOKEN", "dummy-of-the-daemon")
    monkeypatch.setenv("FOR_THE_AGENT", "dummy-of-the-agent")
    reply = await ask(config(agent, env={"AGENT_TOKEN": {"env": "FOR_THE_AGENT"}}))
    assert reply == Reply(text=json.dumps(ANSWER))
    [call] = agent.calls
    assert (call["argv"], call["stdin"]) == ([], prompt().request)
    assert call["env"]["HEARTBEATD_INSTRUCTIONS"] == "Judge the items.\n\nThe owner runs a bakery."
    assert call["env"]["HEARTBEATD_MODEL"] == "claude-opus-5-5"
    assert call["env"]["AGENT_TOKEN"] == "dummy-of-the-agent"
    assert "SLACK_TOKEN" not in call["env"]


async def test_a_context_too_large_for_a_variable_is_whole_in_a_private_file(agent):
    context = "\0" + "€" * 200_000
    await ask(config(agent), system=(Block("Judge the items."), Block(context)))
    [call] = agent.calls
    variable, file = call["env"]["HEARTBEATD_INSTRUCTIONS"], call["env"]["HEARTBEATD_INSTRUCTIONS_FILE"]
    assert variable.startswith("Judge the items.\n\n€")
    assert "HEARTBEATD_INSTRUCTIONS_FILE" in variable[-100:]
    assert call["files"][file] == {"text": f"Judge the items.\n\n{context}", "private": True}
    assert not Path(file).parent.exists()


@pytest.mark.parametrize(
    ("text", "model", "cost"),
    [
        ('{"verdicts": [], "cost_usd": 0.03, "model": "qwen3:8b"}', "qwen3:8b", 0.03),
        ('{"cost_usd": 0, "model": null}', None, 0),
        ('{"cost_usd": -1, "model": "mine"}', "mine", None),
        ('{"cost_usd": 2, "model": "two\\nlines"}', None, 2),
        ('{"cost_usd": NaN, "model": 5}', None, None),
        ('{"cost_usd": 1e300, "model": ""}', None, None),
        ('{"cost_usd": true}', None, None),
        ('{"cost_usd": "3"}', None, None),
        ("  Call the bank.\n", None, None),
        ("[1]", None, None),
    ],
)
async def test_only_a_sane_report_is_lifted_and_the_text_is_untouched(agent, text, model, cost):
    agent.prints(text)
    assert await ask(config(agent)) == Reply(text=text, model=model, cost_usd=cost)


async def test_silence_is_a_failure_unless_the_program_delivers(agent):
    agent.prints("\n")
    await failure(config(agent), MaybeBilled, "`delivers = true`")
    assert await ask(config(agent, delivers=True)) == Reply(handed_over=True)


@pytest.mark.parametrize("stdout", ["", ANSWER])
async def test_a_failing_program_has_neither_answered_nor_delivered(agent, stdout):
    agent.prints(stdout, stderr=f"KeyError: {PRIVATE}", status=3)
    await failure(config(agent, delivers=True), MaybeBilled, "status 3")


async def test_a_missing_program_or_secret_needs_the_owner(agent, tmp_path):
    missing = str(tmp_path / "missing")
    await failure(config(agent, command=[missing]), NeedsOperator, "`command`")
    await failure(config(agent, command=f"{missing} --token dummy-token"), NeedsOperator, "PATH")
    await failure(config(agent, env={"KEY": {"file": missing}}), NeedsOperator, "cannot read")


async def test_no_room_for_the_instructions_is_a_clear_failure(agent, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    await failure(config(agent), Transient, "TMPDIR")


async def test_a_cache_ping_runs_nothing(agent):
    await refresh_cache(config(agent))
    assert not agent.calls
