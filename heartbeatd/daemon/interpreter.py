"""Settings that suit the interpreter to months of running with thousands of sources."""

import ctypes
import gc
import resource
import sys
from contextlib import suppress

_M_ARENA_MAX = -8  # from <malloc.h>


def tune_interpreter() -> None:
    with suppress(OSError, ValueError):  # each source holds a socket
        most_files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # glibc would give each thread a heap of its own, and each heap keeps the most that it ever needed.
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    sys.setswitchinterval(0.001)  # a thread that parses a page or a config must not hold up the loop
    gc.set_threshold(10_000)  # at the default, a tenth of the CPU goes on sifting polls that are in flight
