"""Sends a message through Apprise. It runs in a thread, because Apprise blocks and is slow to import."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import anyio

from heartbeatd.base.errors import Failure, NeedsOperator, Transient
from heartbeatd.base.secrets import Secret
from heartbeatd.base.threads import in_thread
from heartbeatd.notify.ntfy import NtfyServer
from heartbeatd.notify.render import Capacity
from heartbeatd.notify.services import Extras, is_dead_end, takes_buttons, with_extras

if TYPE_CHECKING:
    from apprise import Apprise, NotifyBase

Send = Callable[[Secret, str, str, Extras], Awaitable[None]]
_TIMEOUT = 120


class Rejected(Transient):
    """The service is up, but it rejected this message."""


class Unconfirmed(Transient):
    """The message may or may not have arrived, so each retry may be a duplicate."""


class Target(NamedTuple):
    """What is known of the service behind a URL."""

    capacity: Capacity = Capacity()
    is_dead_end: bool = False
    """Whether a post can come back only through a source that names one of `addresses`."""
    addresses: tuple[str, ...] = ()
    ntfy: NtfyServer | None = None
    """Set if a post can have buttons."""


async def send(url: Secret, title: str, body: str, extras: Extras = Extras()) -> None:  # noqa: B008 (immutable)
    """Send one post to an Apprise URL, or raise a `Failure`."""
    with anyio.move_on_after(_TIMEOUT):
        return await in_thread(lambda: _send(url, title, body, extras))
    raise Transient("the service did not answer")


async def describe(url: Secret) -> Target:
    """Describe a URL's service, without contacting it. A URL that cannot be used fails as it is sent to."""
    with suppress(Failure):
        return await in_thread(lambda: _describe(url))
    return Target()


def open_target(url: Secret, extras: Extras = Extras()) -> "Apprise":  # noqa: B008 (immutable)
    import apprise

    # Apprise takes any 200 for a delivery, so it must not follow a redirect to a login page.
    asset = apprise.AppriseAsset(app_id="heartbeatd", app_desc="heartbeatd", http_redirects=False)
    target = apprise.Apprise(asset=asset)
    if not target.add(url.reveal()):
        raise NeedsOperator(
            f'{url} is not a URL that Apprise can use; write it like "ntfy://TOPIC" or "jsons://HOST/PATH"'
        )
    if len(target) == 1 and (longer := with_extras(url.reveal(), target[0], extras)) != url.reveal():
        with_them = apprise.Apprise(asset=asset)
        return with_them if with_them.add(longer) else target  # a service may refuse an item's link
    return target


def _describe(url: Secret) -> Target:
    services = list(open_target(url))
    addresses = [name for one in services for name in getattr(one, "topics", None) or [one.host] if name]
    has_buttons = len(services) == 1 and takes_buttons(url.reveal(), services[0])
    ntfy = NtfyServer.of(services[0]) if has_buttons else None
    return Target(_capacity(services), all(map(is_dead_end, services)), tuple(addresses), ntfy)


def _capacity(services: "list[NotifyBase]") -> Capacity:
    from apprise.conversion import convert_between

    def size(text: str) -> int:
        """Count bytes, after any escaping. No service counts more, and ntfy counts just that."""
        formats = {service.resolve_format("text") for service in services}
        escaped = (convert_between("text", format, text) for format in formats)  # type: ignore[no-untyped-call]
        return max(len(one.encode(errors="replace")) for one in escaped)

    limits = [one.body_maxlen - one.overflow_buffer for one in services if one.body_maxlen > 0]
    includes_title = any(one.title_maxlen <= 0 or one.overflow_amalgamate_title for one in services)
    return Capacity(min([Capacity().limit, *limits]), size, includes_title)


def _send(url: Secret, title: str, body: str, extras: Extras) -> None:
    target = open_target(url, extras)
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
