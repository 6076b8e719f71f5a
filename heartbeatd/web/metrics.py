"""`/metrics` and `/healthz`. Both are read from the database, so a restart resets no counter."""

from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from heartbeatd.reports.costs import TALLIED
from heartbeatd.reports.status import UNWELL, Status, assess
from heartbeatd.store import browse, totals
from heartbeatd.store.totals import ROLES, VERDICTS
from heartbeatd.web.request import RequestContext

MAX_SOURCES_COUNTED_APART = 200
"""The maximum number of sources that get their own metrics. Each has about twenty series."""

# Each metric has a name, help text, an optional label, and the counter for each value of that label.
_COUNTERS: list[tuple[str, str, str, dict[str, str]]] = [
    ("polls", "Polls that succeeded.", "", {"": "polls"}),
    ("empty_polls", "Polls that found nothing.", "", {"": "empty"}),
    ("verdicts", "Items, by what the gates decided.", "verdict", {name: name for name in VERDICTS}),
    ("wakes", "Answered calls to the agent.", "", {"": "wakes"}),
    ("notified_items", "Items that went into a notification.", "", {"": "notified"}),
    ("needed_items", "Items that needed the owner.", "arrival", {"at_once": "at_once", "late": "late"}),
    ("late_delay_seconds", "The sum of the delays of late items.", "", {"": "late_seconds"}),
    ("audits", "Sleeps that were reviewed.", "", {"": "audited"}),
    ("audit_misses", "Reviewed sleeps that were needed.", "", {"": "misses"}),
    (
        "tokens",
        "Tokens of all model calls.",
        "direction",
        {way: f"{way}_tokens" for way in ("input", "output")},
    ),
    ("cost_dollars", "US dollars for priced calls.", "role", {role: f"{role}_usd" for role in ROLES}),
    ("unpriced_calls", "Calls whose cost is unknown.", "", {"": "unpriced_calls"}),
]


async def healthz(context: RequestContext) -> web.Response:
    healthy = await context.read(lambda db: _healthy(context, assess(db, context.now, running=True)))
    return web.Response(text="ok\n" if healthy else "unhealthy\n", status=200 if healthy else 503)


async def metrics(context: RequestContext) -> web.Response:
    body = await context.read(lambda db: generate_latest(_Snapshot(db, context)))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


def _healthy(context: RequestContext, status: Status) -> bool:
    return status.healthy and not context.pipeline.runtime.store.outage


@dataclass
class _Snapshot(Collector):
    db: Connection
    context: RequestContext

    def collect(self) -> Iterator[Metric]:
        yield from self._health()
        yield from self._queues()
        yield from self._counters()

    def _health(self) -> Iterator[Metric]:
        status = assess(self.db, self.context.now, running=True)
        healthy = _healthy(self.context, status)
        yield _gauge("healthy", "1 while /healthz answers 200.", value=healthy)
        refused = bool(status.last_reload and not status.last_reload.accepted)
        yield _gauge("reload_refused", "1 while the saved config is not the running one.", value=refused)
        up = _gauge(
            "source_up", "0 if failing, silent or overdue. A paused source has none.", "seat", "source"
        )
        last = _gauge("source_last_success_timestamp_seconds", "The last good poll.", "seat", "source")
        pushed = _gauge("source_last_push_timestamp_seconds", "The last push taken.", "seat", "source")
        for source in status.sources:
            if source.health != "paused":
                up.add_metric([source.seat, source.name], source.health not in UNWELL)
            if source.last_success:
                last.add_metric([source.seat, source.name], source.last_success.timestamp())
            if source.last_push:
                pushed.add_metric([source.seat, source.name], source.last_push.timestamp())
        failing = _gauge("part_failing", "1 for each failing gate or notification target.", "seat", "part")
        for problem in status.problems:
            failing.add_metric([problem.seat, problem.subject], 1)
        yield from (up, last, pushed, failing)

    def _queues(self) -> Iterator[Metric]:
        depth = _gauge("queue_depth", "What waits for each stage.", "stage")
        age = _gauge("queue_age_seconds", "The age of the oldest that waits.", "stage")
        for stage, queue in browse.queues(self.db).items():
            depth.add_metric([stage], queue.depth)
            age.add_metric([stage], max(self.context.now - (queue.oldest or self.context.now), 0))
        yield from (depth, age)

    def _counters(self) -> Iterator[Metric]:
        apart = len(self.context.config.sources) <= MAX_SOURCES_COUNTED_APART
        rows = totals.since_the_start(self.db, TALLIED, by_source=apart)
        for name, help, label, counters in _COUNTERS:
            labels = ["seat", "source", label] if label else ["seat", "source"]
            family = CounterMetricFamily(f"heartbeatd_{name}", help, labels=labels)
            for row in rows:
                for value, counter in counters.items():
                    family.add_metric([row["seat"], row["source"], value], row[counter])
            yield family


def _gauge(name: str, help: str, *labels: str, value: float | None = None) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"heartbeatd_{name}", help, value, labels or None)
