"""Priorities and taps, as Apprise itself understands them. Nothing is sent."""

from urllib.parse import parse_qs, urlsplit

import pytest

from heartbeatd.base.secrets import Secret
from heartbeatd.notify.send import describe, open_target
from heartbeatd.notify.services import Extras

KEY = "d" * 30


def understood(url, extras):
    (service,) = open_target(Secret("literal", url), extras)
    return {key: value for key, (value,) in parse_qs(urlsplit(service.url()).query).items()}


@pytest.mark.parametrize(
    ("url", "key", "low", "high"),
    [
        (f"pover://{KEY}@{KEY}", "priority", "moderate", "high"),
        (f"gotify://127.0.0.1:1/{KEY}", "priority", "moderate", "high"),
        (f"bark://127.0.0.1:1/{KEY}", "level", "passive", "timeSensitive"),
        (f"prowl://{'d' * 40}", "priority", "moderate", "high"),
        (f"psafers://{KEY}", "priority", "medium", "high"),
        (f"spush://{KEY}", "priority", "2", "4"),
        (f"tgram://123456789:{KEY}/100", "silent", "yes", "no"),
    ],
)
def test_a_level_becomes_the_services_own_priority(url, key, low, high):
    assert [understood(url, Extras(level))[key] for level in ("low", "high")] == [low, high]
    assert understood(url, Extras()) == understood(f"{url}?", Extras())


@pytest.mark.parametrize(("url", "key"), [(f"pover://{KEY}@{KEY}", "url"), ("bark://127.0.0.1:1/d", "click")])
def test_a_link_cannot_add_a_parameter(url, key):
    link = "https://mail.example/?a=1&priority=emergency"
    found = understood(url, Extras(tap=link))
    assert found[key] == link and found.get("priority") != "emergency"


def test_a_service_with_neither_gets_its_url_as_it_is():
    url = "json://127.0.0.1:1/hook"
    assert understood(url, Extras("high", "https://mail.example")) == understood(url, Extras())


@pytest.mark.parametrize(
    ("url", "is_dead_end"),
    [
        (f"pover://{KEY}@{KEY}", True),
        ("ntfy://127.0.0.1:1/topic?mode=private", True),
        ("ntfy://127.0.0.1:1/topic?mode=private&email=me@acme.example", False),
        ("mailto://me:dummy@127.0.0.1:1?from=me@acme.example", False),
        ("json://127.0.0.1:1/hook", False),
    ],
)
async def test_only_a_service_that_ends_at_a_phone_needs_no_echo_code(url, is_dead_end):
    assert (await describe(Secret("literal", url))).is_dead_end == is_dead_end
