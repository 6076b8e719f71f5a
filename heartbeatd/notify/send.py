"""Sends a message through Apprise. It runs in a thread, because Apprise blocks and is slow to import."""

import re
from typing import TYPE_CHECKING

import anyio

from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.base.threads import in_thread

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT = 120
_PART_RETRIES = 3


class Rejected(Transient):
    """The service is up, but it rejected this message."""


class Unconfirmed(Transient):
    """The message may or may not have arrived, so each retry may be a duplicate."""


async def send(url: Secret, title: str, body: str) -> None:
    """Send one message to an Apprise URL, or raise a `Failure`."""
    with anyio.move_on_after(_TIMEOUT):
        return await in_thread(lambda: _send(url, title, body))
    raise Transient("the service did not answer")


def open_target(url: Secret) -> "Apprise":
    import apprise

    # Apprise takes any 200 for a delivery, so it must not follow a redirect to a login page.
    asset = apprise.AppriseAsset(app_id="heartbeatd", app_desc="heartbeatd", http_redirects=False)
    target = apprise.Apprise(asset=asset)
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
    with target.notify(title=title, body=body, body_format="text") as result:
        if result:
            return
        # Apprise's own words can name a topic or a token, so only the status is kept.
        status = re.search(r"error=(\d{3})", " ".join(entry.message for entry in result.logs()))
    if not status:
        raise Transient("the service could not be reached; check the URL's host and the network")
    answered = f"the service answered HTTP {status[1]}"
    if status[1].startswith("3"):
        raise Unconfirmed(
            f"{answered}, a redirect, perhaps to a login page; check any proxy, and use the final URL "
            "or add ?redirect=yes"
        )
    if status[1] in ("401", "403", "404", "410"):
        raise NeedsOperator(f"{answered}; check the URL and its token")
    raise Rejected(answered) if status[1] in ("400", "413", "422") else Transient(answered)
