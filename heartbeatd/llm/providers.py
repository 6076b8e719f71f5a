"""Asks genai-prices who serves a model, and how that provider counts tokens."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from heartbeatd.llm.backend import Usage

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo, Provider

# Only closed weights tell the provider by name. Any other model may be local, whatever a host charges for it.
_CLOSED = re.compile(
    r"(?:(?:anthropic|openai|google|models|x-ai)/)?((?:claude-|gpt-\d|o\d|gemini-|grok-)[\w.@-]*)"
)
_BEDROCK = re.compile(r"([a-z]+\.)?anthropic\.claude-[\w.:-]+")
_MAX_TOKENS = 10**9


def catalogue() -> "DataSnapshot":
    """Return the installed list of providers. The first call is slow."""
    from genai_prices.data_snapshot import get_snapshot

    return get_snapshot()


def listing(model: str, base_url: str | None) -> "tuple[Provider, ModelInfo] | None":
    """Find a model at the provider that `base_url` belongs to, or else by its name alone."""
    if base_url:
        with suppress(LookupError):
            return catalogue().find_provider_model(model, None, None, base_url)
    with suppress(LookupError):
        if closed := _CLOSED.fullmatch(model):
            return catalogue().find_provider_model(closed[1], None, None, None)
        if _BEDROCK.fullmatch(model):
            return catalogue().find_provider_model(model, None, "aws", None)
    return None


def chat_usage(usage: object, model: str, base_url: str) -> Usage | None:
    """Read a chat completion's `usage` as its provider means it: xAI counts reasoning beside the answer."""
    provider = catalogue().find_provider(None, "openai", None)
    for known_by in ((None, None, base_url), (model.lower(), None, None)):
        with suppress(LookupError):
            found = catalogue().find_provider(*known_by)
            # A Claude model behind a gateway is counted in OpenAI's way, and not in Anthropic's.
            if found.id != "anthropic" and any(each.api_flavor == "chat" for each in found.extractors or ()):
                provider = found
            break
    if not isinstance(usage, dict) or not usage.get("prompt_tokens"):  # zeros: the server does not count
        return None
    return _read(provider, "chat", usage | {"completion_tokens": usage.get("completion_tokens") or 0})


def message_usage(usage: object, *, marked_1h: bool = False) -> Usage | None:
    """Read the Messages API's `usage`. If cache writes are not split by lifetime, `marked_1h` decides."""
    all_1h = marked_1h and isinstance(usage, dict) and not usage.get("cache_creation")
    return _read(catalogue().find_provider(None, "anthropic", None), "default", usage, all_1h=all_1h)


def _read(provider: "Provider", flavor: str, usage: object, *, all_1h: bool = False) -> Usage | None:
    """Return None for counts that are missing or absurd, so that the call is unpriced and not free."""
    try:
        _, found = provider.extract_usage({"usage": usage}, api_flavor=flavor)
        kinds = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
        prompt, output, read, written, for_1h = (int(getattr(found, f"{kind}_tokens") or 0) for kind in kinds)
    except (ArithmeticError, TypeError, ValueError):
        return None
    if max(prompt, output, written, for_1h) > _MAX_TOKENS:
        return None
    read, for_1h = min(read, prompt), written if all_1h else for_1h
    return Usage(
        input=max(prompt - read - written, 0),
        output=output,
        cache_read=read,
        cache_write_5m=max(written - for_1h, 0),
        cache_write_1h=for_1h,
    )
