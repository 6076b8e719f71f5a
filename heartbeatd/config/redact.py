"""Redacts a stored config file. It shows only values that are known to be safe, and hides all others."""

import re
import tomllib
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

import tomlkit

from heartbeatd.base.text import HIDDEN

_MODEL = "kind model timeout style workspace base_url command "
_FALLBACK = "volatile id where min_rows severe repeat rearm rows title "
_TABLES = {
    "daemon": "state_dir timezone listen keep public_url",
    "rules": "vips keywords ignore",
    "triage": _MODEL + "about rubric threshold",
    "agent": _MODEL + "simple_model context shared_context batch_wait cooldown fallback_after "
    "channel agent_id",
    "audit": _MODEL + "rate gate_rate wait context",
    "budget": "daily_usd daily_calls daily_triage_calls total_daily_usd",
    "notify": "quiet_hours max_per_hour digest briefing",
}
_PRICE = "input output cache_read cache_write_5m cache_write_1h"
_SOURCE = (
    "kind every cron timeout seat backfill paused expect_every expect_by unanswered_after "
    "purpose rejected rubric"
)
_KINDS = {
    "calendar": "user base_url calendars remind_before",
    "command": _FALLBACK + "command format",
    "drive": "user base_url settle",
    "feed": "url max_age",
    "files": "path glob sent",
    "github": "repos watch base_url",
    "gmail": "user base_url labels",
    "http": _FALLBACK + "url link select next_page updated expect_status expect_text slower_than",
    "ical": "user addresses remind_before",
    "imap": "host port tls user folders addresses sent",
    "outlook": "watch folders addresses remind_before tenant client_id user base_url",
    "slack": "channels app base_url",
    "sql": _FALLBACK,
    "webhook": "rows id title",
}
"""The safe keys of each built-in adapter. Nothing is known about a third party's."""
_TAKE_A_SECRET = (
    "api_key",
    "client_secret",
    "credentials",
    "password",
    "ping_url",
    "secret",
    "token",
    "url",
    "urls",
)


def redacted(raw: bytes, secrets: Collection[str]) -> str:
    """Return the file with secrets hidden. Comments are dropped, since they often hold old secrets."""

    def shown(table: dict[str, Any], safe: str) -> dict[str, Any]:
        return {key: value_of(key, value, safe) for key, value in table.items()}

    def value_of(key: str, value: Any, safe: str) -> Any:
        if key in safe.split():
            return _safe_part(key, value, secrets)
        if isinstance(value, dict):
            if key in _TABLES:
                return shown(value, _TABLES[key])
            if key in ("env", "headers"):
                return {name: _reference(inner) for name, inner in value.items()}
        return _reference(value) if key in _TAKE_A_SECRET or isinstance(value, bool) else HIDDEN

    def member(group: str, table: dict[str, Any]) -> dict[str, Any]:
        if group != "sources":
            return shown(table, _PRICE if group == "prices" else "")
        own = _KINDS.get(str(table.get("kind")).strip().lower(), "")
        # An adapter's key may bear the name of one of the core's tables.
        keys = {
            key: HIDDEN if key in _TABLES.keys() - {"rules", "notify"} and isinstance(value, dict) else value
            for key, value in table.items()
        }
        return shown(keys, f"{_SOURCE} ca_file {own}")

    return tomlkit.dumps(
        {
            key: {name: member(key, table) for name, table in value.items()}
            if key in ("seats", "sources", "prices")
            else value_of(key, value, "include")
            for key, value in tomllib.loads(raw.decode("utf-8-sig")).items()
        }
    )


def _safe_part(key: str, value: Any, secrets: Collection[str]) -> Any:
    """Return a safe key's value. Of a command only the program is safe, and of a URL only the site."""
    if key == "command":
        if isinstance(value, list) and re.fullmatch(r"[\w./~-]+", str(value[0])):
            return [value[0], *[HIDDEN] * (len(value) - 1)]
        return HIDDEN
    if isinstance(value, list):
        return [_safe_part(key, inner, secrets) for inner in value]
    if isinstance(value, dict) or str(value).strip() in secrets:
        return HIDDEN
    if key.endswith("url") or key == "link":
        url = urlsplit(value.strip())
        site = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        return site if value.strip().rstrip("/") == site else f"{site}/{HIDDEN}"
    return value


def _reference(value: Any) -> Any:
    """Keep what only says where a secret is, such as `{ env = "NAME" }`."""
    if isinstance(value, list):
        return list(map(_reference, value))
    names_one = isinstance(value, dict) and list(value) in (["env"], ["file"], ["credential"])
    return value if names_one or isinstance(value, bool) else HIDDEN
