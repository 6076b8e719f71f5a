"""Sends a message through Apprise. It runs in a thread, because Apprise blocks and is slow to import."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from heartbeatd.base.errors import Failure, NeedsOperator, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.base.threads import in_thread
from heartbeatd.notify.render import Capacity

if TYPE_CHECKING:
    from apprise import Apprise

_TIMEOUT = 120


class Rejected(Transient):
    """The service is up, but it rejected this message."""


class Unconfirmed(Transient):
    """The message may or may not have arrived, so each retry may be a duplicate."""


async def send(url: Secret, title: str, body: str) -> None:
    """Send one post to an Apprise URL, or raise a `Failure`."""
    with anyio.move_on_after(_TIMEOUT):
        return await in_thread(lambda: _send(url, title, body))
    raise Transient("the service did not answer")


async def capacity_of(url: Secret) -> Capacity:
    """Return how much one post to this URL holds. A URL that cannot be used fails later, as it is sent to."""
    with suppress(Failure):
        return await in_thread(lambda: _capacity(url))
    return Capacity()


def open_target(url: Secret) -> "Apprise":
    import apprise

    # Apprise takes any 200 for a delivery, so it must not follow a redirect to a login page.
    asset = apprise.AppriseAsset(app_id="heartbeatd", app_desc="heartbeatd", http_redirects=False)
    target = apprise.Apprise(asset=asset)
    if not target.add(url.reveal()):
        raise NeedsOperator(
            f'{url} is not a URL that Apprise can use; write it like "ntfy://TOPIC" or "jsons://HOST/PATH"'
        )
    return target


def _capacity(url: Secret) -> Capacity:
    from apprise.conversion import convert_between

    services = list(open_target(url))

    def size(text: str) -> int:
        """Count bytes, after any escaping. No service counts more, and ntfy counts just that."""
        formats = {service.resolve_format("text") for service in services}
        escaped = (convert_between("text", format, text) for format in formats)  # type: ignore[no-untyped-call]
        return max(len(one.encode(errors="replace")) for one in escaped)

    limits = [one.body_maxlen - one.overflow_buffer for one in services if one.body_maxlen > 0]
    includes_title = any(one.title_maxlen <= 0 or one.overflow_amalgamate_title for one in services)
    return Capacity(min([Capacity().limit, *limits]), size, includes_title)


def _send(url: Secret, title: str, body: str) -> None:
    target = open_target(url)
    if any(service.body_max_line_count for service in target):  # Apprise would drop the other lines
        body = " ".join(filter(None, body.splitlines()))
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
