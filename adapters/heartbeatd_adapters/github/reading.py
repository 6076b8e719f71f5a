"""Fetches the details that a listed record leaves out."""

from dataclasses import dataclass
from datetime import datetime

from heartbeatd.adapter import Transient
from heartbeatd_adapters.github.api import Api, Record, Refused
from heartbeatd_adapters.github.events import Event

_MAX_PAGES = 10


@dataclass
class Reading:
    """The lookups for one record. Those that fail are noted in `degraded`."""

    api: Api
    owner: str
    """The login of the token's user, or empty if unknown."""
    floor: datetime
    """The baseline: earlier events are not reported, even if they were edited since."""
    since: datetime
    """An earlier poll covered the events that were visible before this time."""
    may_retry: bool
    """Whether to raise a transient failure, so that the record is retried later."""
    degraded: str = ""

    def is_new(self, event: Event) -> bool:
        return event.shown >= self.since and (event.item.at or self.since) >= self.floor

    def record(self, url: str) -> Record | None:
        try:
            return self.api.record(url)
        except (Refused, Transient) as failure:
            self._do_without(failure)
            return None

    def records(self, url: str, *, recent: bool = False) -> list[Record]:
        url += "?per_page=100" + (f"&since={self.since:%Y-%m-%dT%H:%M:%SZ}" if recent else "")
        records: list[Record] = []
        try:
            for _ in range(_MAX_PAGES):
                page = self.api.page(url)
                records += page.records or []
                if not (url := page.next_url):
                    return records
            self.degraded = "the thread is too long to read in full"
        except (Refused, Transient) as failure:
            self._do_without(failure)
        return records

    def _do_without(self, failure: Refused | Transient) -> None:
        if isinstance(failure, Refused):
            self.degraded = f"GitHub withheld the details ({failure})"
        elif self.may_retry:
            raise failure
        else:
            self.degraded = "GitHub kept failing to send the details"
