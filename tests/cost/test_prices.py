import random
import subprocess
import sys

import genai_prices
import pytest

from heartbeatd.config.backends import Price
from heartbeatd.llm.backend import Usage
from heartbeatd.llm.prices import Prices
from tests.fakes.messages import MODELS

PARTS = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")
CALL = Usage(input=1000, output=100, cache_read=2000, cache_write_5m=300, cache_write_1h=400)


@pytest.mark.parametrize("model", MODELS)
def test_each_kind_of_token_has_its_list_price(model):
    per_million = [Prices().cost(model, Usage(**{part: 1000})) * 1000 for part in PARTS]
    assert per_million == pytest.approx(MODELS[model].prices)


def test_a_long_prompt_reprices_the_whole_call_and_cached_tokens_count():
    def cost(uncached):
        return Prices().cost("claude-haiku-5-5", Usage(input=uncached, cache_read=90_000, output=1000))

    assert cost(10_000) == pytest.approx(0.001 + 0.0009 + 0.0005)
    assert cost(10_001) == pytest.approx(0.0050005 + 0.0045 + 0.0025)


@pytest.mark.parametrize(
    "model",
    ["claude-haiku-5-5", "claude-sonnet-4-5", "gpt-4o", "gpt-5-mini", "o3", "gemini-2.5-pro", "grok-4"],
)
def test_agrees_with_the_library_on_random_calls(model):
    rng, prices = random.Random(1), Prices()
    for _ in range(50):
        usage = Usage(**{part: rng.randrange(rng.choice([100, 150_000])) for part in PARTS})
        written = usage.cache_write_5m + usage.cache_write_1h
        theirs = genai_prices.Usage(
            input_tokens=usage.input + usage.cache_read + written,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=written,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        expected = float(genai_prices.calc_price(theirs, model).total_price)
        assert prices.cost(model, usage) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("claude-opus-5-5-20261001", "claude-opus-5-5"),
        ("claude-haiku-5-5@20261001", "claude-haiku-5-5"),
        ("anthropic/claude-haiku-5.5", "claude-haiku-5-5"),
        ("Claude-Haiku-5-5", "claude-haiku-5-5"),
        ("openai/gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("models/gemini-2.5-flash", "gemini-2.5-flash"),
    ],
)
def test_dated_and_prefixed_names_get_the_models_price_or_its_override(name, model):
    assert Prices().cost(name, CALL) == Prices().cost(model, CALL) > 0
    assert Prices({model: Price(input=0, output=1e4)}).cost(name, CALL) == 1


def test_a_bedrock_name_is_priced():
    assert Prices().cost("global.anthropic.claude-haiku-4-5-20251001-v1:0", Usage(input=10**6)) == 1


@pytest.mark.parametrize(
    "model",
    [
        *("", "auto", "claude-opus-9", "gpt-4o-transcribe-of-mine:q4", "anthropic/claude-haiku-5.5:free"),
        *("qwen3:8b", "llama3", "deepseek-r1", "deepseek-r1:8b", "mistral-nemo", "command-r", "gpt-oss-20b"),
        *("openai/gpt-oss-20b", "qwen/qwen3-8b", "someone/claude-3-haiku-distill", "q8.gguf"),
    ],
)
def test_an_unknown_or_local_model_is_unpriced(model):
    assert Prices().cost(model, CALL) is None


def test_an_override_may_be_free_and_its_cache_prices_default_to_input():
    prices = Prices(
        {
            "qwen3:8b": Price(input=0, output=0),
            "Mine": Price(input=1, output=10),
            "claude-opus-5-5": Price(input=1, output=10, cache_read=0, cache_write_5m=2, cache_write_1h=3),
        }
    )
    assert prices.cost("qwen3:8b", CALL) == 0
    assert prices.cost("qwen3:32b", CALL) is None
    assert prices.cost("mine", CALL) == pytest.approx(0.0047)
    assert prices.cost("claude-opus-5-5", CALL) == pytest.approx(0.0038)


def test_the_list_is_not_loaded_for_a_local_model():
    script = (
        "import sys; from heartbeatd.llm.prices import Prices, Usage;"
        "Prices().cost('qwen3:8b', Usage()); sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_an_open_model_has_the_price_of_the_provider_that_serves_it():
    listed = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=1000), "gemma2-9b-it", provider_id="groq"
    )
    prices = Prices(hosts={"gemma2-9b-it": "https://api.groq.com/openai/v1", "mine": "https://a.example/v1"})
    assert prices.cost("gemma2-9b-it", Usage(input=1000)) == pytest.approx(float(listed.total_price))
    assert [prices.cost("mine", CALL), Prices().cost("gemma2-9b-it", CALL)] == [None, None]
