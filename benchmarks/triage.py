"""Measures a triage backend: the share of labelled wakes that it catches, and the share of items it skips.

    python -m benchmarks.triage FILE... [-c CONFIG] [--seat NAME] [--yes]

A file is anything that `replay` reads. The backend is the config's `[triage]`, or the built-in one.
It runs in the daemon's pipeline with the rules, the agent, reviews and the budget off, so a doubt or an
unusable answer wakes, as it would in use. Intervals are 95% Wilson intervals.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from heartbeatd.base.text import unknown
from heartbeatd.cli.common import Refused
from heartbeatd.cli.replay import agree_to, may_go_on
from heartbeatd.config.files import ConfigError
from heartbeatd.config.load import load_config
from heartbeatd.config.model import DEFAULT_SEAT, Config
from heartbeatd.config.tables import Agent, Audit, Budget, Rules
from heartbeatd.domain import WAKING
from heartbeatd.llm.prices import Prices
from heartbeatd.replay.backtest import backtest, likely_bill
from heartbeatd.replay.files import read_trace
from heartbeatd.replay.live import Models
from heartbeatd.replay.polls import polls_for
from heartbeatd.replay.trace import ReplayError
from heartbeatd.reports.rates import wilson


def triage_alone(path: Path | None, name: str) -> Config:
    with NamedTemporaryFile(suffix=".toml") as empty:
        config = load_config(path or Path(empty.name), adapters=False)
    if name not in config.seats:
        raise Refused(unknown("seat", name, config.seats))
    no_caps = Budget(daily_usd=False, daily_calls=False, daily_triage_calls=False)
    seat = replace(
        config.seats[name], name=DEFAULT_SEAT, rules=Rules(), agent=Agent(), audit=Audit(), budget=no_caps
    )
    return replace(config, seats={DEFAULT_SEAT: seat}, sources={})


def measure(config: Config, path: Path, *, yes: bool) -> str:
    polls = polls_for(config, read_trace(path).arrivals)
    models = Models(Prices.of(config))
    if config.seats[DEFAULT_SEAT].triage.kind != "builtin":
        agree_to(likely := likely_bill(config, polls), yes=yes)
        if not yes:
            models.limit(likely, may_go_on)
    verdicts = [fate.verdict for fate in backtest(config, polls, models=models).fates]
    labels = [arrival.wake for poll in polls for arrival in poll.arrivals]
    recall = _share([verdict in WAKING for verdict, label in zip(verdicts, labels, strict=True) if label])
    skipped = _share([verdict not in WAKING for verdict in verdicts])
    return f"| {path.name} | {recall} | {skipped} | {verdicts.count('fail_open'):,} |"


def _share(outcomes: list[bool]) -> str:
    hits, total = sum(outcomes), len(outcomes)
    low, high = wilson(hits, total)
    return f"{hits / total:.1%} ({low:.1%} to {high:.1%}) of {total:,}" if total else "unknown"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("-c", "--config", type=Path)
    parser.add_argument("--seat", default=DEFAULT_SEAT)
    parser.add_argument("--yes", action="store_true", help="do not ask before spending")
    options = parser.parse_args(arguments)
    try:
        config = triage_alone(options.config, options.seat)
        print("| set | recall | skipped | failed open |\n| --- | --- | --- | --- |")
        for path in options.files:
            print(measure(config, path, yes=options.yes), flush=True)
    except (ConfigError, Refused, ReplayError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
