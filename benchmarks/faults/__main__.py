"""python -m benchmarks.faults RUN [--seed N] [--size N]; the exit status is 1 if it found a fault."""

import argparse
import json
import sys
import time
from importlib import import_module

RUNS = (
    "kills",
    "failures",
    "hangs",
    "disk",
    "tmpfs",
    "lock",
    "clock",
    "downtime",
    "reloads",
    "month",
    "limits",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", choices=RUNS)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--size", type=int, default=argparse.SUPPRESS)
options, started = vars(parser.parse_args()), time.monotonic()
result = import_module(f"benchmarks.faults.{options.pop('run')}").run(**options)
print(json.dumps(result | {"took_seconds": round(time.monotonic() - started)}, indent=1))
sys.exit(bool(result["faults"]))
