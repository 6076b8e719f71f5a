"""The `openai` backend against a real llama.cpp. It tests the protocol, not the model's judgement.

LLAMA_SERVER=PATH LLAMA_GGUF=PATH pytest -m opt_in tests/llm/test_llama.py
"""

import json
import os
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.llm.backend import Block
from heartbeatd.llm.prices import Prices
from tests.llm.asking import ask, closed_object, failure
from tests.web.site import free_port

pytestmark = pytest.mark.opt_in

KEY = "dummy-llama-key"
SHORT = {"model": "local", "system": (Block("Say in JSON whether the item needs its owner today."),)}
SCHEMA = closed_object(wake={"type": "boolean"}, urgency={"enum": ["low", "high"]})


@pytest.fixture(scope="module")
def llama():
    if not {"LLAMA_SERVER", "LLAMA_GGUF"} <= os.environ.keys():
        pytest.skip("set LLAMA_SERVER to llama-server and LLAMA_GGUF to a chat model")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    options = f"--host 127.0.0.1 --port {port} -c 1024 -np 1 -t 1 --cache-ram 0 --seed 1 --api-key {KEY}"
    argv = [os.environ["LLAMA_SERVER"], "-m", os.environ["LLAMA_GGUF"], *options.split()]
    with subprocess.Popen(argv) as server:
        try:
            deadline = time.monotonic() + 120
            while not _healthy(url):
                assert server.poll() is None and time.monotonic() < deadline, "llama-server did not start"
                time.sleep(0.1)
            yield {"kind": "openai", "base_url": f"{url}/v1", "model": "local", "api_key": KEY}
        finally:
            server.kill()


def _healthy(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False


@pytest.mark.parametrize("text", ["The site is down.", "Our spring sale starts now.", "Grüße aus Köln 🙂"])
async def test_the_schema_is_enforced_and_a_local_model_is_unpriced(llama, text):
    request = json.dumps({"items": [{"id": "1", "text": text}]}, ensure_ascii=False)
    reply = await ask(llama, **SHORT, request=request, schema=SCHEMA, max_tokens=200, quick=True)
    print(reply)
    verdict = json.loads(reply.text)
    assert reply.unusable is None
    assert verdict.keys() == {"wake", "urgency"} and isinstance(verdict["wake"], bool)
    assert reply.usage.input > 0 and reply.usage.output > 0
    assert (reply.cost_usd, Prices().cost(reply.model, reply.usage)) == (None, None)


async def test_a_reply_that_runs_out_of_tokens_is_cut_off(llama):
    reply = await ask(llama, **SHORT, schema=SCHEMA, max_tokens=3)
    assert (reply.unusable, reply.usage.output) == ("was cut off", 3)


async def test_a_prompt_longer_than_the_context_is_unusable(llama):
    assert (await ask(llama, **SHORT, request="word " * 2000)).unusable == "was sent more than it can take"


async def test_a_wrong_key_needs_the_owner(llama):
    await failure(llama | {"api_key": "dummy-wrong"}, NeedsOperator, "`api_key`", **SHORT)
