"""What a notification service can do, and the URL parameters by which Apprise asks for it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import parse_qs, quote, urlencode

if TYPE_CHECKING:
    from apprise import NotifyBase

Level = Literal["low", "normal", "high"]

_LEVEL_KEYS = ("priority", "urgency", "level", "severity")
# In order of preference. No word here repeats until it is acknowledged, or breaks through a silenced phone.
# Where there is a "moderate", it is the quiet one, and "low" shows nothing at all.
_LEVEL_WORDS = {
    "low": ("moderate", "low", "passive", "silent", "P4", "-1"),
    "high": (
        "high",
        "timeSensitive",
        "time-sensitive",
        "time_sensitive",
        "urgent",
        "P2",
        "1",
        "error",
        "warning",
    ),
}
_ONE_TO_FIVE = {"low": "2", "high": "4"}
_SWITCHES = {"low": "silent", "high": "urgent"}
_TAP_KEYS = ("click", "url", "link", "href")
_DEAD_ENDS = {
    *("ntfy", "pover", "gotify", "bark", "prowl", "psafer", "join", "spush", "wirepusher", "fcm", "lametric"),
    *("tgram", "signal", "whatsapp", "threema", "twilio", "dbus", "gnome", "macosx", "windows"),
}
"""Services that end at a phone or a desktop, which no built-in source reads."""


class Extras(NamedTuple):
    """What goes with a post's text, on the services that have such a thing."""

    level: Level = "normal"
    tap: str = ""
    """The URL that a tap opens."""
    buttons: str = ""
    """In the form of ntfy's `Actions` header."""


def with_extras(url: str, service: "NotifyBase", extras: Extras) -> str:
    """Add the extras to a service's URL. A parameter that the owner has written there wins."""
    written, arguments = _written(url), service.template_args
    added = {"actions": extras.buttons} if extras.buttons else {}
    if extras.level != "normal" and written.isdisjoint((*_LEVEL_KEYS, *_SWITCHES.values())):
        added |= _level(arguments, extras.level)
    if extras.tap and written.isdisjoint((*_TAP_KEYS, "action")):
        added |= dict.fromkeys([key for key in _TAP_KEYS if key in arguments][:1], extras.tap)
    return f"{url}{'&' if '?' in url else '?'}{urlencode(added, quote_via=quote)}" if added else url


def takes_buttons(url: str, service: "NotifyBase") -> bool:
    """Say whether a service is ntfy, with no buttons of the owner's in its URL."""
    return service.protocol == "ntfy" and "actions" not in _written(url)


def is_dead_end(service: "NotifyBase") -> bool:
    """Say whether a post stays where it is sent. ntfy can also forward one as mail."""
    schemes = service.schemas()  # type: ignore[no-untyped-call]
    return not (_DEAD_ENDS.isdisjoint(schemes) or getattr(service, "email", None))


def _written(url: str) -> set[str]:
    return {key.lower() for key in parse_qs(url.partition("?")[2].replace(";", "&"))}


def _level(arguments: Mapping[str, Any], level: Level) -> dict[str, str]:
    """Choose from the values that the service declares."""
    for key in _LEVEL_KEYS:
        values = arguments.get(key, {}).get("values", ())
        words = [str(word) for word in (values.values() if isinstance(values, dict) else values)]
        if words == list("12345"):
            return {key: _ONE_TO_FIVE[level]}
        if word := next((word for word in _LEVEL_WORDS[level] if word in words), None):
            return {key: word}
    return {_SWITCHES[level]: "yes"} if _SWITCHES[level] in arguments else {}
