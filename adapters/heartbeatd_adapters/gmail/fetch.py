"""Fetches the queued messages, retrying each separately so that none blocks the rest."""

from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from heartbeatd.adapter import Failure, Item, Transient, in_thread
from heartbeatd_adapters.gmail.cursor import Cursor, Waiting
from heartbeatd_adapters.gmail.labels import is_watched
from heartbeatd_adapters.gmail.message import received, to_item
from heartbeatd_adapters.google.api import Api, Json
from heartbeatd_adapters.google.errors import Forbidden, Rejected, TooLarge

_BATCH = 25
# A message that has failed this often and for this long goes on with what can be had of it.
_MAX_FAILURES = 3
_RETRY_FOR = timedelta(minutes=15)


async def fetch_waiting(
    api: Api, place: Cursor, now: datetime, *, behind: bool, admitted: bool
) -> tuple[Cursor, list[Item], Failure | None]:
    """Fetch one batch. A failure ends the poll, but what was fetched before it is kept.

    `behind`: history has more pages, which may hold new mail, so relabelled mail gets none of the quota.
    `admitted`: the mailbox has just answered, so a refusal concerns the one message.
    """
    arrived = [entry for entry in place.waiting if not entry.relabelled]
    # Latest first, so that a mail rescued from spam does not wait for an earlier bulk move.
    relabelled = [] if behind else [entry for entry in reversed(place.waiting) if entry.relabelled]
    queue = sorted(arrived + relabelled, key=lambda entry: (entry.relabelled, entry.failures))
    waiting = {entry.id: entry for entry in place.waiting}
    items: list[Item] = []
    failure: Failure | None = None
    for entry in queue[:_BATCH]:
        try:
            message = await _fetch(api, entry, now, admitted=admitted)
        except Transient as error:
            failure, since = error, entry.failing_since or now
            waiting[entry.id] = replace(entry, failures=entry.failures + 1, failing_since=since)
        except Failure as error:  # a rate limit or a dead credential is no fault of this message
            failure = error
            break
        else:
            del waiting[entry.id]
            if message and _is_news(message, entry, place):
                items.append(await in_thread(partial(to_item, message, place.account)))
        if not api.retrier.has_time():
            break
    if isinstance(failure, Transient) and len(waiting) < len(place.waiting):
        failure = None  # others get through, so the poll goes on and comes back to it
    return replace(place, waiting=tuple(waiting.values())), items, failure


async def _fetch(api: Api, entry: Waiting, now: datetime, *, admitted: bool) -> Json | None:
    """Fetch a message in the fullest format that works. `full` omits attachments, and `metadata` the text."""
    out_of_retries = entry.failures >= _MAX_FAILURES and now - (entry.failing_since or now) >= _RETRY_FOR
    for form in ("raw", "full", "metadata"):
        try:
            return await api.call("users.messages.get", expect=("id",), userId="me", id=entry.id, format=form)
        except Forbidden:
            if not admitted:
                raise
            if not out_of_retries:
                raise Transient("Gmail refuses to hand over a message; it will be retried") from None
        except Transient as error:
            if isinstance(error, Rejected) and error.status == 404:
                return None  # deleted since it was listed
            if not out_of_retries and not isinstance(error, TooLarge):
                raise
    return {"id": entry.id}


def _is_news(message: Json, entry: Waiting, place: Cursor) -> bool:
    if message.keys() == {"id"}:
        return True
    labels = message.get("labelIds", ())
    if not is_watched(labels, place.watched):
        return False
    baseline = entry.not_before
    if entry.relabelled and "UNREAD" not in labels:
        baseline = min(label.since for label in place.labels.values() if label.id in labels)
    at = received(message)
    return not (at and baseline and at < baseline)
