"""Calls an OpenAI-style chat completions API: Ollama, llama.cpp, OpenRouter, Nadir, OpenAI."""

import re
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from heartbeatd.llm.backend import MaybeBilled, Prompt, Reply, Usage
from heartbeatd.llm.backends.outcomes import (
    REFUSED,
    Dollars,
    ModelName,
    Tokens,
    parsed,
    why_unusable,
)
from heartbeatd.llm.backends.posting import Posting, json_body
from heartbeatd.llm.backends.service import Service

_SERVER = Service("the model server")
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|o\d)")
_OLLAMA_MODEL = re.compile(r"[^/:]+:[^/:]+")


class _Usage(BaseModel):
    prompt_tokens: Tokens = 0
    completion_tokens: Tokens = 0
    cached: Tokens = Field(0, validation_alias=AliasPath("prompt_tokens_details", "cached_tokens"))
    cost: Dollars = None
    own_key: Any = Field(False, validation_alias="is_byok")
    upstream_cost: Dollars = Field(
        None, validation_alias=AliasPath("cost_details", "upstream_inference_cost")
    )


class _Choice(BaseModel):
    finish_reason: str | None = None
    content: str | None = Field(None, validation_alias=AliasPath("message", "content"))
    refusal: str | None = Field(None, validation_alias=AliasPath("message", "refusal"))


class _Completion(BaseModel):
    model: ModelName = None
    choices: list[_Choice] = Field(default_factory=list)
    error: Any = None
    usage: _Usage | None = None
    nadir_cost: Dollars = Field(None, validation_alias=AliasPath("nadir_metadata", "cost", "total_cost_usd"))

    def tokens(self) -> Usage | None:
        usage = self.usage
        if usage is None or not usage.prompt_tokens:  # zeros mean that the server does not count
            return None
        cached = min(usage.cached, usage.prompt_tokens)
        return Usage(input=usage.prompt_tokens - cached, cache_read=cached, output=usage.completion_tokens)

    def cost(self) -> float | None:
        usage = self.usage
        if usage is None or usage.cost is None:
            return self.nadir_cost
        # On the owner's own provider key, OpenRouter's `cost` is only its fee.
        return usage.cost + ((usage.upstream_cost or 0) if usage.own_key else 0)


class OpenAI(Posting):
    async def ask(self, prompt: Prompt) -> Reply:
        assert self.config.base_url
        key = self.config.api_key
        response = await self.post(
            _SERVER,
            f"{self.config.base_url.rstrip('/')}/chat/completions",
            json_body(**_body(prompt)),
            {"Authorization": f"Bearer {key.reveal_for_header()}"} if key else {},
        )
        if response.status != 200:
            return _SERVER.model_error(response, prompt.model, self.now())
        completion = parsed(_Completion, response.text)
        if completion is None or not (completion.choices or completion.error):
            raise _SERVER.garbled()
        if completion.error or completion.choices[0].finish_reason == "error":
            raise MaybeBilled(f"{_SERVER.name} failed partway through its answer")
        choice = completion.choices[0]
        return Reply(
            text=choice.content or "",
            model=completion.model,
            usage=completion.tokens(),
            cost_usd=completion.cost(),
            unusable=REFUSED if choice.refusal else why_unusable(choice.finish_reason),
        )


def _body(prompt: Prompt) -> dict[str, Any]:
    # OpenAI's reasoning models reject the older name, and some other servers ignore the newer one.
    limit = "max_completion_tokens" if _OPENAI_MODEL.match(prompt.model) else "max_tokens"
    body: dict[str, Any] = {
        "model": prompt.model,
        limit: prompt.max_tokens,
        "messages": [
            {"role": "system", "content": prompt.system_text},
            {"role": "user", "content": prompt.request},
        ],
    }
    if prompt.schema is not None:
        schema = {"name": "reply", "strict": True, "schema": prompt.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if prompt.quick and _OLLAMA_MODEL.fullmatch(prompt.model):  # elsewhere this can be a 400
        body["reasoning_effort"] = "none"
    return body
