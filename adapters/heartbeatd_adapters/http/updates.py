"""Asks only for the rows that were updated since the last poll, a page at a time."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from heartbeatd.adapter import Changes, Context, Failure, Item, NeedsOperator, RetryAt, in_thread
from heartbeatd_adapters.fallback.content import Content, digest, field_text, read_time
from heartbeatd_adapters.fallback.ids import aliases
from heartbeatd_adapters.fallback.rows import row_item, rows_of
from heartbeatd_adapters.fallback.wording import title_problem
from heartbeatd_adapters.http.pagination import Pages
from heartbeatd_adapters.http.settings import HttpSettings, Page

_OVERLAP = timedelta(minutes=5)  # a row can appear some time after its stamp
_TOKEN_LIFE = timedelta(minutes=10)


@dataclass(frozen=True)
class Sweep:
    """The pagination of one query, while it is in progress."""

    started: datetime
    page_at: datetime
    page: Page = None
    number: int = 1
    newest: datetime | None = None


@dataclass(frozen=True)
class Updates:
    since: datetime
    """The value for {since}. It advances only after the last page, as pages may come newest first."""
    skipped: tuple[str, ...] = ()
    """The ids that the baseline found. The core deduplicates all others."""
    sweep: Sweep | None = None


async def updated_rows(
    pages: Pages, before: Updates | None, settings: HttpSettings, context: Context, *, backfill: bool
) -> Changes[Updates]:
    now = context.now()
    if before is None:
        if backfill and context.backfill_since:
            return await _next_page(pages, Updates(context.backfill_since), settings, context)
        rows = await pages.every(now - _OVERLAP)
        items = await in_thread(lambda: _items(rows, settings, context))
        return Changes([], Updates(now - _OVERLAP, tuple(item.id for item in items)))
    try:
        return await _next_page(pages, before, settings, context)
    except Failure as failure:
        if isinstance(failure, RetryAt) or not before.sweep or abs(now - before.sweep.page_at) < _TOKEN_LIFE:
            raise
        return Changes([], replace(before, sweep=None), more=True)  # the page's token may have expired


async def _next_page(
    pages: Pages, before: Updates, settings: HttpSettings, context: Context
) -> Changes[Updates]:
    now = context.now()
    sweep = before.sweep or Sweep(now, now)
    sheet = await pages.one(before.since, sweep.page, sweep.number)
    if not (sheet.rows or sheet.following or before.sweep):
        return Changes([], before)

    found = await in_thread(lambda: _items(sheet.rows, settings, context))
    unseen = set(await context.unseen([item.id for item in found])).difference(before.skipped)
    twins = await in_thread(lambda: _twins(sheet.rows, settings))
    fresh = [item for item in found if item.id in unseen]
    asked = [twin for item in fresh for twin in twins.get(item.id, ())]
    stored = set(asked).difference(await context.unseen(asked) if asked else ()).union(before.skipped)
    items = [item for item in fresh if stored.isdisjoint(twins.get(item.id, ()))]
    newest = max(filter(None, [sweep.newest, *(item.at for item in found)]), default=None)
    problem = title_problem(settings.title, sheet.rows)
    if sheet.following is not None:
        onward = Sweep(sweep.started, now, sheet.following, sweep.number + 1, newest)
        return Changes(items, replace(before, sweep=onward), more=True, problem=problem)

    # Never far past the newest stamp, so that a clock that runs ahead of the server's skips nothing.
    since, settled = before.since, sweep.started - _OVERLAP
    if newest and newest < settled:
        since = newest + timedelta(seconds=1)
    elif items:
        since = settled
    after = Updates(max(since, before.since), before.skipped)
    return Changes(items, before if after == before else after, problem=problem)


def _twins(rows: list[object], settings: HttpSettings) -> dict[str, list[str]]:
    """Map each item's id to those that it would have under the aliases of its row's id."""
    field, stamp_field = settings.id or "", settings.updated or ""
    also = aliases(Content(rows), field)
    revisions = ((field_text(row, field), field_text(row, stamp_field)) for row in rows)
    return {digest(id, stamp): [digest(other, stamp) for other in also(id)] for id, stamp in revisions}


def _items(rows: list[object], settings: HttpSettings, context: Context) -> list[Item]:
    """Build an item for each revision of a row. A row's revisions share a thread."""
    field, stamp_field, items = settings.id or "", settings.updated or "", {}
    for row in rows_of(Content(rows), field):
        id, stamp = field_text(row, field), field_text(row, stamp_field)
        key = digest(id, stamp) if id and stamp else digest(repr(row))
        item = row_item(key, [row], field, settings.title, context)
        items[key] = replace(item, at=read_time(stamp), thread=id)
    if items and not any(item.at for item in items.values()):
        raise NeedsOperator(
            f'no row has a time in "{stamp_field}", as ISO 8601 or since 1970; correct `updated` or `rows`'
        )
    return list(items.values())
