"""Runs a parser in a child process.

A few hostile kilobytes can cost a parser gigabytes, or minutes during which no other thread runs.
"""

import sys
from pathlib import Path
from types import ModuleType

import anyio
from anyio.lowlevel import RunVar

from heartbeatd.adapter import Finished, Program

_MAX_AT_ONCE = 2
_MAX_KIB = 512 * 1024
_turns = RunVar[anyio.Semaphore]("heartbeatd_parsers")


async def run_confined(script: ModuleType, *arguments: str, data: bytes, cpu_seconds: int) -> Finished:
    """Run a script with CPU and memory limits. It gets `data` on stdin, one character per byte."""
    turns = _turns.get(None)
    if turns is None:
        _turns.set(turns := anyio.Semaphore(_MAX_AT_ONCE))
    # A limit is refused only where a lower one is in force.
    limited = f'ulimit -t {cpu_seconds}; ulimit -v {_MAX_KIB}; ulimit -c 0; exec "$@"'
    argv = ("/bin/sh", "-c", limited, "sh", sys.executable, "-P", str(script.__file__), *arguments)
    async with turns:
        return await Program(argv, Path("/")).run(data.decode("latin-1"))
