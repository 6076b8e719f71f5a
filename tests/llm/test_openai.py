import json
from datetime import timedelta

import pytest

from heartbeatd.base.errors import NeedsOperator, RetryAt, Transient
from heartbeatd.llm.backend import MaybeBilled, Usage
from tests.fakes.openai import FakeOpenAI, completion, error
from tests.fakes.server import CUT_OFF, LOGIN_PAGE, RESET, Response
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

COUNTS = {"prompt_tokens": 100, "completion_tokens": 20}


@pytest.fixture
def api():
    with FakeOpenAI(lambda request, body: ANSWER) as api:
        yield api


@pytest.mark.parametrize("model", ["qwen3:8b", "gpt-5-mini", "auto", "anthropic/claude-haiku-5.5"])
async def test_each_kind_of_server_accepts_the_request_and_obeys_its_limit(api, model):
    reply = await ask(api.config(), model=model, quick=True)
    assert (json.loads(reply.text), reply.model, reply.unusable, reply.cost_usd) == (
        ANSWER,
        model,
        None,
        None,
    )
    body = api.requests[0].json()
    system, user = body["messages"]
    assert system == {"role": "system", "content": "Judge the items.\n\nThe owner runs a bakery."}
    assert json.loads(user["content"]) == REQUEST
    assert body["response_format"]["json_schema"] == {"name": "reply", "strict": True, "schema": SCHEMA}

    short = await ask(api.config(), model=model, max_tokens=3)
    assert (short.unusable, short.usage.output) == ("was cut off", 3)


async def test_only_a_quick_call_turns_off_an_ollama_models_thinking(api):
    await ask(api.config(), model="qwen3:8b", quick=True)
    await ask(api.config(), model="qwen3:8b", schema=None)
    quick, slow = (request.json() for request in api.requests)
    assert quick["reasoning_effort"] == "none"
    assert slow.keys() == {"model", "max_tokens", "messages"}


async def test_a_server_with_no_key_gets_none_from_the_environment(api, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-ambient")
    api.key = None
    await ask(api.config(base_url=f"{api.url}/v1/"))
    assert "Authorization" not in api.requests[0].headers


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"usage": COUNTS | {"cost": 0.004, "cost_details": {"upstream_inference_cost": 0.003}}}, 0.004),
        ({"usage": {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}}, 5.25),
        ({"usage": COUNTS | {"cost": 0, "cost_details": None}}, 0),
        ({"usage": COUNTS, "nadir_metadata": {"cost": {"total_cost_usd": 0.002}}}, 0.002),
        ({"usage": COUNTS | {"cost": -1}}, None),
        ({"usage": COUNTS | {"cost": {"total": 1}}, "nadir_metadata": "none"}, None),
    ],
)
async def test_a_gateway_reports_the_model_it_chose_and_the_cost(api, fields, cost):
    api.outage = completion("{}", model="vendor/chosen", **fields)
    reply = await ask(api.config(), model="auto")
    assert (reply.model, reply.cost_usd) == ("vendor/chosen", cost)


@pytest.mark.parametrize(
    ("usage", "counted"),
    [
        (
            COUNTS | {"prompt_tokens_details": {"cached_tokens": 70}},
            Usage(input=30, cache_read=70, output=20),
        ),
        (COUNTS | {"prompt_tokens_details": None}, Usage(input=100, output=20)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, None),
        (None, None),
    ],
)
async def test_cached_tokens_count_once_and_no_count_is_not_zero(api, usage, counted):
    api.outage = completion("{}", usage=usage)
    assert (await ask(api.config())).usage == counted


@pytest.mark.parametrize(
    ("response", "unusable"),
    [
        (completion(None, refusal="I cannot help."), "refused"),
        (completion("", finish_reason="content_filter"), "refused"),
        (error(403, "This model requires moderation and your input was flagged"), "refused"),
        (completion(None, finish_reason="tool_calls"), "did not finish its answer"),
        (error(400, "request exceeds the available context size"), "was sent more than it can take"),
        (error(400, "Too long", "context_length_exceeded"), "was sent more than it can take"),
        (Response("<html>Too large</html>", 413), "was sent more than it can take"),
    ],
)
async def test_what_a_retry_cannot_mend_is_unusable(api, response, unusable):
    api.outage = response
    assert (await ask(api.config())).unusable == unusable


@pytest.mark.parametrize(
    ("fault", "kind", "says"),
    [
        (error(401, "Incorrect API key: dummy-openai-key"), NeedsOperator, "`api_key`"),
        (error(402, "Insufficient credits"), NeedsOperator, "credit"),
        (error(429, "You exceeded your quota", "insufficient_quota"), NeedsOperator, "credit"),
        (error(404, "model not found, try pulling it first"), NeedsOperator, "`model`"),
        (Response({"detail": [{"input": PRIVATE}]}, 422), NeedsOperator, "422"),
        (error(503, "Loading model"), Transient, "503"),
        (error(502, "Bad gateway"), MaybeBilled, "502"),
        (error(200, f"Provider failed on {PRIVATE}"), MaybeBilled, "partway"),
        (completion("{", finish_reason="error"), MaybeBilled, "partway"),
        (RESET, MaybeBilled, "broke"),
        (LOGIN_PAGE, MaybeBilled, "web page"),
        (CUT_OFF, MaybeBilled, "broken reply"),
        (Response({"choices": []}), MaybeBilled, "broken reply"),
        (Response("[" * 100_000), MaybeBilled, "broken reply"),
        (Response(b" " * 5 * 2**20), MaybeBilled, "4 MiB"),
    ],
)
async def test_a_fault_is_classified_after_one_attempt(api, fault, kind, says):
    api.faults.append(fault)
    await failure(api.config(), kind, says)
    assert len(api.requests) == 1


async def test_a_rate_limit_names_its_end(api):
    api.outage = error(429, "Slow down", headers={"Retry-After": "12"})
    assert (await failure(api.config(), RetryAt)).at == NOW + timedelta(seconds=12)


async def test_a_base_url_without_v1_or_with_no_server_says_so():
    with FakeOpenAI(None) as api:
        await failure(api.config(base_url=api.url), NeedsOperator, "`base_url`")
    await failure(api.config(), Transient, "cannot connect")


async def test_a_cache_ping_makes_no_call(api):
    assert (await refresh_cache(api.config())).cost_usd == 0
    assert not api.requests


@pytest.mark.parametrize(
    ("model", "effort"),
    [
        *(("hf.co/unsloth/Qwen3-8B-GGUF:Q4_K_M", "none"), ("someone/qwen3:8b", "none")),
        *(("gpt-5-mini", "low"), ("gpt-5-chat-latest", None), ("gpt-4o", None), ("auto", None)),
    ],
)
async def test_triage_asks_for_the_least_reasoning(api, model, effort):
    await ask(api.config(), model=model, quick=True)
    assert [request.json().get("reasoning_effort") for request in api.requests] == [effort]


@pytest.mark.parametrize("said", ["Reasoning is mandatory for this endpoint", "Unsupported parameter"])
async def test_a_refused_effort_is_dropped_and_the_schema_is_kept(api, said):
    api.faults.append(error(400, said))
    async with opened(api.config()) as backend:
        for _ in range(2):
            assert json.loads((await backend.ask(prompt(model="a/b:free", quick=True))).text) == ANSWER
    assert ["reasoning_effort" in request.json() for request in api.requests] == [True, False, False]
    assert api.requests[-1].json()["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize(("formats", "last"), [({"json_object"}, ["json_object"]), ((), [None, None])])
async def test_a_refused_format_is_not_asked_for_twice(api, formats, last):
    api.formats = formats
    async with opened(api.config()) as backend:
        for _ in range(2):
            assert json.loads((await backend.ask(prompt())).text) == ANSWER
    asked = [request.json().get("response_format", {}).get("type") for request in api.requests]
    assert asked == ["json_schema", "json_object", *last]


async def test_content_in_parts_is_joined_without_its_reasoning(api):
    thoughts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "reasoning", "text": "{}"}]
    api.outage = completion([*thoughts, {"type": "text", "text": '{"a"'}, {"type": "text", "text": ":1}"}])
    assert (await ask(api.config())).text == '{"a":1}'
    api.outage = completion([{"type": "refusal", "refusal": "No."}])
    assert (await ask(api.config())).unusable == "refused"


@pytest.mark.parametrize(("model", "output"), [("grok-4", 35), ("gpt-5-mini", 20), ("qwen3:8b", 20)])
async def test_reasoning_is_counted_as_its_provider_bills_it(api, model, output):
    api.outage = completion("{}", usage=COUNTS | {"completion_tokens_details": {"reasoning_tokens": 15}})
    assert (await ask(api.config(), model=model)).usage == Usage(input=100, output=output)


async def test_cache_writes_are_counted(api):
    details = {"prompt_tokens_details": {"cached_tokens": 10, "cache_write_tokens": 60}}
    api.outage = completion("{}", usage=COUNTS | details)
    assert (await ask(api.config())).usage == Usage(input=30, cache_read=10, cache_write_5m=60, output=20)


@pytest.mark.parametrize("count", [-1, "many", 10**30, [1]])
async def test_an_absurd_count_leaves_the_answer_usable_and_unpriced(api, count):
    api.outage = completion("{}", usage=COUNTS | {"prompt_tokens": count})
    reply = await ask(api.config())
    assert (reply.text, reply.usage) == ("{}", None)


@pytest.mark.parametrize(("code", "says"), [("model_not_found", "404, model_not_found)"), (PRIVATE, "404)")])
async def test_an_error_is_named_by_its_code_and_never_by_its_text(api, code, says):
    api.outage = error(404, PRIVATE, code)
    await failure(api.config(), NeedsOperator, says)
