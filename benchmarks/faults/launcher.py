"""Loads the libraries once, then forks a `heartbeatd run` for each line of input.

A start then takes a fraction of a second, which is what makes 500 of them affordable.
"""

import asyncio
import gc
import json
import os
import resource
import signal
import sys
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

from benchmarks.faults.shifts import Shifts

_LOADED_ON_DEMAND = (
    "heartbeatd.cli",
    "heartbeatd.daemon.process",
    "heartbeatd.web",
    "anthropic",
    "genai_prices.data",
    "googleapiclient.discovery",
)


def preload():
    for name in _LOADED_ON_DEMAND:
        import_module(name)
    for entry in entry_points(group="heartbeatd.adapters"):
        entry.load()
    import_module("apprise").Apprise("json://127.0.0.1")  # the first URL loads its plug-ins
    gc.freeze()


def become_daemon(folder, log, memory_cap):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    os.dup2(2, 1)
    os.environ["HOME"] = folder
    if memory_cap:
        resource.setrlimit(resource.RLIMIT_DATA, (memory_cap, memory_cap))
    Shifts.shared_in(Path(folder)).apply_to_this_process()
    signal.signal(signal.SIGUSR2, log_census)
    sys.argv = ["heartbeatd", "run", "-c", f"{folder}/config.toml", "--log-level", "debug"]
    import_module("heartbeatd.cli").main()


def log_census(*_):
    gc.collect()
    census = {"event": "census", "tasks": len(asyncio.all_tasks()), "blocks": sys.getallocatedblocks()}
    os.write(2, f"{json.dumps(census)}\n".encode())


def main():
    os.setsid()  # so that it outlives a Ctrl-C, and ends the daemons of the interrupted run
    preload()
    daemons = []
    for line in sys.stdin:
        if not (pid := os.fork()):
            become_daemon(*json.loads(line))
        daemons.append(pid)
        print(pid, flush=True)
    # None is reaped sooner, so no other process can take its pid and get a signal that was meant for it.
    for pid in daemons:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    os._exit(0)  # unloading the libraries would take a second


if __name__ == "__main__":
    main()
