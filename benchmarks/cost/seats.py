"""Configs with Haiku triage and an Opus agent, and a backtest of one. No model is called."""

from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit

from heartbeatd.config.load import load_config
from heartbeatd.config.model import Config
from heartbeatd.replay.backtest import backtest
from heartbeatd.replay.polls import polls_for
from heartbeatd.replay.scores import Result, score
from heartbeatd.replay.trace import Arrival

PREFIX = 30_000
NOWHERE = {"kind": "anthropic", "base_url": "http://127.0.0.1:9", "api_key": "dummy"}
UNCACHED = {"kind": "openai", "model": "claude-opus-5-5"}
"""The same model at the same prices, through a backend that has no cache."""


def write_context(folder: Path, name: str, tokens: int) -> str:
    (folder / f"{name}.md").write_text(name.ljust(tokens * 4, "."))
    return f"{name}.md"


def one_seat(prefix: int = PREFIX, *, agent: dict[str, object] | None = None, **tables: object) -> Config:
    with TemporaryDirectory() as folder:
        context = write_context(Path(folder), "context", prefix)
        return _load(Path(folder), (agent or {}) | {"context": context}, **tables)


def acting_seat(*, screen: bool) -> Config:
    """Its agent is a webhook, which has no price, and Opus with no context is its reviewer."""
    return one_seat(agent={"kind": "webhook", "url": NOWHERE["base_url"]}, audit=NOWHERE | {"screen": screen})


def many_seats(names: list[str], shared: int) -> Config:
    """Each has a source of its own name."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        seats = {
            name: {
                "agent": {"context": write_context(folder, name, PREFIX - shared)},
                "notify": {"urls": "x://"},
            }
            for name in names
        }
        sources = {name: {"kind": "gmail", "seat": name} for name in names}
        agent = {"shared_context": write_context(folder, "shared", shared)}
        return _load(folder, agent, seats=seats, sources=sources)


def run(config: Config, arrivals: list[Arrival], seed: int, *, every: float = 60, until: float = 0) -> Result:
    return score(config, backtest(config, polls_for(config, arrivals, every=every), seed=seed, until=until))


def _load(folder: Path, agent: dict[str, object], **tables: object) -> Config:
    daemon = {"state_dir": "state", "timezone": "UTC"}
    path = folder / "config.toml"
    path.write_text(tomlkit.dumps({"daemon": daemon, "triage": NOWHERE, "agent": NOWHERE | agent, **tables}))
    return load_config(path, adapters=False)
