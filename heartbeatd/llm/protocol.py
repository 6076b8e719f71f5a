"""Builds the JSON request for every backend, and strictly parses the reply."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from heartbeatd.base.text import cut
from heartbeatd.domain import Lesson, Memory, QueuedItem, WatchHit

_MAX_WATCHES = 10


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
    labels: Sequence[Lesson] = (),
    memories: Sequence[Memory] = (),
) -> str:
    """Build the request. Items are in arrival order and carry no verdict, so audit samples blend in."""

    def local(instant: float) -> str:
        return datetime.fromtimestamp(instant, zone).isoformat(timespec="seconds")

    def described(queued: QueuedItem) -> dict[str, object]:
        item, told = queued.item, (last_told or {}).get(queued.id)
        text = cut(item.text, text_limit)
        where_known = {
            "from_name": item.sender_name,
            "bulk": item.bulk,
            "unverified": item.unverified,
            "attachments": item.attachments,
            "degraded": item.degraded,
            "severe": item.severe,
            "rule": queued.rule_hit and queued.why,
            "watches": [_watch(hit) for hit in queued.watches[:_MAX_WATCHES]],
            "match": queued.match_text not in text and queued.match_text,
            "age": queued.age_if_late(now),
            "last_told": told and {"at": local(told[0]), "message": told[1]},
        }
        return {
            "id": str(queued.id),
            "source": queued.source,
            "from": item.sender,
            "subject": item.subject,
            "text": text,
            "at": local(item.at.timestamp() if item.at else queued.seen_at),
            "url": item.url,
            "to_me": item.to_me,
            **({} if item.read is None else {"read": item.read}),
            **{name: value for name, value in where_known.items() if value},
        }

    items = [described(queued) for queued in sorted(batch, key=lambda queued: queued.id)]
    body = {"seat": batch[0].seat, "key": key, "now": local(now), "items": items}
    marked = [{"label": one.label, "from": one.sender, "subject": cut(one.subject, 120)} for one in labels]
    told = [
        {
            "at": local(m.at),
            "from": cut(m.sender, 80),
            "subject": cut(m.subject, 80),
            "message": cut(m.message, 240),
        }
        for m in memories
    ]
    given = {"sources": sources, "labels": marked, "lately_told": told}
    extras = {name: value for name, value in given.items() if value}
    return json.dumps(body | extras, ensure_ascii=False, separators=(",", ":"))


def _watch(hit: WatchHit) -> dict[str, object]:
    fields = {"id": hit.id, "for": hit.what, "note": hit.note, "set_by": hit.made_by, "doubt": hit.doubt}
    return {name: value for name, value in fields.items() if value}


def answers(text: str, shape: type[AnswerT]) -> dict[str, AnswerT] | None:
    """Return the valid verdicts by id, or None if the reply is not the protocol's JSON.

    A verdict that is malformed or has a duplicate id is left out, and its item counts as omitted.
    """
    try:
        reply = json.loads(_strip_code_fence(text))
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
    """Return whether an outside agent's reply is prose, as opposed to broken JSON or an error page."""
    return bool(text.strip()) and not re.match(r"[{<]|\[\s*[]{\"]|null$", _strip_code_fence(text))


def _strip_code_fence(text: str) -> str:
    """Extract JSON from a code block, which models sometimes surround with prose."""
    if not text.lstrip().startswith("{"):
        text = next((block for block in text.split("```")[1::2] if '"verdicts"' in block), text)
    return text.strip().strip("`").removeprefix("json").strip()
