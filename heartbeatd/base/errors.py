"""How a call to the outside world fails. Messages reach the log and the owner, so they hold no item text."""

import traceback
from datetime import datetime
from pathlib import Path

from heartbeatd.base.units import DAY

MAX_RATE_LIMIT = DAY
"""A service that names a later time is retried after this anyway, in case its header was wrong."""


class Failure(Exception):
    """An expected failure, worded as a sentence for the owner."""


class Transient(Failure):
    """It may pass by itself: back off and try again."""


class RetryAt(Failure):
    """The service named a time before which it must not be called."""

    def __init__(self, message: str, at: datetime) -> None:
        super().__init__(message)
        self.at = at


class NeedsOperator(Failure):
    """It will not pass until the owner acts. The message says how."""


def innermost(error: BaseException) -> BaseException:
    """The first error in a task group's nest of them."""
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def unexpected(error: BaseException) -> str:
    """Name a bug by type and place. Its own message could quote an item or a secret."""
    error = innermost(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"unexpected {type(error).__name__}{place}"
