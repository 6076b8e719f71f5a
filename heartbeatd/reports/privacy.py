"""Decides what a model may be shown of a stored item."""

from sqlite3 import Connection

from heartbeatd.config.model import Source
from heartbeatd.domain import Item
from heartbeatd.gates.rules import apply_rules
from heartbeatd.store import mutes


def may_reach_a_model(db: Connection, source: Source | None, item: Item, now: float) -> bool:
    """Say whether today's rules, mutes and `agent` key let a model see an item. A lost source's may not."""
    if not (source and source.keys.agent):
        return False
    mute = next(map(str, mutes.covering(db, source.seat, item, now)), "")
    verdict = apply_rules(item, source, mute=mute)
    return not (verdict and verdict.name == "ignore")
