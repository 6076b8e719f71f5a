import json
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import anyio
import pytest

from heartbeatd.base.errors import NeedsOperator, RetryAt, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Block, MaybeBilled, Usage
from heartbeatd.llm.prices import Prices
from tests.fakes.messages import MODELS, NO_CREDIT, OVERLOADED, FakeMessages, Says, error, rate_limited
from tests.fakes.server import CUT_OFF, HANG, LOGIN_PAGE, RESET, Response
from tests.llm.asking import (
    ANSWER,
    NOW,
    PRIVATE,
    REQUEST,
    SCHEMA,
    ask,
    failure,
    opened,
    prompt,
    refresh_cache,
)


@pytest.fixture
def api():
    with FakeMessages(lambda request, body: ANSWER, clock=lambda: NOW) as api:
        yield api


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize("model", [*MODELS, "claude-haiku-5-5-20261001"])
async def test_every_model_accepts_the_request_and_is_priced_as_billed(api, model, quick):
    reply = await ask(api.config(), model=model, quick=quick)
    assert (json.loads(reply.text), reply.model, reply.unusable) == (ANSWER, model, None)
    assert Prices().cost(reply.model, reply.usage) == pytest.approx(api.bill)
    [call] = api.calls
    assert call.request == REQUEST
    assert call.body["output_config"]["format"]["schema"] == SCHEMA
    assert call.body["output_config"].get("effort") == (None if model == "claude-haiku-4-5" else "low")
    assert [block["text"] for block in call.body["system"]] == [block.text for block in prompt().system]


@pytest.mark.parametrize("model", ["claude-haiku-5-5", "claude-sonnet-5-5"])
async def test_a_quick_call_does_not_spend_its_tokens_on_thinking(api, model):
    api.thinking_tokens = 500
    assert (await ask(api.config(), model=model, max_tokens=80, quick=True)).unusable is None
    thought = await ask(api.config(), model=model, max_tokens=80)
    assert (thought.unusable, thought.usage.output) == ("was cut off", 80)


async def test_no_schema_sends_no_format(api):
    await ask(api.config(), schema=None)
    assert "format" not in api.calls[0].body["output_config"]


async def test_a_ping_keeps_the_cache_warm_and_is_not_cut_off(api):
    system = (Block("s" * 40_000, "1h"), Block("o" * 4000, "5m"), Block("unmarked"))

    async def at(minutes, call=ask):
        api.clock = lambda: NOW + timedelta(minutes=minutes)
        return await call(api.config(), system=system)

    replies = [await at(0), await at(4), await at(55, refresh_cache), await at(110), await at(171)]
    assert [(r.usage.cache_read, r.usage.cache_write_1h, r.usage.cache_write_5m) for r in replies] == [
        (0, 10_000, 1000),
        (11_000, 0, 0),
        (10_000, 0, 1000),
        (10_000, 0, 1000),
        (0, 10_000, 1000),
    ]
    assert (replies[2].unusable, replies[2].usage.output) == (None, 0)
    assert sum(Prices().cost(r.model, r.usage) for r in replies) == pytest.approx(api.bill)


async def test_the_cache_is_per_model_and_prefix_and_has_a_minimum(api):
    async def read(text, model="claude-opus-5-5"):
        return (await ask(api.config(), model=model, system=(Block(text, "5m"),))).usage.cache_read

    assert [await read("a" * 2044), await read("a" * 2044)] == [0, 0]
    assert [await read("a" * 2048), await read("a" * 2048), await read("b" * 2048)] == [0, 512, 0]
    assert await read("a" * 2048, "claude-opus-5-6") == 0


async def test_an_empty_context_file_is_left_out_but_its_mark_is_kept(api):
    reply = await ask(api.config(), system=(Block("s" * 4000), Block("\n", "1h")))
    assert reply.usage.cache_write_1h == 1000


async def test_half_an_emoji_does_not_sink_the_call(api):
    await ask(api.config(), request='{"text": "cut \ud83d"}')
    assert api.calls[0].request == {"text": "cut ?"}


@pytest.mark.parametrize(
    ("stop_reason", "unusable"),
    [
        ("refusal", "refused"),
        ("max_tokens", "was cut off"),
        ("model_context_window_exceeded", "was cut off"),
        ("schema_enforcement_failed", "did not finish its answer"),
        ("something_new", "did not finish its answer"),
        (None, "did not finish its answer"),
    ],
)
async def test_only_a_finished_turn_is_usable_but_each_is_paid_for(api, stop_reason, unusable):
    api.answer = lambda *_: Says(ANSWER, output_tokens=7, stop_reason=stop_reason)
    reply = await ask(api.config())
    assert (reply.unusable, reply.usage.output) == (unusable, 7)


async def test_a_gateway_may_split_text_and_leave_out_cache_details(api):
    content = [{"type": "text", "text": "{"}, {"type": "redacted_thinking"}, {"type": "text", "text": "}"}]
    usage = {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": None}
    usage |= {"cache_creation_input_tokens": 900, "cache_creation": None}
    api.outage = Response({"content": content, "stop_reason": "end_turn", "usage": usage})
    reply = await ask(api.config(), system=(Block("s", "1h"),))
    assert (reply.text, reply.usage) == ("{}", Usage(input=5, output=2, cache_write_1h=900))


@pytest.mark.parametrize(
    ("fault", "kind", "says"),
    [
        (NO_CREDIT, NeedsOperator, "credit"),
        (error(402, "billing_error", "Payment required"), NeedsOperator, "credit"),
        (error(400, "", "You have reached your specified API usage limits."), NeedsOperator, "spend limit"),
        (error(429, "", "Capped", code="enforced_spend_limit_reached"), NeedsOperator, "spend limit"),
        (error(429, "", "Capped", code="contract_spend_limit_reached"), NeedsOperator, "spend limit"),
        (error(400, "", "This model requires 30-day data retention."), NeedsOperator, "retention"),
        (error(400, "invalid_request_error", f"Bad input: {PRIVATE}"), NeedsOperator, "`model`"),
        (error(403, "permission_error", "No"), NeedsOperator, "`api_key`"),
        (Response(b"", 307, {"Location": "/v1/messages"}), NeedsOperator, "`base_url`"),
        (OVERLOADED, Transient, "529"),
        (error(500, "api_error", "Internal"), Transient, "500"),
        (Response("<html>Gateway Timeout</html>", 504), MaybeBilled, "504"),
        (RESET, MaybeBilled, "broke"),
        (Response("{", headers={"Content-Length": "99", "Connection": "close"}), MaybeBilled, "broke"),
        (LOGIN_PAGE, MaybeBilled, "web page"),
        (CUT_OFF, MaybeBilled, "broken reply"),
        (Response({}), MaybeBilled, "broken reply"),
        (Response(b" " * 5 * 2**20), MaybeBilled, "4 MiB"),
    ],
)
async def test_a_fault_is_classified_after_one_attempt(api, fault, kind, says):
    api.faults.append(fault)
    await failure(api.config(), kind, says)
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("header", "seconds"), [(3600, 3600), (-5, 1), ("soon", 30), (f"1 Jan {10**20} 00:00", 30)]
)
async def test_a_rate_limit_is_handed_back_and_not_slept_through(api, header, seconds):
    api.faults.append(rate_limited(header))
    assert (await failure(api.config(), RetryAt)).at == NOW + timedelta(seconds=seconds)


async def test_a_wrong_key_or_model_needs_the_owner(api):
    await failure(api.config(api_key="dummy-wrong"), NeedsOperator, "`api_key`")
    await failure(api.config(api_key="dummy-key\n# from the console"), NeedsOperator, "line break")
    await failure(api.config(), NeedsOperator, "claude-opus-55", model="claude-opus-55")


async def test_a_server_that_is_down_has_billed_nothing():
    with FakeMessages(None) as api:
        config = api.config()
    await failure(config, Transient, "cannot connect")


async def test_a_request_too_large_to_ever_succeed_is_unusable_and_free(api):
    api.faults.append(error(413, "request_too_large", "Too large"))
    replies = [
        await ask(api.config()),
        await ask(api.config(), model="claude-haiku-4-5", request="x" * 800_004),
    ]
    assert [(r.unusable, r.cost_usd) for r in replies] == [("was sent more than it can take", 0)] * 2


async def test_it_works_after_a_cancelled_call_and_picks_up_a_mended_key(api, tmp_path):
    key = tmp_path / "key"
    key.write_text("dummy-wrong")
    api.faults.append(HANG)
    async with opened(api.config(api_key={"file": str(key)}, base_url=f"{api.url}/v1/")) as backend:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(backend.ask, prompt())
            while not api.requests:
                await anyio.lowlevel.checkpoint()
            tasks.cancel_scope.cancel()
        key.write_text(f"\ufeff{api.key}\r\n")
        assert json.loads((await backend.ask(prompt())).text) == ANSWER


async def test_nothing_in_the_environment_reaches_a_custom_host(api, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "PROFILE"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "dummy-ambient")
    names = ("X-Api-Key", "x-api-key", "Authorization", " X-Gateway ", "Anthropic-Version")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "\n".join(f"{name}: dummy-ambient" for name in names))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{api.url}/ambient")
    await ask(api.config())
    await failure({"kind": "anthropic", "base_url": api.url}, NeedsOperator, "`api_key`")
    assert [request.path for request in api.requests] == ["/v1/messages"] * 2
    assert not [request for request in api.requests if "ambient" in str(request.headers)]


def test_the_environments_key_is_the_default_for_anthropic_itself():
    assert BackendConfig(kind="anthropic").key == Secret("env", "ANTHROPIC_API_KEY")


def test_the_sdk_is_imported_on_first_use_off_the_loop_and_logs_no_prompt(api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_LOG", "debug")
    script = f"""
import sys, threading, anyio
from heartbeatd.base.logs import set_up_logs
from tests.llm.asking import opened, prompt

class Watch:
    def find_spec(self, name, *_):
        if name.partition(".")[0] in ("anthropic", "httpx", "httpx2"):
            print(threading.current_thread() is threading.main_thread())

async def main():
    async with opened({api.config()!r}) as backend:
        assert "anthropic" not in sys.modules
        await backend.ask(prompt())

set_up_logs("json", "debug")
sys.meta_path.insert(0, Watch())
anyio.run(main)
"""
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, check=True
    )
    assert set(done.stdout.split()) == {"False"}
    assert api.calls and PRIVATE not in done.stderr


async def test_a_key_that_spans_workspaces_needs_one_named(api):
    api.workspace = "wrkspc_01Test"
    await failure(api.config(), NeedsOperator, "set `workspace`")
    assert json.loads((await ask(api.config(workspace="wrkspc_01Test"))).text) == ANSWER
    with pytest.raises(ValueError, match="id of a workspace"):
        await ask(api.config(workspace="Sales\nX-Other: 1"))


async def test_an_error_is_named_by_its_own_code(api):
    api.outage = error(403, "permission_error", PRIVATE, code="organization_on_hold")
    await failure(api.config(), NeedsOperator, "HTTP 403, organization_on_hold")


async def test_a_seat_with_its_own_key_inherits_no_workspace(rig, api):
    seats = {"same": {"triage": {"threshold": 0.8}}, "own": {"triage": {"api_key": "dummy-own"}}}
    seats = {name: keys | {"notify": {"urls": [f"test://{name}"]}} for name, keys in seats.items()}
    config = rig.write_config(triage=api.config(workspace="wrkspc_01Test"), seats=seats)
    assert [config.seats[name].triage.workspace for name in seats] == ["wrkspc_01Test", ""]
