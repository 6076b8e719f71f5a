"""Matches each source of a config to its stored place, so that an edit, a move or a rename keeps it."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from pydantic import ValidationError

from heartbeatd.adapter import Settings
from heartbeatd.config.files import ConfigError, ConfigFile, parse_config_file
from heartbeatd.config.model import DEFAULT_SEAT, Config, Source
from heartbeatd.config.tables import SourceKeys
from heartbeatd.store import configs, sources
from heartbeatd.store.sources import Listing, Place

Table = Mapping[str, Any]


def listings(db: Connection, config: Config) -> list[Listing]:
    """List the config's sources, each with the place that it continues or the gap that it leaves."""
    free = {place.id: place for place in _stored(db)}
    sources.save_written(db, free.values())
    tables = defaultdict[str, tuple[ConfigFile, Table]](lambda: (config.files[0], {}))  # for a replay's own
    tables.update({name: (file, table) for file, name, table in _tables(config)})
    folders = configs.folders(db) - {config.path.parent}
    wanted = {name: _listing(source, tables[name][1]) for name, source in config.sources.items()}
    alike = defaultdict[str, list[Place]](list)
    for place in free.values():
        alike[place.name].append(place)
        alike[place.written].append(place)

    def watches_the_same(new: Listing, old: Place) -> bool:
        if old.identity == new.identity:
            return True
        file, table = tables[new.name]
        beside = os.path.relpath(file.path.parent, config.path.parent)
        return any(old.identity == _identity_in(config.sources[new.name], table, f / beside) for f in folders)

    def unchanged(new: Listing, old: Place) -> bool:
        its_own = old.seat == new.seat or old.written == new.written  # the latter was given to this seat
        return old.name == new.name and its_own and watches_the_same(new, old)

    def renamed(new: Listing, old: Place) -> bool:
        return (old.seat, old.written) == (new.seat, new.written) and watches_the_same(new, old)

    def edited(new: Listing, old: Place) -> bool:
        same = (old.name, old.seat, old.kind) == (new.name, new.seat, new.kind)
        return same and config.sources[new.name].settings.keeps_cursor

    def claim(fits: Callable[[Listing, Place], bool], *, active: bool) -> None:
        for name, new in wanted.items():
            for old in () if new.row else (*alike[name], *alike[new.written]):
                if old.id in free and old.active == active and fits(new, old):
                    del free[old.id]
                    wanted[name] = new._replace(row=old.id, edited=old.identity != new.identity)
                    break

    for active in (True, False):
        for fits in (unchanged, renamed, edited):
            claim(fits, active=active)
    dropped = [place for place in free.values() if place.active]
    return [new if new.row else new._replace(gap_since=_gap(new, dropped)) for new in wanted.values()]


def require_same_seats(db: Connection, config: Config) -> None:
    """Refuse a config in which a source would fall to the top-level seat because its seat's table is gone."""
    unseated = [
        (file, name, _written(table))
        for file, name, table in _tables(config)
        if file is not config.files[0] and "seat" not in table and config.sources[name].seat == DEFAULT_SEAT
    ]
    places = _stored(db) if unseated else []
    settled = {place.name for place in places if place.active and place.seat == DEFAULT_SEAT}
    for old in (place for place in places if place.seat != DEFAULT_SEAT):
        for file, name, written in unseated:
            is_it = old.name == name or (old.written == written and old.seat not in config.seats)
            if is_it and name not in settled:
                raise ConfigError(
                    f"{file.path}: sources.{name}: it belongs to seat {old.seat}, which this file no longer "
                    f"defines; put [seats.{old.seat}] back, remove the source, or say whose it is, "
                    f'as in seat = "{DEFAULT_SEAT}"'
                )


def _gap(new: Listing, dropped: list[Place]) -> float | None:
    """Return the time up to which the source that this one replaces had read, if there is one."""
    same_name = [old for old in dropped if (old.seat, old.name) == (new.seat, new.name)]
    replaced = same_name or [old for old in dropped if (old.seat, old.kind) == (new.seat, new.kind)]
    return min((old.covered_until for old in replaced), default=None)


def _stored(db: Connection) -> list[Place]:
    """Return the stored places. Format 1 kept no hash of their keys, so that comes from the old configs."""
    places = sources.places(db)
    unknown = {place.name for place in places if not place.written}
    written: dict[str, str] = {}
    for _, path, raw in configs.replaced_files(db) if unknown else ():
        for name, table in parse_config_file(Path(path), raw).tables.get("sources", {}).items():
            if name in unknown:
                written.setdefault(name, _written(table))
    return [place._replace(written=place.written or written.get(place.name, "unknown")) for place in places]


def _tables(config: Config) -> Iterator[tuple[ConfigFile, str, Table]]:
    for file in config.files:
        for name, table in file.tables.get("sources", {}).items():
            yield file, name, table


def _listing(source: Source, table: Table) -> Listing:
    identity = _identity(source, source.settings)
    return Listing(source.name, identity, source.seat, source.keys.kind, source.keys.paused, _written(table))


def _identity(source: Source, settings: Settings) -> str:
    return _hash(f"{source.keys.kind} {settings.identity()}")


def _identity_in(source: Source, table: Table, folder: Path) -> str | None:
    """Return the identity that a source had while its file was in `folder`."""
    with suppress(ValidationError):
        return _identity(source, source.settings.model_validate(_own(table), context={"folder": folder}))
    return None


def _own(table: Table) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in SourceKeys.model_fields}


def _written(table: Table) -> str:
    """Hash the keys that say what is read, and with which credential. Identities leave out too much."""
    return _hash(
        json.dumps([table.get("kind"), table.get("secret"), _own(table)], sort_keys=True, default=str)
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
