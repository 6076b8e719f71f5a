"""The daemon is down for two weeks, in which every cursor that can expire does."""

from benchmarks.faults.stage import KINDS, Stage
from heartbeatd.base.units import DAY

_DOWN_FOR = 14 * DAY
_EXPIRE = {"gmail": "expire_history", "calendar": "expire_tokens", "drive": "expire_tokens"}
"""The fake's method."""
_NOTICED = {"gmail": "history_expired", "calendar": "sync_token_expired", "drive": "page_token_rejected"}
"""The event in the daemon's log."""


def run(seed, size=1400, kinds=KINDS):
    """`size` is the number of items that arrive meanwhile."""
    with Stage(seed, kinds) as stage:
        stage.begin()
        stage.publish(2 * len(kinds))
        stage.settle()
        stage.daemon.kill()
        for _ in range(size):
            stage.pass_time(_DOWN_FOR / size)
            stage.publish(1, [kind for kind in kinds if kind != "webhook"])
        for kind in _EXPIRE.keys() & set(kinds):
            getattr(stage.worlds[kind].server, _EXPIRE[kind])()
        before = len(stage.phone.messages)
        stage.start().wait_for("ready")
        caught_up, result = stage.settle(), stage.reckon()
        if unnoticed := [k for k in _NOTICED.keys() & set(kinds) if not stage.daemon.logged(_NOTICED[k])]:
            result["faults"]["cursor_did_not_expire"] = unnoticed
        return result | {"caught_up_seconds": caught_up, "messages": len(stage.phone.messages) - before}
