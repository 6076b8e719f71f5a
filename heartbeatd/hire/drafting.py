"""Asks a model for a draft, and retries once if it is invalid."""

import json
import re
import uuid
from dataclasses import asdict, dataclass, field

from heartbeatd.base.clock import Clock
from heartbeatd.base.errors import Failure
from heartbeatd.base.secrets import scrub
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Config, Seat
from heartbeatd.hire.brief import Brief
from heartbeatd.hire.draft import Invalid, checked, composed, refuse_inventions
from heartbeatd.hire.prompt import system_text
from heartbeatd.llm.backend import Block, MaybeBilled, Prompt
from heartbeatd.llm.backends import open_backend
from heartbeatd.llm.pool import BackendPool
from heartbeatd.llm.prices import Prices

_ATTEMPTS = 2
_MAX_TOKENS = 4096
_MAX_NAMES = 200
_FENCED = re.compile(r"^```\w*\s*?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@dataclass
class Drafted:
    text: str | None = None
    why_not: str = ""
    costs: list[float | None] = field(default_factory=list)
    """The cost of each call that may have been billed, or None where it is unknown."""


def drafter(seat: Seat) -> BackendConfig | None:
    """Choose a backend without tools, since one that can act would take the sentence as an order."""
    return next(
        (backend for backend in (seat.agent, seat.audit, seat.triage) if backend.traits.tool_less), None
    )


async def draft_with(backend: BackendConfig, brief: Brief, config: Config, seat: Seat) -> Drafted:
    drafted, prices, backends = Drafted(), Prices.of(config), BackendPool(open_backend, Clock())
    system = (Block(system_text()),)
    taken = [name for name, source in config.sources.items() if source.seat == seat.name][:_MAX_NAMES]
    request = asdict(brief) | {"names_taken": taken}
    try:
        for _ in range(_ATTEMPTS):
            prompt = Prompt(
                model=backend.model,
                system=system,
                request=json.dumps(request, ensure_ascii=False),
                key=uuid.uuid4().hex,
                schema=None,
                max_tokens=_MAX_TOKENS,
            )
            reply = await backends.ask(backend, prompt)
            drafted.costs.append(prices.of_reply(reply, prompt.model))
            if reply.unusable:
                drafted.why_not = f"The model {reply.unusable}"
                break
            written = "\n".join(_FENCED.findall(reply.text)) or reply.text
            try:
                draft = checked(composed(written, brief, config, seat.name), config)
                refuse_inventions(draft)
            except Invalid as invalid:
                drafted.why_not = f"The model's draft was still invalid after one correction: {invalid}"
                request |= {"previous": written, "problems": str(invalid).splitlines()}
            else:
                return Drafted(draft.text, costs=drafted.costs)
    except Failure as failure:
        drafted.why_not = f"The model failed: {scrub(str(failure))}"
        if isinstance(failure, MaybeBilled):
            drafted.costs.append(None)
    finally:
        await backends.close_all()
    return drafted
