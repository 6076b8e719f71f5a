"""Tests a source, a model or a URL with one real call. Each returns a result or raises a `Failure`."""

import ssl
import uuid
from collections.abc import Sequence
from contextlib import aclosing
from typing import Literal, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import anyio

from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Failure, NeedsOperator, Transient
from heartbeatd.base.net import tls_context
from heartbeatd.base.secrets import Secret
from heartbeatd.base.text import span
from heartbeatd.config.model import Config, Source
from heartbeatd.domain import Item, QueuedItem
from heartbeatd.gates import agent
from heartbeatd.llm import protocol
from heartbeatd.llm.backends import open_backend
from heartbeatd.llm.pool import BackendPool
from heartbeatd.llm.prices import Prices
from heartbeatd.llm.prompts import agent_prompt, triage_prompt
from heartbeatd.notify.ntfy import new_reply_topic
from heartbeatd.notify.send import describe, send
from heartbeatd.pipeline.sources.source import OpenSource, trial_context
from heartbeatd.setup.needs import Gate

Status = Literal["ok", "untried", "warning", "failed"]

_CONNECT_SECONDS = 20
_TEST_ITEM = Item(
    id="check",
    sender="heartbeatd",
    subject="A test from heartbeatd check",
    text="This only tests the connection. Nothing has happened, and it calls for no action.",
)


class Shown(NamedTuple):
    status: Status
    detail: str
    cost_usd: float | None = 0.0
    """The cost, or None if the model has no price."""


async def poll(source: Source, config: Config) -> Shown:
    """Run a first poll and discard its result."""

    async def unseen(ids: Sequence[str]) -> list[str]:
        return list(ids)

    context = trial_context(source, config, None, unseen)
    patience, notice = source.keys.timeout, ""
    deadline = anyio.current_time() + patience
    async with aclosing(OpenSource(source, context)) as watch:
        while anyio.current_time() < deadline:
            changes = await watch.changes()
            if changes.problem:
                raise changes.problem
            notice = changes.notice or notice
            if source.settings.is_check and changes.reading and changes.reading.detail:
                notice = f"the site is not up: {changes.reading.detail}"
            if not changes.more:
                return Shown("warning", notice) if notice else Shown("ok", "a first poll succeeded")
            watch.cursor = changes.cursor
    return Shown("warning", f"it answers, but after {span(patience)} its first poll had more to read")


async def ask(gate: Gate, config: Config, prices: Prices) -> Shown:
    """Send one test item without the owner's context, so that the call is cheap."""
    clock, key = Clock(), uuid.uuid4().hex
    seat, triage = gate.seat, gate.role == "triage"
    batch = [QueuedItem(id=0, seat=seat.name, source="check", route="", seen_at=clock.now(), item=_TEST_ITEM)]
    request = protocol.request(batch, key=key, now=clock.now(), zone=config.zone, text_limit=200)
    if triage:
        prompt = triage_prompt(seat, seat.triage.rubric, request, key, 1)
    else:
        prompt = agent_prompt(seat, gate.backend, gate.model, request, key, 1, context=False)
    backends = BackendPool(open_backend, clock)
    try:
        reply = await backends.ask(gate.backend, prompt)
    finally:
        await backends.close_all()
    if triage:
        valid = not reply.unusable and "0" in (protocol.answers(reply.text, protocol.TriageAnswer) or ())
    else:
        valid = agent.read_reply(batch, reply, outside=gate.can_act)[0].decision != "bypassed"
    cost = prices.of_reply(reply, prompt.model)
    if valid:
        took = "it delivered its answer to a test item" if reply.delivered else "it took a test item"
        return Shown("ok", took if reply.handed_over else "it judged a test item", cost)
    advice = "try another `model`" if gate.backend.traits.tool_less else "see the protocol in docs/models.md"
    if gate.backend.style == "openclaw":
        advice = "check `channel` and `to`, and see OpenClaw's log"
    return Shown("failed", f"it {reply.unusable or 'gave no valid verdict on a test item'}; {advice}", cost)


async def notify(url: Secret, *, buttons: bool) -> Shown:
    """Send a test message and, on ntfy, press a button as a phone would."""
    await send(url, "heartbeatd: a test", "This is from `heartbeatd check --live`. Notifications work.")
    took = "it took a test message; see that it arrived"
    if not (buttons and (server := (await describe(url)).ntfy)):
        return Shown("ok", took)
    topic, code, problems = new_reply_topic(), uuid.uuid4().hex, []
    with anyio.move_on_after(_CONNECT_SECONDS):
        try:
            await server.press(topic, code)
        except Failure as failure:
            problems.append(str(failure))
        try:
            async with server.replies(topic, "", wait=True) as replies:
                if not problems:
                    await server.press(topic, code)  # again, since a server need not keep a cache
                    if await anext(replies, None):
                        return Shown("ok", f"{took}. Buttons work, if your phone reaches the URL's host")
        except Failure as failure:
            problems.append(str(failure))
    lost = "a press did not come back; let any proxy pass a stream through unbuffered"
    return Shown("warning", f"{took}. Buttons do not work: {'. Also, '.join(problems) or lost}")


async def connect(url: Secret, key: str) -> str:
    """Connect without sending a request, since any request may count as a call."""
    try:
        parts = urlsplit(url.reveal())
        host, port = parts.hostname or "", parts.port or {"http": 80, "https": 443}[parts.scheme]
        if not host.encode("idna") or parts.scheme not in ("http", "https"):
            raise ValueError
    except (ValueError, KeyError):
        raise NeedsOperator(f'`{key}` is not a web address; write it like "https://HOST/PATH"') from None
    if getproxies().keys() & {parts.scheme, "all"} and not proxy_bypass(host):
        return "its host is behind a proxy"
    try:
        with anyio.fail_after(_CONNECT_SECONDS):
            if parts.scheme == "https":
                await anyio.aclose_forcefully(await anyio.connect_tcp(host, port, ssl_context=tls_context()))
            else:
                await anyio.aclose_forcefully(await anyio.connect_tcp(host, port))
    except ssl.SSLCertVerificationError:
        raise NeedsOperator(f"its host's certificate is not trusted; check `{key}`") from None
    except (OSError, anyio.BrokenResourceError, anyio.EndOfStream):
        raise Transient(f"its host could not be reached; check `{key}`, and that it is running") from None
    return "its host takes connections"
