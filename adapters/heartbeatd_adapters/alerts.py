"""Reads the pushes of Alertmanager, Grafana and Uptime Kuma as one item for each alert."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from heartbeatd.adapter import Failure, Item
from heartbeatd_adapters.fallback.content import decoded, digest, field_text
from heartbeatd_adapters.fallback.parsing import read_json
from heartbeatd_adapters.fallback.unreadable import marked
from heartbeatd_adapters.fallback.wording import fields_line, filled

Fields = dict[str, Any]

_CRITICAL = ("critical", "crit", "fatal", "emergency", "page")
_WORDS = ("summary", "description", "message")
_LINKS = ("panelURL", "dashboardURL", "generatorURL")
_KUMA_DOWN, _KUMA_UP = 0, 1


def read_alerts(body: object, title: str | None) -> list[Item]:
    """Return the alerts in a JSON body, or nothing if it has no known format."""
    if isinstance(body, dict) and list(body) == ["data"] and isinstance(body["data"], str):
        with suppress(Failure):  # Uptime Kuma's form
            body = read_json(body["data"], None)
    if not isinstance(body, dict):
        return []
    alerts = body.get("alerts")
    if isinstance(alerts, list) and alerts and all(map(_is_alert, alerts)):
        items = [*(_alert(alert, body, title) for alert in alerts), *_left_out(body)]
    else:
        items = _kuma(body, title) if body.keys() >= {"heartbeat", "monitor", "msg"} else []
    return [marked(replace(item, title=item.subject, requested=True)) for item in items]


def _is_alert(alert: object) -> bool:
    """Recognise an alert in Alertmanager's format, which Grafana shares."""
    return (
        isinstance(alert, dict)
        and alert.get("status") in ("firing", "resolved")
        and isinstance(alert.get("labels"), dict)
        and isinstance(alert.get("annotations") or {}, dict)
    )


def _alert(alert: Fields, body: Fields, title: str | None) -> Item:
    """Build an alert's item. Its labels and start identify it, so a repeat in any group has the same id."""
    labels, notes = alert["labels"], alert.get("annotations") or {}
    key, started = digest(json.dumps(labels, sort_keys=True)), field_text(alert, "startsAt")
    name = filled(title, [labels | notes]) or _name(labels)
    words = list(dict.fromkeys(filter(None, (field_text(notes, field) for field in _WORDS))))
    tags = fields_line({k: v for k, v in labels.items() if k not in ("alertname", "instance")})
    links = (*(field_text(alert, field) for field in _LINKS), field_text(body, "externalURL"))
    item = Item(
        id=digest(key, started, alert["status"]) if started else "",
        subject=f"{alert['status'].capitalize()}: {name}",
        url=next(filter(_is_link, links), ""),
        thread=key,
    )
    if alert["status"] == "resolved":
        # Grafana also resolves an alert whose data went missing, or whose rule was paused, edited or deleted.
        reason = field_text(notes, "grafana_state_reason")
        subject = f"Ended ({reason}): {name}" if reason else item.subject
        return replace(item, subject=subject, text=tags, resolves=key)
    values = alert["values"] if isinstance(alert.get("values"), dict) else {}
    details = [
        f"{k}: {decoded(v)}" for part in (labels, notes, values) for k, v in part.items() if v not in words
    ]
    return replace(
        item,
        text="\n".join([*words, *details, f"firing since: {started or 'unknown'}"]),
        summary="\n".join(filter(None, [*words, tags])),
        severe=field_text(labels, "severity").lower() in _CRITICAL,
        problem=key,
    )


def _name(labels: Fields) -> str:
    name, instance = field_text(labels, "alertname") or "alert", field_text(labels, "instance")
    return f"{name} on {instance}" if instance else name


def _left_out(body: Fields) -> list[Item]:
    count = body.get("truncatedAlerts")
    if not (isinstance(count, int) and count > 0 and body.get("status") == "firing"):
        return []
    item = Item(
        id=digest("left out", str(count), *(field_text(alert, "startsAt") for alert in body["alerts"])),
        subject=f"Alerts left out by the sender: {count:,}",
        text="Set the webhook's limit on alerts (`max_alerts`) to 0 to get them all.",
        url=field_text(body, "externalURL"),
    )
    return [item]


def _kuma(body: Fields, title: str | None) -> list[Item]:
    """Read Uptime Kuma's push. Little of its monitor is kept, since that may hold passwords."""
    beat, monitor, message = body["heartbeat"], body["monitor"], field_text(body, "msg")
    status = beat.get("status") if isinstance(beat, dict) else None
    if not isinstance(monitor, dict) or status not in (_KUMA_DOWN, _KUMA_UP):
        # It is a test, or a certificate's expiry.
        return [Item(id="", subject="Uptime Kuma", text=message)] if message else []
    name, url, at = field_text(monitor, "name"), field_text(monitor, "url"), field_text(beat, "time")
    key = digest("kuma", field_text(monitor, "id") or name)
    item = Item(
        id=digest(key, at, str(status)) if at else "",
        subject=f"{'Up' if status == _KUMA_UP else 'Down'}: {filled(title, [monitor]) or name}",
        url=url if _is_link(url) else "",
        thread=key,
    )
    if status == _KUMA_UP:
        return [replace(item, resolves=key)]
    return [replace(item, text=field_text(beat, "msg") or message, severe=True, problem=key)]


def _is_link(url: str) -> bool:
    """Accept a web address that has a host and no password."""
    scheme, _, rest = url.partition("://")
    return scheme in ("http", "https") and bool(rest) and "@" not in rest.partition("/")[0]
