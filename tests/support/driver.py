"""Polls an adapter as the core does, without a daemon."""

from datetime import UTC, datetime, timedelta
from importlib.metadata import entry_points

from pydantic import TypeAdapter

from heartbeatd.adapter import Context, Failure

EVERYTHING = datetime(1970, 1, 1, tzinfo=UTC)
TRIES = 4
"""How often a failing call is made in one poll."""


class Clock:
    """Shared by a fake and its adapter. It starts at the real time, which SDKs check tokens against."""

    def __init__(self):
        self.time = datetime.now(UTC).replace(microsecond=0)

    def __call__(self):
        return self.time

    def advance(self, **delta):
        self.time += timedelta(**delta)


class Driver:
    """`items` holds what the core would have queued, and `emitted` what came before dedupe."""

    def __init__(self, table, *, folder, clock=None, backfill_since=None, thorough=False, **context):
        self.clock = clock or Clock()
        self.folder = folder
        self.items, self.emitted, self.notices = [], [], []
        self.all_clears = []
        self.problem = None
        self.stored_cursor = None
        self._seen = set()
        self._adapter = None
        self._context = Context(
            name="source",
            now=self.clock,
            backfill_since=backfill_since,
            thorough=thorough,
            unseen=self._unseen,
            sleep=self._sleep,
            **context,
        )
        self._configure(table)

    async def poll(self, after=60):
        """Move the clock `after` seconds on, poll to the end, and return the new items."""
        self.clock.advance(seconds=after)
        before = len(self.items)
        self.problem = None
        for _ in range(1000):
            if not await self.poll_page():
                return self.items[before:]
        raise AssertionError("the adapter never stops saying `more`")

    async def poll_page(self):
        self._adapter = self._adapter or self._type(self.settings, self._context)
        cursor = self.stored_cursor and self._cursors.validate_json(self.stored_cursor)
        try:
            changes = await self._adapter.changes(cursor)
        except BaseException:
            await self.restart()
            raise
        self.stored_cursor = self._cursors.dump_json(changes.cursor)
        self.problem = changes.problem or self.problem
        self.notices += [changes.notice] if changes.notice else []
        self.emitted += changes.items
        for item in changes.items:
            if item.resolves:
                self.all_clears.append(item)
            elif item.id not in self._seen:
                self._seen.add(item.id)
                self.items.append(item)
        return changes.more and not changes.problem

    def agenda(self, start, end):
        return self._type.agenda(self._cursors.validate_json(self.stored_cursor), start, end)

    async def restart(self, table=None):
        """Keep only the cursor and the seen ids, as a restart or a reload does."""
        adapter, self._adapter = self._adapter, None
        if adapter:
            await adapter.aclose()
        if table:
            self._configure(table)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.restart()

    def _configure(self, table):
        own = dict(table)
        self._type = entry_points(group="heartbeatd.adapters")[own.pop("kind")].load()
        self.settings = self._type.settings_type.model_validate(own, context={"folder": self.folder})
        self._cursors = TypeAdapter(self._type.cursor_type)

    async def _unseen(self, ids):
        return [id for id in ids if id not in self._seen]

    async def _sleep(self, seconds):
        self.clock.advance(seconds=seconds)


def texts(items):
    return [item.text for item in items]


def sorted_texts(items):
    return sorted(text.strip() for text in texts(items))


async def failure_of(source):
    """Of the next poll, whether it fails whole or in part."""
    try:
        await source.poll()
    except Failure as failure:
        return failure
    return source.problem
