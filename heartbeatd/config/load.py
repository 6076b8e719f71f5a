"""Turns the config files into a `Config`, or a `ConfigError` that lists what is wrong."""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import ValidationError

from heartbeatd.adapter import Adapter, Settings
from heartbeatd.base.fields import Table
from heartbeatd.base.senders import matches_no_sender
from heartbeatd.base.text import unknown
from heartbeatd.config.backends import BackendConfig, Price
from heartbeatd.config.files import (
    ConfigError,
    ConfigFile,
    default_state_dir,
    included_paths,
    read_config_file,
    read_text,
)
from heartbeatd.config.kinds import adapter_type, installed_kinds, is_pushed_to
from heartbeatd.config.model import DEFAULT_SEAT, Config, Seat, Source
from heartbeatd.config.problems import Problems
from heartbeatd.config.tables import Agent, Audit, Budget, Daemon, Notify, Route, Rules, SourceKeys, Triage

TableT = TypeVar("TableT", bound=Table)

_SEAT_TABLES: dict[str, type[Table]] = {
    "rules": Rules,
    "triage": Triage,
    "agent": Agent,
    "audit": Audit,
    "budget": Budget,
    "notify": Notify,
}
_GROUPS = ("seats", "sources", "prices")
_PERSONAL = {"notify": {"urls"}, "triage": {"about"}, "agent": {"context"}, "audit": {"context"}}
_FOR_ALL_SEATS = {"agent": "shared_context", "budget": "total_daily_usd"}
_KINDS_WITH_ADDRESSES = ("calendar", "drive", "feed", "files", "github", "gmail", "imap", "slack")
"""Their senders are addresses or prefixed ids, if they have any. A row's sender can be any word."""
_BACKEND_KEYS = {*BackendConfig.model_fields, "simple_model"}


class _Written(NamedTuple):
    file: ConfigFile
    place: str
    keys: dict[str, Any]


def load_config(path: Path, *, adapters: bool = True) -> Config:
    """Load the config, reading no secret. Without `adapters`, skip SDK imports and sources' own keys."""
    try:
        main = read_config_file(path)
    except ConfigError as error:
        with suppress(OSError):
            if not path.exists():
                raise ConfigError(f"{error}; `heartbeatd init` writes one, and -c names another") from None
        raise
    return Loader([main, *map(read_config_file, included_paths(main))], adapters).load()


class Loader:
    def __init__(self, files: list[ConfigFile], adapters: bool) -> None:
        self.files = files
        self.adapters = adapters
        self.problems = Problems()
        self.tables: dict[str, _Written] = {}
        self.groups: dict[str, dict[str, _Written]] = {group: {} for group in _GROUPS}
        self.texts: dict[Path, str] = {}
        self.contexts: dict[tuple[Path, ...], str] = {}

    def load(self) -> Config:
        main = self.files[0]
        for file in self.files:
            self._gather(file)
        written = {name: _Written(main, name, {}) for name in ("daemon", *_SEAT_TABLES)} | self.tables
        daemon = self._validate(Daemon, written["daemon"]) or Daemon()
        base = {name: self._validate(model, written[name]) or model() for name, model in _SEAT_TABLES.items()}
        seats = {DEFAULT_SEAT: self._seat(DEFAULT_SEAT, base, written["agent"])}
        for name, entry in self.groups["seats"].items():
            seats[name] = self._seat(name, self._overridden(base, entry), entry)
        sources = {name: self._source(name, entry, seats) for name, entry in self.groups["sources"].items()}
        prices = {name: self._validate(Price, entry) for name, entry in self.groups["prices"].items()}
        self.problems.raise_any()
        config = Config(
            files=tuple(self.files),
            context_files=tuple(self.texts),
            daemon=daemon,
            state_dir=daemon.state_dir or default_state_dir(main.path),
            zone=ZoneInfo(daemon.timezone) if daemon.timezone else tzlocal.get_localzone(),
            prices={name: price for name, price in prices.items() if price},
            seats=seats,
            sources={name: source for name, source in sources.items() if source},
        )
        self._require_delivery(config)
        self._require_a_way_in(config)
        if self.adapters:  # not for an earlier config, whose queued items must still be delivered
            self._require_rules_that_can_match(config)
        self.problems.raise_any()
        return config

    def _gather(self, file: ConfigFile) -> None:
        included = file is not self.files[0]
        for name, value in file.tables.items():
            if name not in (valid := ("include", "daemon", *_SEAT_TABLES, *_GROUPS)):
                self.problems.add(file.path, name, unknown("table", name, valid))
            elif included and name in ("include", "daemon"):
                self.problems.add(file.path, name, f"this belongs in {self.files[0].path.name}")
            elif included and name in _SEAT_TABLES and "seats" in file.tables:
                self.problems.add(
                    file.path, name, f"this would apply to every seat; write [seats.NAME.{name}]"
                )
            elif name in _GROUPS and isinstance(value, dict):
                for member, keys in value.items():
                    self._define(self.groups[name], member, _Written(file, f"{name}.{member}", keys))
            elif name != "include":
                self._define(self.tables, name, _Written(file, name, value))

    def _define(self, among: dict[str, _Written], name: str, entry: _Written) -> None:
        group = entry.place.partition(".")[0]
        if not isinstance(entry.keys, dict):
            example = f"{group}.NAME" if group in _GROUPS else group
            self._complain(entry, f"expected a table, under a heading like [{example}]")
        elif name in among:
            self._complain(entry, f"it is also in {among[name].file.path}; keep one")
        elif group in ("seats", "sources") and not re.fullmatch(r"\w[\w.@+ -]*", name):
            self._complain(entry, 'name it with letters, digits, "-" and "_"')
        elif group == "seats" and name == DEFAULT_SEAT:
            self._complain(entry, "that name is taken by the top-level tables; choose another")
        else:
            among[name] = entry

    def _overridden(self, base: dict[str, Table], seat: _Written) -> dict[str, Table]:
        tables = {}
        for name in seat.keys.keys() - _SEAT_TABLES.keys():
            self._complain(seat, unknown("key", name, _SEAT_TABLES), key=name)
        for name, model in _SEAT_TABLES.items():
            own = seat.keys.get(name, {})
            if not isinstance(own, dict):
                self._complain(seat, f"expected keys, such as {name}.KEY = VALUE", key=name)
                own = {}
            if (key := _FOR_ALL_SEATS.get(name)) in own:
                self._complain(seat, f"this is for all seats; move it to [{name}]", key=f"{name}.{key}")
            inherited = _inherited(name, base[name], own)
            if own or inherited.keys() != base[name].model_fields_set:
                entry = _Written(seat.file, f"{seat.place}.{name}", inherited | own)
                tables[name] = self._validate(model, entry) or model()
        return base | tables

    def _seat(self, name: str, tables: dict[str, Any], entry: _Written) -> Seat:
        agent: Agent = tables["agent"]
        return Seat(
            name=name,
            shared_context=self._context(agent.shared_context, self.tables.get("agent", entry)),
            context=self._context(agent.context, entry),
            audit_context=self._context(tables["audit"].context, entry),
            **tables,
        )

    def _context(self, paths: tuple[Path, ...], entry: _Written) -> str:
        if paths not in self.contexts:
            for path in paths:
                try:
                    self.texts[path] = read_text(path)[1].replace("\r\n", "\n").strip()
                except ConfigError as error:
                    self._complain(entry, f"context file {error}")
            self.contexts[paths] = "\n\n".join(filter(None, map(self.texts.get, paths)))
        return self.contexts[paths]

    def _source(self, name: str, entry: _Written, seats: dict[str, Seat]) -> Source | None:
        common = {key: value for key, value in entry.keys.items() if key in SourceKeys.model_fields}
        own = {key: value for key, value in entry.keys.items() if key not in common}
        keys = self._validate(SourceKeys, entry._replace(keys=common))
        settings = self._settings(str(common.get("kind", "")).strip().lower(), entry._replace(keys=own))
        seat = keys and self._seat_of(keys, entry, seats)
        if not keys or not seat or settings is None:
            return None
        if self.adapters and keys.unanswered_after and adapter_type(keys.kind).answered is Adapter.answered:
            self._complain(entry, f"a {keys.kind} source cannot tell if you replied", key="unanswered_after")
        rules = seat.rules
        if keys.rules.model_fields_set:
            rules = rules.model_copy(update={key: getattr(rules, key) + more for key, more in keys.rules})
        route: Route | None = keys.notify and seat.notify.model_copy(update=_set_keys(keys.notify))
        return Source(name=name, seat=seat.name, keys=keys, settings=settings, rules=rules, route=route)

    def _settings(self, kind: str, entry: _Written) -> Settings | None:
        if not self.adapters or not kind:
            return Settings()
        try:
            model: type[Settings] = adapter_type(kind).settings_type
        except KeyError:
            self._complain(entry, unknown("kind", kind, installed_kinds().names), key="kind")
        except ImportError as error:
            self._complain(entry, f"its adapter cannot be loaded ({error}); reinstall it", key="kind")
        else:
            return self._validate(model, entry, also=SourceKeys.model_fields)
        return None

    def _seat_of(self, keys: SourceKeys, entry: _Written, seats: dict[str, Seat]) -> Seat | None:
        """Find a source's seat. It defaults to its file's seat, so a missing key cannot misroute items."""
        beside = [] if entry.file is self.files[0] else list(entry.file.tables.get("seats", ()))
        if not keys.seat and len(beside) > 1:
            self._complain(entry, f'its file has several seats; say which, as in seat = "{beside[0]}"')
            return None
        name = keys.seat or (str(beside[0]) if beside else DEFAULT_SEAT)
        if name not in seats:
            self._complain(entry, unknown("seat", name, seats), key="seat")
        return seats.get(name)

    def _require_delivery(self, config: Config) -> None:
        routed: dict[str, bool] = {}
        for source in config.sources.values():
            routed[source.seat] = routed.get(source.seat, True) and bool(source.route and source.route.urls)
        for name, entry in self.groups["seats"].items():
            seat = config.seats[name]
            if not (seat.notify.urls or seat.agent.tells_the_owner or routed.get(name)):
                self._complain(entry, 'this seat has no way to deliver; add notify.urls = ["ntfy://TOPIC"]')

    def _require_a_way_in(self, config: Config) -> None:
        for name, source in config.sources.items():
            if self.adapters and is_pushed_to(source.keys.kind):
                entry = self.groups["sources"][name]
                if not source.keys.secret:
                    self._complain(entry, 'pushes need a secret; add secret = { env = "HOOK_SECRET" }')
                if not config.daemon.listen:
                    self._complain(entry, 'pushes need a port; add listen = "127.0.0.1:8787" to [daemon]')

    def _require_rules_that_can_match(self, config: Config) -> None:
        """Refuse a bare name as a sender, unless a source under that rule can have such senders."""
        possible: set[tuple[str, str]] = set()
        impossible: dict[tuple[str, str], str] = {}
        for source in config.sources.values():
            for rule in source.rules.bare_names():
                if source.keys.kind in _KINDS_WITH_ADDRESSES:
                    impossible.setdefault(rule, source.name)
                else:
                    possible.add(rule)
        for (key, name), first in impossible.items():
            if (key, name) not in possible:
                entry, prefix = self._where_written(config.sources[first], key, name)
                self._complain(entry, matches_no_sender(name), key=f"{prefix}{key}")

    def _where_written(self, source: Source, key: str, pattern: str) -> tuple[_Written, str]:
        """Return the table that gives a source this rule, and the path from there to its rules."""
        seat = self.groups["seats"].get(source.seat)
        if pattern in getattr(source.keys.rules, key):
            return self.groups["sources"][source.name], "rules."
        return (seat, "rules.") if seat and key in seat.keys.get("rules", {}) else (self.tables["rules"], "")

    def _validate(self, model: type[TableT], entry: _Written, also: Collection[str] = ()) -> TableT | None:
        context = {"folder": entry.file.path.parent, "secrets": entry.file.secrets}
        try:
            return model.model_validate(entry.keys, context=context)
        except ValidationError as error:
            self.problems.add_invalid(entry.file.path, entry.place, model, error, also)
            return None

    def _complain(self, entry: _Written, message: str, key: str = "") -> None:
        self.problems.add(entry.file.path, f"{entry.place}.{key}" if key else entry.place, message)


def _set_keys(table: Table) -> dict[str, Any]:
    return {key: getattr(table, key) for key in table.model_fields_set}


def _inherited(name: str, base: Table, own: dict[str, Any]) -> dict[str, Any]:
    """Return the top-level keys that a seat inherits: none that is personal or for another backend."""
    withheld = _PERSONAL.get(name, set())
    if isinstance(base, BackendConfig):
        acts_for_the_owner = name == "agent" and base.traits.can_act
        if acts_for_the_owner or str(own.get("kind", base.kind)).strip().lower() != base.kind:
            withheld = withheld | _BACKEND_KEYS
        elif any(key in own and own[key] != getattr(base, key) for key in ("base_url", "command")):
            withheld = withheld | {"api_key", "env", "workspace"}
        elif "api_key" in own:
            withheld = withheld | {"workspace"}
    return {key: value for key, value in _set_keys(base).items() if key not in withheld}
