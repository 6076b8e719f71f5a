"""Writes the log: readable text on a terminal, and JSON Lines otherwise."""

import logging
import sys
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

from heartbeatd.base.secrets import scrub

log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


def set_up_logs(format: str, level: str, *, for_good: bool = False) -> None:
    """Configure the log. With `for_good` it cannot be configured again, and each line is cheaper."""
    # Discard other libraries' logs, since SDKs log request bodies and URLs that hold mail and tokens.
    # Warnings stay enabled but are not printed, because Apprise reports its failure reasons that way.
    logging.disable(logging.INFO)
    logging.basicConfig(handlers=[logging.NullHandler()], force=True)
    logging.captureWarnings(True)
    rendering: list[Processor]
    if format == "json" or (format == "auto" and not sys.stderr.isatty()):
        rendering = [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]
    else:
        rendering = [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(pad_event_to=10, colors=sys.stderr.isatty(), sort_keys=False),
        ]
    structlog.configure(
        processors=[structlog.processors.add_log_level, _tidied, *rendering],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=for_good,
    )


def _tidied(_logger: Any, _level: str, event: EventDict) -> EventDict:
    return {key: scrub(value) if isinstance(value, str) else value for key, value in event.items()}


class _Stderr:
    def msg(self, line: str) -> None:
        try:
            print(line + "\n", end="", file=sys.stderr, flush=True)
        except OSError:  # a full disk or a closed pipe must not stop the daemon
            return

    debug = info = warning = error = critical = msg
