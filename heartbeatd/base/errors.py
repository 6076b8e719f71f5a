"""The failures of external calls. Messages reach the log and the owner, so they hold no item text."""

import traceback
from datetime import datetime
from pathlib import Path

from heartbeatd.base.units import DAY

MAX_RATE_LIMIT = DAY
"""The maximum wait for a rate limit. A longer one is retried then, in case its header was wrong."""


class Failure(Exception):
    """An expected failure, worded as a sentence for the owner."""


class Transient(Failure):
    """A temporary failure, which is retried with backoff."""


class RetryAt(Failure):
    """A rate limit, with the time before which the service must not be called."""

    def __init__(self, message: str, at: datetime) -> None:
        super().__init__(message)
        self.at = at


class NeedsOperator(Failure):
    """A failure that lasts until the owner fixes it. The message says how."""


def innermost(error: BaseException) -> BaseException:
    """Return the first error inside nested exception groups."""
    return innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def unexpected(error: BaseException) -> str:
    """Describe a bug by its type and location. Its own message could quote an item or a secret."""
    error = innermost(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"unexpected {type(error).__name__}{place}"
