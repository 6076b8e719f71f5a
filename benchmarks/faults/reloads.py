"""Reloads under load, good and bad. Each good one rebuilds every source and both backends."""

import signal
import time

import tomlkit

from benchmarks.faults.stage import KINDS, Stage

_BAD = (
    lambda good: good[: len(good) // 2] + '\n"',
    lambda good: "",
    lambda good: good.replace("batch_wait", "batch_weight"),
    lambda good: good.replace('"state"', '"elsewhere"'),
    lambda good: good + '\n[sources.broken]\nkind = "http"\nurl = "nonsense"\n',
)
_MAX_GROWTH = {"tasks": 2, "files": 6, "threads": 8}
"""Idle connections and worker threads come and go. A leak of one a reload is far past these."""


def run(seed, size=200, kinds=KINDS):
    """`size` is the number of reloads, of which a third are bad."""
    with Stage(seed, kinds) as stage:
        stage.begin()
        warm_up = size // 10 + 1
        for number in range(size):
            if number == warm_up:
                before = _at_rest(stage)
            stage.trickle(5, stage.random.uniform(0, 0.3))
            _reload(stage, number)
        after, result = _at_rest(stage), stage.reckon()
        if leaks := [name for name, most in _MAX_GROWTH.items() if after[name] > before[name] + most]:
            result["faults"]["leaked"] = leaks
        if result["repeated_in_flight"]:
            result["faults"]["repeated_in_flight"] = result["repeated_in_flight"]
        return result | {"before": before, "after": after}


def _reload(stage, number):
    since, bad = len(stage.daemon.events()), number % 3 == 1
    if bad:
        stage.save_config(_BAD[number // 3 % len(_BAD)](tomlkit.dumps(stage.tables)))
    else:
        changed = {"timeout": 100 + number}
        sources = {name: None if name.startswith("passing") else changed for name in stage.tables["sources"]}
        if number % 2:  # a source that the next good reload removes
            sources[f"passing-{number}"] = {"kind": "files", "path": str(stage.folder), "glob": "*.none"}
        stage.configure(triage=changed, sources=sources)
    if number % 10 != 9:  # otherwise the daemon must notice by itself
        stage.daemon.signal(signal.SIGHUP)
    stage.daemon.wait_for("reload_failed" if bad else "reloaded", since)


def _at_rest(stage):
    stage.settle()
    stage.await_polls(len(stage.daemon.events()))
    time.sleep(0.1)
    return stage.daemon.census()
