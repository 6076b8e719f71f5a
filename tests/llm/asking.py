"""What the tests of every backend share."""

import json
from contextlib import aclosing
from datetime import UTC, datetime

import pytest

from heartbeatd.base.errors import Failure
from heartbeatd.config.backends import BackendConfig
from heartbeatd.llm.backend import Block, Prompt
from heartbeatd.llm.backends import open_backend

NOW = datetime(2027, 1, 4, 9, tzinfo=UTC)
PRIVATE = "the merger closes on Friday"
REQUEST = {"seat": "owner", "key": "wake-1", "items": [{"id": "1", "text": f"{PRIVATE}, Grüße 🙂"}]}
ANSWER = {"verdicts": [{"id": "1", "needed": True, "message": "Sign today."}]}


def closed_object(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


VERDICT = closed_object(id={"type": "string"}, needed={"type": "boolean"}, message={"type": "string"})
SCHEMA = closed_object(verdicts={"type": "array", "items": VERDICT})


def prompt(**changes):
    defaults = {
        "model": "claude-opus-5-5",
        "system": (Block("Judge the items."), Block("The owner runs a bakery.")),
        "request": json.dumps(REQUEST, ensure_ascii=False),
        "key": REQUEST["key"],
        "schema": SCHEMA,
        "max_tokens": 2048,
    }
    return Prompt(**defaults | changes)


def opened(config, *, now=lambda: NOW, folder="."):
    return aclosing(open_backend(BackendConfig.model_validate(config, context={"folder": folder}), now))


async def ask(config, **changes):
    async with opened(config) as backend:
        return await backend.ask(prompt(**changes))


async def refresh_cache(config, **changes):
    async with opened(config) as backend:
        return await backend.refresh_cache(prompt(**changes))


async def failure(config, kind, says="", **changes):
    """The exact type is checked, since a `MaybeBilled` is also a `Transient`."""
    with pytest.raises(Failure) as raised:
        await ask(config, **changes)
    message = str(raised.value)
    assert type(raised.value) is kind, message
    assert says in message
    assert not [leak for leak in (PRIVATE, "dummy-", "127.0.0.1") if leak in message]
    return raised.value
