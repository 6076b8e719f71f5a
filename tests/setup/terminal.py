"""What the tests of `init`, `try` and `hire` share."""

import os
import pty
import subprocess
import sys


def at_a_terminal(keys, *args):
    """What the real process prints when these keys are typed."""
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, keys.encode())
        command = [sys.executable, "-m", "heartbeatd", *args]
        return subprocess.check_output(command, stdin=terminal, text=True, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)


def said(result):
    """All of its output, whatever the wrapping."""
    return " ".join((result.out + result.err).split())
