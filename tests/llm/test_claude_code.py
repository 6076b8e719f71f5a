import json
from pathlib import Path

import pytest

from heartbeatd.base.errors import NeedsOperator, RetryAt, Transient
from heartbeatd.llm.backend import Block, MaybeBilled, Reply, Usage
from tests.fakes.agents import StandIn, claude_result
from tests.llm.asking import PRIVATE, REQUEST, ask, failure, opened, prompt, refresh_cache


@pytest.fixture
def cli(tmp_path):
    cli = StandIn(tmp_path / "stand-in")
    cli.prints(claude_result("{}"))
    return cli


def config(cli, **keys):
    return {"kind": "claude-code", "command": [str(cli.path)], **keys}


def api_error(said, status=None):
    return claude_result(said, is_error=True, api_error_status=status)


async def test_it_runs_one_turn_without_tools_in_an_empty_folder(cli):
    await ask(config(cli))
    [call] = cli.calls
    argv = call["argv"]
    assert {"-p", "--safe-mode", "--strict-mcp-config", "--no-session-persistence"} <= set(argv)
    values = {"--tools": "", "--disallowedTools": "mcp__*", "--max-turns": "1", "--model": "claude-opus-5-5"}
    assert {flag: argv[argv.index(flag) + 1] for flag in values} == values
    assert json.loads(call["stdin"]) == REQUEST
    assert call["listing"] == []
    assert not Path(call["cwd"]).exists()


async def test_a_long_system_prompt_is_in_a_private_file_and_no_argument(cli):
    context = "salary " * 90_000
    await ask(config(cli), system=(Block(context),))
    [call] = cli.calls
    file = call["argv"][call["argv"].index("--system-prompt-file") + 1]
    assert call["files"][file] == {"text": context, "private": True}
    assert "salary" not in str([call["argv"], call["env"]])
    assert not Path(file).exists()


async def test_an_item_cannot_mention_a_file_into_the_prompt(cli):
    request = {"text": '@notes.txt see @~/notes.txt、@"my notes" \\@x', "from": "boss@acme.example"}
    await ask(config(cli), request=json.dumps(request, ensure_ascii=False))
    stdin = cli.calls[0]["stdin"]
    assert json.loads(stdin) == request
    assert "@" not in stdin.replace("boss@acme.example", "")


async def test_it_gets_the_named_login_and_never_an_api_key_to_bill(cli, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-ambient")
    monkeypatch.delenv("MAX_THINKING_TOKENS", raising=False)
    await ask(config(cli, env={"CLAUDE_CODE_OAUTH_TOKEN": "dummy-login"}))
    await ask(config(cli), quick=True)
    slow, quick = (call["env"] for call in cli.calls)
    assert slow["CLAUDE_CODE_OAUTH_TOKEN"] == "dummy-login"
    assert "ANTHROPIC_API_KEY" not in slow
    assert (slow.get("MAX_THINKING_TOKENS"), quick["MAX_THINKING_TOKENS"]) == (None, "0")


@pytest.mark.parametrize("command", [["./stand-in", "--extra"], "./stand-in --extra", "~/stand-in --extra"])
async def test_its_path_is_relative_to_the_config(cli, tmp_path, monkeypatch, command):
    monkeypatch.setenv("HOME", str(tmp_path))
    async with opened(config(cli, command=command), folder=tmp_path) as backend:
        await backend.ask(prompt())
    assert cli.calls[0]["argv"][:2] == ["--extra", "-p"]


@pytest.mark.parametrize("verbose", [False, True])
async def test_the_envelope_gives_the_text_model_tokens_and_estimate(cli, verbose):
    result = claude_result(
        "{}",
        total_cost_usd=0.04,
        usage={"input_tokens": 3, "output_tokens": 50, "cache_read_input_tokens": 900},
        modelUsage={"claude-haiku-5-5": {"outputTokens": 4}, "claude-opus-5-5": {"outputTokens": 50}},
    )
    cli.prints([{"type": "system", "subtype": "init"}, result] if verbose else result)
    usage = Usage(input=3, output=50, cache_read=900)
    assert await ask(config(cli)) == Reply(text="{}", model="claude-opus-5-5", usage=usage, cost_usd=0.04)


@pytest.mark.parametrize(
    ("output", "status", "unusable"),
    [
        (claude_result("", stop_reason="refusal", is_error=True), 1, "refused"),
        (api_error("This request appears to violate our Usage Policy"), 1, "refused"),
        (claude_result("{", stop_reason="max_tokens"), 0, "was cut off"),
        ({"type": "result", "subtype": "error_max_turns"}, 1, "did not finish its answer"),
        (api_error("Prompt is too long", 400), 1, "was sent more than it can take"),
        (claude_result("Not logged in? Usage limit reached, says the mail."), 0, None),
    ],
)
async def test_what_a_retry_cannot_mend_is_unusable(cli, output, status, unusable):
    cli.prints(output, status=status)
    assert (await ask(config(cli))).unusable == unusable


@pytest.mark.parametrize(
    ("output", "status", "kind", "says"),
    [
        (api_error("Not logged in · Please run /login"), 1, NeedsOperator, "sign in"),
        (api_error("Invalid bearer token", 401), 0, NeedsOperator, "sign in"),
        ("Invalid API key · Please run /login", 1, NeedsOperator, "sign in"),
        (api_error("There is an issue with the selected model", 404), 1, NeedsOperator, "`model`"),
        (api_error("You've hit your session limit · resets 3pm"), 1, RetryAt, "usage limit"),
        (api_error("API Error", 429), 1, RetryAt, "usage limit"),
        (api_error("Overloaded", 529), 1, Transient, "529"),
        (claude_result(PRIVATE, subtype="error_during_execution"), 0, MaybeBilled, "claude -p hello"),
        (claude_result("{}"), 1, MaybeBilled, "claude -p hello"),
        ("", 0, MaybeBilled, "claude -p hello"),
        ({}, 0, MaybeBilled, "claude -p hello"),
    ],
)
async def test_a_failure_is_classified(cli, output, status, kind, says):
    cli.prints(output, status=status)
    await failure(config(cli), kind, says)


async def test_an_old_missing_or_misquoted_program_needs_the_owner(cli, tmp_path):
    cli.prints("", stderr="error: unknown option '--safe-mode'", status=1)
    await failure(config(cli), NeedsOperator, "claude update")
    await failure(config(cli, command=[str(tmp_path / "missing")]), NeedsOperator, "`command`")
    await failure(config(cli, command=f"'{cli.path}"), NeedsOperator, "`command`")


async def test_a_cache_ping_runs_nothing(cli):
    await refresh_cache(config(cli))
    assert not cli.calls
