"""Calls the Messages API through Anthropic's SDK."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

import anyio
from pydantic import BaseModel

from heartbeatd.base.errors import Failure
from heartbeatd.base.net import tls_context
from heartbeatd.base.threads import in_thread
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Backend, Block, Prompt, Reply
from heartbeatd.llm.backends.outcomes import ModelName, parsed, why_unusable
from heartbeatd.llm.backends.service import CONNECT_SECONDS, Response, Service
from heartbeatd.llm.providers import message_usage

if TYPE_CHECKING:
    import httpx2
    from anthropic import AsyncAnthropic

_API_VERSION = "2023-06-01"
_NO_KEY = "none"  # given no key at all, the SDK would look for one in the environment and on disk
_THINKS_UNASKED = re.compile(r"claude-[a-z]+-([5-9]|\d\d)\b")
# Other models that think unasked answer 400 to any attempt to stop them.
_THINKING_OFF = {r"claude-haiku-5[-.]5\b": "disabled", r"claude-sonnet-5[-.]5\b": "between_tools"}


class _Content(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    """A validated reply. The SDK does not validate, and takes a web page or `{}` for a message."""

    model: ModelName = None
    content: list[_Content]
    stop_reason: str | None = None
    usage: Any = None


class _ErrorReply(Exception):
    """Carries a reply that is not 2xx out through the SDK."""

    def __init__(self, response: Response) -> None:
        self.response = response


class Anthropic(Backend):
    def __init__(self, config: BackendConfig, now: Callable[[], datetime]) -> None:
        super().__init__(config, now)
        self._service = Service("the model server" if config.base_url else "Anthropic", has_workspaces=True)
        self._client: AsyncAnthropic | None = None
        self._opening = anyio.Lock(fast_acquire=True)

    async def ask(self, prompt: Prompt) -> Reply:
        response = await self._send(_parameters(prompt))
        if response.status != 200:
            return self._service.model_error(response, prompt.model, self.now())
        message = parsed(_Message, response.text)
        if message is None:
            raise self._service.garbled()
        marked_1h = any(block.cache == "1h" for block in prompt.system)
        return Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            model=message.model,
            usage=message_usage(message.usage, marked_1h=marked_1h),
            unusable=why_unusable(message.stop_reason),
        )

    async def refresh_cache(self, prompt: Prompt) -> Reply:
        """Ask for no tokens, which reads the cached prefix and restarts its lifetime."""
        return replace(await self.ask(replace(prompt, max_tokens=0, schema=None)), unusable=None)

    async def prepare(self) -> None:
        await self._opened()

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def _send(self, parameters: dict[str, Any]) -> Response:
        secret = self.config.key
        key = secret.reveal_for_header() if secret else _NO_KEY
        client = await self._opened()
        client.api_key = key
        headers = {**client.auth_headers, "anthropic-version": _API_VERSION}  # even if `_open` omits them
        create = client.messages.with_streaming_response.create

        import anthropic
        import httpx2

        workspace = self.config.workspace or anthropic.omit
        try:
            async with create(**parameters, workspace_id=workspace, extra_headers=headers) as reply:
                return Response(reply.status_code, await self._service.read(reply.iter_bytes()), {})
        except (anthropic.APIConnectionError, httpx2.HTTPError) as error:
            cause = error.__cause__ if isinstance(error, anthropic.APIConnectionError) else None
            if isinstance(cause, _ErrorReply):
                return cause.response
            raise (cause if isinstance(cause, Failure) else self._service.lost(cause or error)) from None

    async def _read_error(self, reply: "httpx2.Response") -> None:
        """Read an error's body up to the size limit, because the SDK would read all of it."""
        if not reply.is_success:
            text = await self._service.read(reply.aiter_bytes())
            raise _ErrorReply(Response(reply.status_code, text, reply.headers))

    async def _opened(self) -> "AsyncAnthropic":
        async with self._opening:
            self._client = self._client or await in_thread(self._open)
            return self._client

    def _open(self) -> "AsyncAnthropic":
        """Create the client. This runs in a thread, because importing the SDK takes most of a second."""
        import anthropic

        # The SDK sends the headers in this variable to any host, and they may hold a credential.
        ambient = os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").split("\n")
        omitted: dict[str, Any] = {line.split(":")[0].strip(): anthropic.omit for line in ambient if line}
        client = anthropic.AsyncAnthropic(
            api_key=_NO_KEY,
            base_url=(self.config.base_url or "https://api.anthropic.com").rstrip("/").removesuffix("/v1"),
            timeout=anthropic.Timeout(None, connect=CONNECT_SECONDS),
            max_retries=0,
            default_headers=omitted,
            open_telemetry=False,
            http_client=anthropic.DefaultAsyncHttpxClient(
                verify=tls_context(), follow_redirects=False, event_hooks={"response": [self._read_error]}
            ),
        )
        _ = client.messages.with_streaming_response  # its first use imports more of the SDK
        return client


def _parameters(prompt: Prompt) -> dict[str, Any]:
    output: dict[str, Any] = {}
    if _THINKS_UNASKED.search(prompt.model):
        output["effort"] = "low"
    if prompt.schema is not None:
        output["format"] = {"type": "json_schema", "schema": prompt.schema}
    off = next((how for model, how in _THINKING_OFF.items() if re.search(model, prompt.model)), None)
    optional = {
        "system": _system(prompt.system),
        "output_config": output,
        "thinking": {"type": off} if off and prompt.quick else None,
    }
    return {
        "model": prompt.model,
        "max_tokens": prompt.max_tokens,
        "messages": [{"role": "user", "content": prompt.request.encode(errors="replace").decode()}],
        **{name: value for name, value in optional.items() if value},
    }


def _system(blocks: tuple[Block, ...]) -> list[dict[str, Any]]:
    """Build the system blocks. The API rejects a blank one, so its cache mark moves to the block before."""
    system: list[dict[str, Any]] = []
    for block in blocks:
        if block.text.strip():
            system.append({"type": "text", "text": block.text})
        if block.cache and system:
            system[-1].setdefault("cache_control", {"type": "ephemeral", "ttl": block.cache})
    return system
