"""Prepares a seat's daily briefing ahead of its time, so that no slow source or model can make it late."""

import uuid
from dataclasses import dataclass
from sqlite3 import Connection

from heartbeatd.base.errors import Failure, Transient
from heartbeatd.base.logs import log
from heartbeatd.base.text import cut, without_links
from heartbeatd.base.units import MINUTE
from heartbeatd.config.model import Config, Seat
from heartbeatd.domain import BRIEFING, Item, Line, Notification, QueuedItem
from heartbeatd.gates import agent
from heartbeatd.llm import protocol
from heartbeatd.llm.client import ModelClient
from heartbeatd.llm.prompts import OPENING, agent_prompt
from heartbeatd.pipeline.jobs.follow_ups import FollowUps
from heartbeatd.pipeline.jobs.keep_warm import KeepWarm
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.scheduler import AT_ONCE, Stage
from heartbeatd.pipeline.sources.poll_buffer import PollBuffer
from heartbeatd.reports.brief import NOTHING, WATCHING, brief, paragraphs
from heartbeatd.reports.digest import Digest
from heartbeatd.store import kv, unanswered

_LEAD = 2 * MINUTE
"""The first half is for the sources, which may just have started, and the second for the agent."""
_MAX_REFRESHED = 30
_MAX_OPENING = 600


@dataclass
class _Draft:
    due: float
    send_at: float
    opening: str = ""


class Briefings:
    def __init__(
        self,
        runtime: Runtime,
        client: ModelClient,
        keep_warm: KeepWarm,
        follow_ups: FollowUps,
        polls: PollBuffer,
    ) -> None:
        self._runtime = runtime
        self._client = client
        self._keep_warm = keep_warm
        self._follow_ups = follow_ups
        self._polls = polls
        self._drafts: dict[str, _Draft] = {}

    async def prepare(self, seat: Seat, due: float) -> float | None:
        """Return when to call again, or None once the briefing that is due at this time should be sent."""
        runtime, now = self._runtime, self._runtime.clock.now()
        if now < (start := due if runtime.once else due - _LEAD):
            self._drafts.pop(seat.name, None)
            return start
        draft = self._drafts.get(seat.name)
        # A draft that is long overdue predates a suspend.
        if draft and draft.due == due and (runtime.once or now < draft.send_at + _LEAD):
            return draft.send_at if now < draft.send_at else None
        send_at = now if runtime.once else due if now <= due - _LEAD / 2 else now + _LEAD
        self._drafts[seat.name] = _Draft(due, send_at)
        await self._polls.flush()  # under `run --once`, it still holds what this run found
        for queued in await runtime.store.read(unanswered.of_seat, seat.name, now, _MAX_REFRESHED):
            if runtime.source_of(seat, queued.source):
                self._follow_ups.ask(queued.source, queued.id)
        runtime.scheduler.schedule(
            Stage.OPENING, seat.name, at=AT_ONCE if runtime.once else send_at - _LEAD / 2
        )
        return AT_ONCE if runtime.once else send_at

    def take_opening(self, seat: Seat) -> str:
        """Return the opening lines if they are ready. Any that come later are dropped."""
        return draft.opening if (draft := self._drafts.pop(seat.name, None)) else ""

    async def write_opening(self, name: str) -> None:
        """Ask a tool-less agent for the opening lines. It is asked only once, even across a restart."""
        runtime, now = self._runtime, self._runtime.clock.now()
        seat, draft = runtime.config.seats.get(name), self._drafts.get(name)
        if not (seat and draft and seat.agent.traits.tool_less):
            return
        if await runtime.store.read(kv.get, name, "opening") == draft.due:
            return
        if not (text := await runtime.store.read(_for_the_agent, runtime.config, seat, now)):
            return
        await runtime.store.write_unsynced(kv.put, name, "opening", draft.due)
        try:
            draft.opening = await self._ask(seat, text, now)
        except Failure as failure:
            log.info("opening_failed", seat=name, why=str(failure))

    async def _ask(self, seat: Seat, text: str, now: float) -> str:
        """Send the briefing as one item of the usual protocol, so that the cached prefix serves it too."""
        item, key = Item(id="", subject="Daily briefing", text=text), uuid.uuid4().hex
        batch = [QueuedItem(id=0, seat=seat.name, source=BRIEFING, route="", seen_at=now, item=item)]
        request = protocol.request(
            batch,
            key=key,
            now=now,
            zone=self._runtime.config.zone,
            text_limit=agent.TEXT_LIMIT,
            sources={BRIEFING: {"purpose": OPENING}},
        )
        prompt = agent_prompt(seat, seat.agent, seat.agent.model, request, key, 1, context=True)
        answer = await self._client.ask(seat, "briefing", seat.agent, prompt, batch)
        self._keep_warm.used(seat, answer.prefixes)
        (outcome,) = agent.read_reply(batch, answer.reply, outside=False)
        if outcome.decision == "bypassed":
            raise Transient(outcome.reason)
        return cut(without_links(outcome.reason), _MAX_OPENING)


def _for_the_agent(db: Connection, config: Config, seat: Seat, now: float) -> str:
    found = brief(db, config, seat.name, now, for_model=True)
    lines = [line.title or line.headline for line in _labelled(paragraphs(found, now))]
    if (held := found.held_back).summary:
        lines += [f"Held back: {held.summary}", *(() if seat.keeps_sleeps_private else held.lines)]
    return "\n".join(lines)


def _labelled(parts: dict[str, list[Line]]) -> list[Line]:
    return [
        line._replace(headline=f"{heading}: {line.headline}", title=line.title and f"{heading}: {line.title}")
        for heading, lines in parts.items()
        for line in lines
    ]


def briefing_note(
    db: Connection, config: Config, seat: str, now: float, opening: str, digest: Digest | None
) -> Notification:
    """Build the briefing, with the digest of the seat's own route inside it."""
    found = brief(db, config, seat, now)
    parts = paragraphs(found, now)
    # A short message loses its end. The watches are listed again tomorrow, and the digest is not.
    watching = _labelled({WATCHING: parts.pop(WATCHING, [])})
    held_back = [Line(f"Held back: {digest.summary}"), *digest.lines] if digest else []
    lines = _labelled(parts) + held_back + watching
    return Notification(
        seat=seat,
        kind="digest",
        created_at=now,
        title=f"heartbeatd briefing: {found.day:%A} {found.day.day} {found.day:%B}",
        preface=opening if lines else NOTHING,
        lines=lines,
    )
