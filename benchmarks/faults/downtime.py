"""The daemon is down for two weeks, in which every cursor that can expire does."""

from benchmarks.faults.stage import KINDS, Stage
from heartbeatd.base.units import DAY

_DOWN_FOR = 14 * DAY
_EXPIRING = {
    "gmail": ("expire_history", "history_expired"),
    "calendar": ("expire_tokens", "sync_token_expired"),
    "drive": ("expire_tokens", "page_token_rejected"),
    "outlook": ("expire_links", "sync_token_expired"),
}
"""The fake's method, and the event in the daemon's log."""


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
        expiring = {kind: _EXPIRING[kind] for kind in kinds if kind in _EXPIRING}
        for kind, (method, _) in expiring.items():
            getattr(stage.worlds[kind].server, method)()
        before = len(stage.phone.messages)
        stage.start().wait_for("ready")
        caught_up, result = stage.settle(), stage.reckon()
        if unnoticed := [k for k, (_, event) in expiring.items() if not stage.daemon.logged(event, source=k)]:
            result["faults"]["cursor_did_not_expire"] = unnoticed
        return result | {"caught_up_seconds": caught_up, "messages": len(stage.phone.messages) - before}
