"""Calls an OpenAI-style chat completions API: Ollama, llama.cpp, OpenRouter, Nadir, OpenAI."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from pydantic import AliasPath, BaseModel, Field

from heartbeatd.base.threads import in_thread
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import MaybeBilled, Prompt, Reply
from heartbeatd.llm.backends.outcomes import REFUSED, Dollars, ModelName, parsed, why_unusable
from heartbeatd.llm.backends.posting import Posting, json_body
from heartbeatd.llm.backends.service import Response, Service
from heartbeatd.llm.providers import catalogue, chat_usage

_SERVER = Service("the model server")
_OPENAI_MODEL = re.compile(r"(ft:)?(gpt-\d|o\d)")
_OPENAI_REASONER = re.compile(r"(openai/|ft:)?(gpt-[5-9]|o\d)(?!.*-chat)")
_OLLAMA_MODEL = re.compile(r"[^:]+:[^:]+|(hf|huggingface)\.co/.+")
_OLLAMA_PORT = ":11434"
_FORMAT = r"response.?format|json.?(schema|object|mode)|structured.?output|grammar"
_REFUSED_BY = {"reasoning_effort": r"reasoning|\bthink", "json_schema": _FORMAT, "json_object": _FORMAT}
"""The options that a call can do without, each with the words of an error that refuses it."""
_UNKNOWN_FIELD = re.compile(r"(unsupported|unknown|unrecognized) (parameter|field|request)", re.IGNORECASE)


class _Usage(BaseModel):
    model_config = {"extra": "allow"}  # the counts, which genai-prices reads

    cost: Dollars = None
    own_key: Any = Field(False, validation_alias="is_byok")
    upstream_cost: Dollars = Field(
        None, validation_alias=AliasPath("cost_details", "upstream_inference_cost")
    )


class _Part(BaseModel):
    type: str = "text"
    text: Any = None


class _Choice(BaseModel):
    finish_reason: str | None = None
    content: str | list[_Part | str] | None = Field(None, validation_alias=AliasPath("message", "content"))
    refusal: str | None = Field(None, validation_alias=AliasPath("message", "refusal"))

    def parts(self) -> list[_Part]:
        content = self.content if isinstance(self.content, list) else [self.content or ""]
        return [_Part(text=part) if isinstance(part, str) else part for part in content]

    def text(self) -> str:
        """Join the parts of the answer, leaving out those that hold reasoning."""
        return "".join(str(part.text or "") for part in self.parts() if part.type in ("text", "output_text"))

    def unusable(self) -> str | None:
        refused = self.refusal or any(part.type == "refusal" for part in self.parts())
        return REFUSED if refused else why_unusable(self.finish_reason)


class _Completion(BaseModel):
    model: ModelName = None
    choices: list[_Choice] = Field(default_factory=list)
    error: Any = None
    usage: _Usage | None = None
    nadir_cost: Dollars = Field(None, validation_alias=AliasPath("nadir_metadata", "cost", "total_cost_usd"))

    def cost(self) -> float | None:
        usage = self.usage
        if usage is None or usage.cost is None:
            return self.nadir_cost
        # On the owner's own provider key, OpenRouter's `cost` is only its fee.
        return usage.cost + ((usage.upstream_cost or 0) if usage.own_key else 0)


class OpenAI(Posting):
    def __init__(self, config: BackendConfig, now: Callable[[], datetime]) -> None:
        super().__init__(config, now)
        self._url = (config.base_url or "").rstrip("/")
        self._refused: dict[str, set[str]] = {}
        """The options that the server has refused, by model."""

    async def prepare(self) -> None:
        await in_thread(catalogue)

    async def ask(self, prompt: Prompt) -> Reply:
        response = await self._send(prompt)
        if response.status != 200:
            return _SERVER.model_error(response, prompt.model, self.now())
        completion = parsed(_Completion, response.text)
        if completion is None or not (completion.choices or completion.error):
            raise _SERVER.garbled()
        if completion.error or completion.choices[0].finish_reason == "error":
            raise MaybeBilled(f"{_SERVER.name} failed partway through its answer")
        choice, counts = completion.choices[0], completion.usage and completion.usage.model_extra
        return Reply(
            text=choice.text(),
            model=completion.model,
            usage=chat_usage(counts, completion.model or prompt.model, self._url),
            cost_usd=completion.cost(),
            unusable=choice.unusable(),
        )

    async def _send(self, prompt: Prompt) -> Response:
        """Post the prompt. If the server refuses an option, post it again without, now and from then on."""
        key, refused = self.config.api_key, self._refused.setdefault(prompt.model, set())
        headers = {"Authorization": f"Bearer {key.reveal_for_header()}"} if key else {}
        while True:
            options = self._options(prompt, refused)
            body = _body(prompt) | {name: value for each in options.values() for name, value in each.items()}
            response = await self.post(_SERVER, f"{self._url}/chat/completions", json_body(**body), headers)
            if response.status not in (400, 422, 500, 501):
                return response
            named = {name for name in options if re.search(_REFUSED_BY[name], response.text, re.IGNORECASE)}
            if not named and _UNKNOWN_FIELD.search(response.text):
                named = set(list(options)[:1])
            if not named:
                return response
            refused |= named

    def _options(self, prompt: Prompt, refused: set[str]) -> dict[str, dict[str, Any]]:
        """Return the fields of each option to try. The prompt spells out the format too."""
        options: dict[str, dict[str, Any]] = {}
        if (
            prompt.quick
            and "reasoning_effort" not in refused
            and (effort := self._least_effort(prompt.model))
        ):
            options["reasoning_effort"] = {"reasoning_effort": effort}
        if prompt.schema is not None and "json_schema" not in refused:
            schema = {"name": "reply", "strict": True, "schema": prompt.schema}
            options["json_schema"] = {"response_format": {"type": "json_schema", "json_schema": schema}}
        elif prompt.schema is not None and "json_object" not in refused:
            options["json_object"] = {"response_format": {"type": "json_object"}}
        return options

    def _least_effort(self, model: str) -> str | None:
        if _OPENAI_REASONER.match(model):
            return "low"  # the lowest that all of them take
        on_ollama = _OLLAMA_MODEL.fullmatch(model) or urlsplit(self._url).netloc.endswith(_OLLAMA_PORT)
        return "none" if on_ollama else None


def _body(prompt: Prompt) -> dict[str, Any]:
    # OpenAI's reasoning models reject the older name, and some other servers ignore the newer one.
    limit = "max_completion_tokens" if _OPENAI_MODEL.match(prompt.model) else "max_tokens"
    return {
        "model": prompt.model,
        limit: prompt.max_tokens,
        "messages": [
            {"role": "system", "content": prompt.system_text},
            {"role": "user", "content": prompt.request},
        ],
    }
