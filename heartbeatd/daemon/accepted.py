"""Stores an accepted config, and the facts that commands need without loading it."""

from collections.abc import Iterator
from sqlite3 import Connection

from heartbeatd.config.model import Config
from heartbeatd.llm.prices import Prices
from heartbeatd.llm.prompts import agent_system, triage_prompt
from heartbeatd.reports import terms
from heartbeatd.reports.terms import PricedModel, Terms, tariff
from heartbeatd.store import access, configs, kv


def remember(db: Connection, config: Config, changes: list[str], now: float) -> int:
    """Store the config and return its version."""
    kv.put(db, kv.DAEMON, "timezone", config.daemon.timezone)
    kv.put(db, kv.DAEMON, "seats", list(config.seats))
    kv.put(db, kv.DAEMON, "dashboard", config.dashboard_url)
    kv.put(db, kv.DAEMON, "reload", None)
    for seat, its_terms in _terms(config):
        terms.save(db, seat, its_terms)
    for seat, its_access in _access(config).items():
        access.save(db, seat, its_access)
    files = [
        configs.StoredFile(str(file.path), file.raw, sorted(file.secrets), list(file.tables.get("seats", ())))
        for file in config.files
    ]
    return configs.record(db, files, changes, now)


def _access(config: Config) -> dict[str, access.Access]:
    found = {name: access.Access([], [], bool(seat.notify.urls)) for name, seat in config.seats.items()}
    for source in config.sources.values():
        sources, vips, _ = found[source.seat]
        sources += [source.name] * source.keys.agent
        vips += [vip for vip in source.rules.vips if vip not in vips]
    return found


def _terms(config: Config) -> Iterator[tuple[str, Terms]]:
    prices = Prices.of(config)
    written = {name: keys for file in config.files for name, keys in file.tables.get("seats", {}).items()}

    def priced(model: str, prompt_tokens: int) -> PricedModel | None:
        known = tariff(prices, model, prompt_tokens)
        return PricedModel(model, known) if known else None

    for name, seat in config.seats.items():
        instructions, brief = (len(block.text) for block in agent_system(seat, None))
        shared = (instructions + len(seat.shared_context)) // 4
        prefix = shared + (brief + len(seat.context)) // 4
        rubric = len(triage_prompt(seat, seat.triage.rubric, "", "", 0).system[0].text) // 4
        has_agent = seat.agent.traits.is_called
        yield (
            name,
            Terms(
                agent=priced(seat.agent.model, prefix) if has_agent else None,
                triage=priced(seat.triage.model, rubric) if seat.triage.traits.is_called else None,
                simple=priced(seat.agent.simple_model, prefix) if has_agent else None,
                prefix_tokens=prefix,
                shared_tokens=shared,
                rubric_tokens=rubric,
                keep_warm=seat.agent.keep_warm,
                audit_rate=seat.review_rate,
                audit_wait=seat.audit.wait,
                threshold=seat.triage.threshold,
                own_threshold="threshold" in written.get(name, {}).get("triage", {}),
            ),
        )
