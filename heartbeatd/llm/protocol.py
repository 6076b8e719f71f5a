"""The JSON that goes to every backend, and the strict reading of what comes back."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from heartbeatd.base.text import cut
from heartbeatd.domain import QueuedItem


class _Answer(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    id: str | int


class TriageAnswer(_Answer):
    wake: bool
    confidence: float = Field(ge=0, le=1)
    hard: bool = True
    why: str = ""


class AgentAnswer(_Answer):
    needed: bool
    message: str | None = None


AnswerT = TypeVar("AnswerT", bound=_Answer)


def _schema(**fields: str) -> dict[str, Any]:
    def closed(properties: dict[str, Any]) -> dict[str, Any]:
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    verdict = closed({name: {"type": kind} for name, kind in fields.items()})
    return closed({"verdicts": {"type": "array", "items": verdict}})


TRIAGE_SCHEMA = _schema(id="string", why="string", wake="boolean", confidence="number", hard="boolean")
AGENT_SCHEMA = _schema(id="string", needed="boolean", message="string")


def request(
    batch: Sequence[QueuedItem],
    *,
    key: str,
    now: float,
    zone: tzinfo,
    text_limit: int,
    sources: Mapping[str, Mapping[str, object]] | None = None,
    last_told: Mapping[int, tuple[float, str]] | None = None,
) -> str:
    """In order of arrival, and with no word of how an item got here, so that a sample looks like the rest."""

    def local(instant: float) -> str:
        return datetime.fromtimestamp(instant, zone).isoformat(timespec="seconds")

    def described(queued: QueuedItem) -> dict[str, object]:
        item, told = queued.item, (last_told or {}).get(queued.id)
        where_known = {
            "from_name": item.sender_name,
            "bulk": item.bulk,
            "unverified": item.unverified,
            "attachments": item.attachments,
            "degraded": item.degraded,
            "age": queued.age_if_late(now),
            "last_told": told and {"at": local(told[0]), "message": told[1]},
        }
        return {
            "id": str(queued.id),
            "source": queued.source,
            "from": item.sender,
            "subject": item.subject,
            "text": cut(item.text, text_limit),
            "at": local(item.at.timestamp() if item.at else queued.seen_at),
            "url": item.url,
            "to_me": item.to_me,
            **({} if item.read is None else {"read": item.read}),
            **{name: value for name, value in where_known.items() if value},
        }

    items = [described(queued) for queued in sorted(batch, key=lambda queued: queued.id)]
    body = {"seat": batch[0].seat, "key": key, "now": local(now), "items": items}
    return json.dumps(
        body | ({"sources": sources} if sources else {}), ensure_ascii=False, separators=(",", ":")
    )


def answers(text: str, shape: type[AnswerT]) -> dict[str, AnswerT] | None:
    """The valid verdicts by id, or None if the reply is not the protocol's JSON at all.

    A verdict that is malformed, or whose id comes twice, is left out: its item counts as omitted.
    """
    try:
        reply = json.loads(_unfenced(text))
    except (ValueError, RecursionError):
        return None
    if not isinstance(reply, dict) or not isinstance(reply.get("verdicts"), list):
        return None
    verdicts = [verdict for verdict in reply["verdicts"] if isinstance(verdict, dict)]
    times_named = Counter(str(verdict.get("id")) for verdict in verdicts)
    valid = {}
    for verdict in verdicts:
        try:
            answer = shape.model_validate(verdict)
        except ValidationError:
            continue
        if times_named[str(answer.id)] == 1:
            valid[str(answer.id)] = answer
    return valid


def is_prose(text: str) -> bool:
    """Whether an outside agent's reply is words for the owner, not broken JSON or an error page."""
    return bool(text.strip()) and not re.match(r"[{<]|\[\s*[]{\"]|null$", _unfenced(text))


def _unfenced(text: str) -> str:
    """Models put JSON in a code block, sometimes with words around it."""
    if not text.lstrip().startswith("{"):
        text = next((block for block in text.split("```")[1::2] if '"verdicts"' in block), text)
    return text.strip().strip("`").removeprefix("json").strip()
