"""Lists the names that other programs rely on. It runs on the released code and on today's."""

import ast
import json
from pathlib import Path
from unittest.mock import AsyncMock, patch

import anyio

import heartbeatd
import heartbeatd_adapters
from tests.released.scene import Scene
from tests.support import cli
from tests.support.rig import Rig

COMMANDS = (
    "status",
    "items",
    "why 15",
    "journal threshold",
    "config history",
    "config show 1",
    "report",
    "report --by source",
    "tune",
    "price",
    "price --from-ledger",
    "replay",
    "check",
    "try http",
    "try threshold",
)
LEVELS = {"debug", "info", "warning", "error"}
HEALTH_EVENTS = {
    f"{part}_{change}"
    for part in ("source", "expect_every", "triage", "agent", "audit", "notify", "daemon")
    for change in ("failing", "recovered")
} | {"seat_failing"}
"""The health module builds these names at run time, so they cannot be read from the source."""


def json_keys(folder):
    """Run each command on the released database, and return the paths of the keys that it prints."""
    rig = Rig(folder, [])
    try:
        Scene(rig).restore()
        anyio.run(_upgrade, rig)
        return {command: sorted(set(paths(rig.json(*command.split())))) for command in COMMANDS}
    finally:
        anyio.run(rig.aclose)


async def _upgrade(rig):
    """Start and stop the daemon without letting it work, so that what is pending and failing stays so."""
    with patch.object(rig, "run", AsyncMock()):
        await rig.start()
    await rig.stop()


def reload_keys(folder):
    (config := folder / "config.toml").write_text('[daemon]\nstate_dir = "state"\n')
    with cli.Daemon(config) as daemon:
        daemon.wait_for("ready")
        return sorted(paths(json.loads(cli.heartbeatd("reload", "--json", "-c", config).out)))


def paths(value, prefix=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{prefix}.{key}"
            yield from paths(inner, f"{prefix}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from paths(inner, f"{prefix}[]")


def log_events():
    """Return the first argument of every call of the log. A table that it is looked up in counts whole."""
    events = set(HEALTH_EVENTS)
    folders = [Path(package.__file__).parent for package in (heartbeatd, heartbeatd_adapters)]
    for file in (file for folder in folders for file in folder.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        tables = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
        for node in nodes:
            if isinstance(node, ast.Call) and node.args and _is_log(node.func):
                events.update(_names(node.args[0], tables))
    return events


def _is_log(node):
    match node:
        case ast.IfExp(body=method):
            return _is_log(method)
        case ast.Attribute(value=logger, attr=level):
            return level in LEVELS and ast.unparse(logger) in ("log", "structlog.get_logger()")
    return False


def _names(node, tables):
    match node:
        case ast.Constant(value=name):
            return [name]
        case ast.IfExp(body=one, orelse=other):
            return _names(one, tables) + _names(other, tables)
        case ast.Subscript(value=ast.Name(id=table)):
            return ast.literal_eval(tables[table]).values()
    raise AssertionError(f"cannot tell which event `{ast.unparse(node)}` is; write its name in the call")
