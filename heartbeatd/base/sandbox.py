"""Adds a hint to failures that the systemd sandbox may have caused."""

import os
import re

_SEE = "(see `systemctl cat heartbeatd`)."
_CAUSES = {
    r"Read-only file system": "The systemd sandbox allows writing only where ReadWritePaths= says",
    r"(?<![\w/.])(/var)?/tmp/.*No such file": (
        "The systemd sandbox has its own /tmp; run `heartbeatd service install` again to share this path"
    ),
    r"Permission denied|Operation not permitted": (
        "The systemd sandbox runs it as the user heartbeatd, with no privileges"
    ),
    r"ended by signal|Claude Code failed": (
        "If it works by hand, suspect the systemd sandbox, whose MemoryDenyWriteExecute= stops Node"
    ),
    r"(exited|ended) with status|printed only to stderr": (
        "If it works by hand, suspect the systemd sandbox, which forbids sudo, devices and most writing"
    ),
}


def explain(message: str) -> str:
    """Append a hint to the message if the sandbox can cause it. Applying it twice is safe."""
    if os.environ.get("HEARTBEATD_HARDENED") == "1" and _SEE not in message:
        for sign, hint in _CAUSES.items():
            if re.search(sign, message):
                return f"{message.rstrip('.')}. {hint} {_SEE}"
    return message
