"""Finishes the work of a source or seat that has left the config, under the last config that had it."""

from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.config.files import ConfigError, parse_config_file
from heartbeatd.config.load import Loader
from heartbeatd.config.model import DEFAULT_SEAT, Config
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.store import configs, queue
from heartbeatd.store.failures import Subject


async def adopt_orphans(runtime: Runtime, health: Health) -> None:
    owners = await runtime.store.read(queue.owners_of_work)

    def orphaned(seat: str, source: str) -> bool:
        return seat not in runtime.seats or bool(source and source not in runtime.sources)

    for seat, source in owners:
        if orphaned(seat, source):
            group, name = ("sources", source) if seat in runtime.seats else ("seats", seat)
            if earlier := await runtime.store.read(_last_config_with, group, name):
                runtime.recall(earlier)
    for seat in {seat for seat, _ in owners} - runtime.seats.keys():
        stranded = NeedsOperator(
            f"seat {seat} has undelivered items, but is no longer in the config; "
            f"put it back, or run `heartbeatd seat erase {seat}` and reload"
        )
        await health.failing(DEFAULT_SEAT, Subject("seat", seat), stranded)


def _last_config_with(db: Connection, group: str, name: str) -> Config | None:
    with suppress(ConfigError):  # such as a context file that has gone since
        for version, path, raw in configs.replaced_files(db):
            if name in parse_config_file(Path(path), raw).tables.get(group, ()):
                files = [
                    parse_config_file(Path(file.path), file.raw) for file in configs.files_of(db, version)
                ]
                return Loader(files, adapters=False).load()
    return None
