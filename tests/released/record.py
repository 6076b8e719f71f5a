"""Writes heartbeatd.db, config.toml and surface.json. It runs on the released code, and never on today's:

cd CHECKOUT_OF_bbf75c5
PYTHONPATH=.:adapters:tests/plugins:THIS_CHECKOUT python -m tests.released.record
"""

import json
import shutil
import sqlite3
from contextlib import aclosing, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
from structlog.testing import capture_logs

from heartbeatd import adapter
from heartbeatd.adapter import Transient
from tests.fakes.messages import error
from tests.fakes.server import HANG
from tests.released.scene import FOLDER, HERE, NEWS, STARTED, STOPPED, Scene
from tests.released.surface import json_keys, log_events, reload_keys
from tests.support.rig import BOSS, PHONE, Rig


async def live(rig):
    scene = Scene(rig)
    sources = {kind: dict(world.table) for kind, world in scene.worlds.items()}
    sources["files"]["path"] = f"{FOLDER}/inbox"
    sources["sql"]["url"] = f"sqlite:///{FOLDER}/tickets.db"
    sources["command"]["command"] = ["cat", "tickets.jsonl"]
    sources["diff"] = {"kind": "command", "command": ["cat", "page.txt"]}
    sources["threshold"] = sources["command"] | {
        "command": ["cat", "levels.jsonl"],
        "where": "level > 5",
        "repeat": "30d",
    }
    sources["webhook"] = {"kind": "webhook", "secret": "dummy-hook-secret"}
    rig.tables["sources"]["mail"]["every"] = "10s"
    scene.publish("before", STARTED)
    await rig.start(
        daemon={"listen": 20000},
        triage=scene.triage.config(),
        agent=scene.agent.config(),
        sources={
            name: table | ({} if name == "webhook" else {"every": "5m"}) for name, table in sources.items()
        },
    )

    async def mail(name, words="", wait="2m", **fields):
        rig.publish(f"mark-mail-{name} {words}", subject=name, **fields)
        while not (row := rig.db.execute("SELECT id FROM items WHERE subject = ?", (name,)).fetchone()):
            await rig.run("1s")
        await rig.run(wait)
        return row["id"]

    def command(*args):
        assert rig.cli(*args).status == 0

    scene.publish("told", NEWS)
    await rig.run("20m")
    command("feedback", await mail("told"), "useful")
    command("feedback", await mail("slept", "noise"), "noise")
    woken = await mail("woken", "noise")
    command("snooze", "--sender", "chatty@acme.example", "--for", "5h")
    await mail("snoozed", sender="chatty@acme.example")

    await rig.run(f"{STOPPED - rig.clock.now() - 720:.0f}s")
    scene.worlds["feed"].revoke()
    rig.send_faults[PHONE] = Transient("the phone is off")
    await mail("unsent")
    scene.agent.outage = error(529, "overloaded_error", "Overloaded")
    await mail("called")
    await mail("vip", "dull", sender=BOSS)
    await rig.reload(audit={"rate": 1})
    await mail("audit", "noise that matters")
    await rig.reload(audit={"rate": 0})
    await mail("waiting", wait="1s")
    scene.triage.outage = HANG
    with anyio.move_on_after(3):  # it is stopped during the call
        await mail("untriaged")
    command("wake", woken)
    await rig.stop()


async def record(folder, logs):
    async with aclosing(Rig(folder, logs)) as rig:
        await live(rig)
    with closing(sqlite3.connect(folder / "state/heartbeatd.db", isolation_level=None)) as db:
        db.execute("UPDATE config_files SET path = 'config.toml'")
        db.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM")
    shutil.copyfile(folder / "state/heartbeatd.db", HERE / "heartbeatd.db")
    shutil.copyfile(folder / "config.toml", HERE / "config.toml")


if __name__ == "__main__":
    with TemporaryDirectory() as folder, capture_logs() as logs:
        anyio.run(record, Path(folder), logs)
    with TemporaryDirectory() as folder, TemporaryDirectory() as another:
        keys = json_keys(Path(folder)) | {"reload": reload_keys(Path(another))}
    surface = {"adapter": sorted(adapter.__all__), "events": sorted(log_events()), "json": keys}
    (HERE / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")
