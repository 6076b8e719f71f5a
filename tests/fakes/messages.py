"""A strict Messages API, with a prompt cache and a bill that owe nothing to the product's code."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil

from tests.fakes.server import FakeServer, Response

KEY = "dummy-anthropic-key"
TTLS = {"5m": timedelta(minutes=5), "1h": timedelta(hours=1)}
EFFORTS = ("low", "medium", "high", "xhigh", "max")
PARAMETERS = {"model", "max_tokens", "messages", "system", "thinking", "output_config", "stream"}
BOUNDS = {
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
}


@dataclass(frozen=True)
class Model:
    prices: tuple
    """Dollars per million tokens: input, output, cache read, 5m write, 1h write."""
    thinking: tuple = ("adaptive",)
    long_prices: tuple | None = None
    """For the whole request, once its prompt passes 100,000 tokens."""
    cache_minimum: int = 512
    context: int = 1_000_000
    effort: bool = True


MODELS = {
    "claude-haiku-5-5": Model(
        (0.10, 0.50, 0.01, 0.125, 0.20), ("adaptive", "disabled"), long_prices=(0.50, 2.50, 0.05, 0.625, 1.00)
    ),
    "claude-sonnet-5-5": Model((2, 10, 0.10, 2.50, 4), ("adaptive", "between_tools")),
    "claude-sonnet-5-6": Model((2, 10, 0.10, 2.50, 4)),
    "claude-opus-5-5": Model((4, 20, 0.20, 5, 8)),
    "claude-opus-5-6": Model((4, 20, 0.20, 5, 8)),
    "claude-fable-5-2": Model((8, 40, 0.20, 10, 16)),
    "claude-haiku-4-5": Model(
        (1, 5, 0.10, 1.25, 2), ("disabled",), cache_minimum=4096, context=200_000, effort=False
    ),
}


@dataclass
class Says:
    """An answer that fixes more than its text."""

    text: dict | str = ""
    output_tokens: int | None = None
    stop_reason: str = "end_turn"


@dataclass
class Call:
    """A request that was accepted and billed. A ping's `request` may be None."""

    at: datetime
    model: str
    request: dict | None
    body: dict
    usage: dict
    cost: float


class Rejected(Exception):
    pass


def error(status, kind, message, *, code=None, headers=None):
    details = {"details": {"error_code": code}} if code else {}
    body = {"type": "error", "error": {"type": kind, "message": message, **details}}
    return Response(body, status, headers or {})


OVERLOADED = error(529, "overloaded_error", "Overloaded")
NO_CREDIT = error(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.")
NO_WORKSPACE = error(400, "invalid_request_error", "anthropic-workspace-id is required with this API key")


def rate_limited(seconds):
    return error(429, "rate_limit_error", "Too many requests.", headers={"retry-after": str(seconds)})


def tokens(text):
    return ceil(len(text) / 4)


class FakeMessages(FakeServer):
    """`answer(request, body)` gets the protocol's JSON and the whole API request, except for a ping.

    It returns a dict or text, a `Says`, or a raw fault (a `Response`, HANG or RESET), which is not billed.
    `output_tokens` fixes what every reply is billed; `thinking_tokens` is added unless thinking is off.
    """

    def __init__(self, answer, *, clock=lambda: datetime.now(UTC), output_tokens=None, thinking_tokens=0):
        super().__init__()
        self.answer = answer
        self.clock = clock
        self.output_tokens = output_tokens
        self.thinking_tokens = thinking_tokens
        self.key = KEY
        self.workspace = None
        """The one that requests must name, if the key spans several."""
        self.calls = []
        self.bill = 0.0
        self._cache = {}

    def config(self, **keys):
        """The keys of a config table that uses this server."""
        return {"kind": "anthropic", "base_url": self.url, "api_key": self.key, **keys}

    def handle(self, request):
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return error(404, "not_found_error", "Not found")
        if request.headers["Authorization"] != f"Bearer {self.key}":
            return error(401, "authentication_error", "invalid API key")
        if request.headers["anthropic-workspace-id"] != self.workspace:
            return NO_WORKSPACE
        if len(request.body) > 32 * 2**20:
            return error(413, "request_too_large", "Request exceeds the maximum size")
        return self.respond(request.json())

    def respond(self, body):
        """Answer a request's body. A test on virtual time can call this with no socket."""
        model = MODELS.get(re.sub(r"-\d{8}$", "", body.get("model", "")))
        if model is None:
            return error(404, "not_found_error", f"model: {body.get('model')}")
        try:
            _check(body, model)
        except Rejected as why:
            return error(400, "invalid_request_error", str(why))
        try:
            request = json.loads(_blocks(body)[-1]["text"])
        except ValueError:
            request = None
        if body["max_tokens"] == 0:
            content, stop_reason, output = [], "max_tokens", 0
        else:
            answer = self.answer(request, body)
            if not isinstance(answer, dict | str | Says):
                return answer
            content, stop_reason, output = self._generate(answer, body, model)
        usage = self._read_prompt(body, model) | {"output_tokens": output}
        cost = _cost(usage, model)
        self.bill += cost
        self.calls.append(Call(self.clock(), body["model"], request, body, usage, cost))
        message = {"id": f"msg_{len(self.calls)}", "type": "message", "role": "assistant"}
        return Response(
            message | {"model": body["model"], "content": content, "stop_reason": stop_reason, "usage": usage}
        )

    def _generate(self, answer, body, model):
        says = answer if isinstance(answer, Says) else Says(answer)
        text = says.text if isinstance(says.text, str) else json.dumps(says.text)
        thinks = body.get("thinking", {"type": model.thinking[0]})["type"] == "adaptive"
        thought = self.thinking_tokens if thinks else 0
        written = next(n for n in (says.output_tokens, self.output_tokens, tokens(text)) if n is not None)
        output, stop_reason = thought + written, says.stop_reason
        if output > body["max_tokens"]:
            text = text[: len(text) * max(0, body["max_tokens"] - thought) // max(written, 1)]
            output, stop_reason = body["max_tokens"], "max_tokens"
        content = [{"type": "thinking", "thinking": "", "signature": "c2ln"}] if thinks else []
        return content + ([{"type": "text", "text": text}] if text else []), stop_reason, output

    def _read_prompt(self, body, model):
        """Read the longest live prefix up to the last mark, and write every later marked one."""
        now, digest, size, prefixes = self.clock(), hashlib.sha256(body["model"].encode()), 0, []
        for block in _blocks(body):
            digest.update(block["text"].encode() + b"\0")
            size += tokens(block["text"])
            if size >= model.cache_minimum:
                prefixes.append((digest.digest(), size, _ttl(block)))
        while prefixes and not prefixes[-1][2]:
            prefixes.pop()
        read = 0
        for key, length, _ in prefixes:
            used, lifetime = self._cache.get(key, (now, timedelta(0)))
            if now < used + lifetime:
                self._cache[key] = (now, lifetime)
                read = length
        cached, written = read, dict.fromkeys(TTLS, 0)
        for key, length, ttl in prefixes:
            if ttl and length > read:
                self._cache[key] = (now, TTLS[ttl])
                written[ttl] += length - cached
                cached = length
        return {
            "input_tokens": size - cached,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": cached - read,
            "cache_creation": {f"ephemeral_{ttl}_input_tokens": count for ttl, count in written.items()},
        }


def _blocks(body):
    parts = [body.get("system", []), *(message["content"] for message in body["messages"])]
    return [block for part in parts for block in ([{"text": part}] if isinstance(part, str) else part)]


def _ttl(block):
    return block["cache_control"].get("ttl", "5m") if block.get("cache_control") else None


def _cost(usage, model):
    prompt = usage["input_tokens"], usage["cache_read_input_tokens"], *usage["cache_creation"].values()
    prices = model.long_prices if model.long_prices and sum(prompt) > 100_000 else model.prices
    counts = prompt[0], usage["output_tokens"], *prompt[1:]
    return sum(count * price for count, price in zip(counts, prices, strict=True)) / 1e6


def _require(holds, message):
    if not holds:
        raise Rejected(message)


def _check(body, model):
    _require(body.keys() <= PARAMETERS, f"{sorted(body.keys() - PARAMETERS)}: Extra inputs are not permitted")
    _require(type(body.get("max_tokens")) is int and body["max_tokens"] >= 0, "max_tokens: Field required")
    _require(body["max_tokens"] <= 128_000, "max_tokens: above the model's limit")
    _require(not body.get("stream"), "stream: this fake does not stream")
    _require(body.get("messages"), "messages: at least one message is required")
    _require(body["messages"][-1]["role"] == "user", "This model does not support assistant message prefill")

    output = body.get("output_config", {})
    if "effort" in output:
        _require(model.effort, "This model does not support the effort parameter.")
        _require(output["effort"] in EFFORTS, "output_config.effort: unknown value")
    if "thinking" in body:
        kind = body["thinking"]["type"]
        _require(kind in model.thinking, f'"thinking.type.{kind}" is not supported for this model')
        _require("budget_tokens" not in body["thinking"], "thinking.budget_tokens: not supported")
        _require(kind != "disabled" or output.get("effort") not in EFFORTS[3:], "thinking: effort too high")
    if "format" in output:
        _require(body["max_tokens"] > 0, "output_config.format: not allowed when max_tokens is 0")
        _require(output["format"]["type"] == "json_schema", "output_config.format.type: unknown value")
        _check_schema(output["format"]["schema"])

    blocks = _blocks(body)
    _require(all(block["text"].strip() for block in blocks), "text content blocks must be non-empty")
    ttls = [ttl for block in blocks if (ttl := _ttl(block))]
    _require(len(ttls) <= 4, "A maximum of 4 blocks with cache_control may be provided")
    _require(set(ttls) <= TTLS.keys(), "cache_control.ttl: unknown value")
    _require(ttls == sorted(ttls), "a ttl='1h' cache_control block must not come after a ttl='5m' block")
    size = sum(tokens(block["text"]) for block in blocks)
    _require(size <= model.context, f"prompt is too long: {size} tokens > {model.context} maximum")


def _check_schema(schema):
    _require(
        not BOUNDS & schema.keys(), f"output_config.format.schema: {BOUNDS & schema.keys()} not supported"
    )
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        _require(closed, "output_config.format.schema: 'additionalProperties' must be false")
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    for part in [*inner, *schema.get("anyOf", []), *filter(None, [schema.get("items")])]:
        _check_schema(part)
