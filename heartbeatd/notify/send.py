"""Apprise, which is slow to import and blocks, so all of it runs in a thread."""

import re
from typing import TYPE_CHECKING

import anyio

from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.base.threads import in_thread
from heartbeatd.notify.replies import watching_replies

if TYPE_CHECKING:
    from apprise import Apprise

_DEADLINE = 120
_PART_RETRIES = 3


class Rejected(Transient):
    """The service is up, and objects to this message."""


class Unconfirmed(Transient):
    """Something reported success, but perhaps not the service. Each retry may be a repeat."""


async def send(url: Secret, title: str, body: str) -> None:
    """Raises a `Failure`."""
    with anyio.move_on_after(_DEADLINE):
        return await in_thread(lambda: _send(url, title, body))
    raise Transient("the service did not answer")


def open_target(url: Secret) -> "Apprise":
    import apprise

    target = apprise.Apprise(asset=apprise.AppriseAsset(app_id="heartbeatd", app_desc="heartbeatd"))
    if not target.add(url.reveal()):
        raise NeedsOperator(
            f'{url} is not a URL that Apprise can use; write it like "ntfy://TOPIC" or "jsons://HOST/PATH"'
        )
    for service in target:
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # which cuts or refuses a long message
            service.overflow_mode = apprise.OverflowMode.SPLIT
    return target


def _send(url: Secret, title: str, body: str) -> None:
    target = open_target(url)
    for service in target:
        # Our own retry would repeat every part of a split message. Apprise's repeats only those that failed.
        if service.overflow_mode == "split" and len(title) + len(body) > service.body_maxlen:
            service.retry, service.wait = service.retry or _PART_RETRIES, service.wait or 1
    with watching_replies() as replies, target.notify(title=title, body=body, body_format="text") as result:
        if replies.web_page:  # Apprise takes any 200 for a delivery, also a proxy's login page
            raise Unconfirmed("a web page answered, perhaps a login page; check the URL and any proxy")
        if result:
            return
        # Apprise's own words can name a topic or a token, so only the status is kept.
        status = re.search(r"error=(\d{3})", " ".join(entry.message for entry in result.logs()))
    if replies.cut_short:
        raise Unconfirmed("the service's answer was too long to read; check the URL")
    if not status:
        raise Transient("the service could not be reached; check the URL's host and the network")
    answered = f"the service answered HTTP {status[1]}"
    if status[1] in ("401", "403", "404", "410"):
        raise NeedsOperator(f"{answered}; check the URL and its token")
    raise Rejected(answered) if status[1] in ("400", "413", "422") else Transient(answered)
