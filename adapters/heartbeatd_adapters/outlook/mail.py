"""Polls the watched folders, and fetches each new message separately so that none blocks the rest."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial

from heartbeatd.adapter import Changes, Context, Failure, Item, RetryAt, Transient, in_thread
from heartbeatd_adapters.outlook.errors import Rejected, endless
from heartbeatd_adapters.outlook.folders import Folder, read_page
from heartbeatd_adapters.outlook.graph import Forbidden, Graph
from heartbeatd_adapters.outlook.messages import Waiting, to_item
from heartbeatd_adapters.outlook.settings import OutlookSettings

_BATCH = 25
# A message that has failed this often and for this long goes on with what its listing said.
_MAX_FAILURES = 3
_RETRY_FOR = timedelta(minutes=15)


@dataclass(frozen=True, slots=True)
class Mailbox:
    folders: dict[str, Folder]
    waiting: tuple[Waiting, ...] = ()


class Mail:
    def __init__(self, graph: Graph, settings: OutlookSettings, context: Context) -> None:
        self._graph, self._settings, self._context = graph, settings, context

    async def changes(self, before: Mailbox | None, account: str) -> Changes[Mailbox]:
        now = self._context.now().replace(microsecond=0)  # Graph's times are whole seconds
        since = now if before else self._context.backfill_since or now
        known = before.folders if before else {}
        folders = {name: known.get(name) or Folder(since, since) for name in self._settings.folders}
        waiting = {message.id: message for message in before.waiting} if before else {}
        started = dict(folders)
        # More is listed only when little is waiting, so that the cursor stays small.
        has_room = sum(not message.failures for message in waiting.values()) < _BATCH
        failed = await self._list(folders, waiting) if has_room else {}
        problem = next(reversed(failed.values()), None)
        items: list[Item] = []
        behind = any(folder.behind for name, folder in folders.items() if name not in failed)
        if isinstance(problem, RetryAt) or len(failed) == len(folders):
            more = False
        else:
            items, failure = await self._fetch(waiting, account)
            more = (behind and isinstance(failure, Transient)) if failure else (behind or bool(waiting))
            problem = failure if isinstance(failure, RetryAt) else problem or failure
        after = Mailbox(folders, tuple(waiting.values()))
        if problem and len(failed) == len(folders) and folders == started:
            raise problem
        return Changes(items, after, more, None if more else problem)

    async def _list(self, folders: dict[str, Folder], waiting: dict[str, Waiting]) -> dict[str, Failure]:
        """Read a page of each folder into `waiting`, and return the failures by folder."""
        failed: dict[str, Failure] = {}
        for name in folders:
            try:
                folders[name], found = await read_page(self._graph, name, folders[name], self._context)
            except Failure as failure:
                failed[name] = failure
                if isinstance(failure, RetryAt):
                    break
                continue
            if folders[name].stuck:
                failed[name] = endless()
            new = {entry["id"]: entry for entry in found if entry["id"] not in waiting}
            for id in await self._context.unseen(list(new)) if new else ():
                waiting[id] = Waiting.of(new[id])
        return failed

    async def _fetch(self, waiting: dict[str, Waiting], account: str) -> tuple[list[Item], Failure | None]:
        """Fetch one batch, and take it out of `waiting`. Return a failure only if nothing got through."""
        now, count = self._context.now(), len(waiting)
        items: list[Item] = []
        failure: Failure | None = None
        for message in sorted(waiting.values(), key=lambda one: (one.failures, one.received or now))[:_BATCH]:
            raw, gone = None, False
            try:
                raw = await self._graph.mime(message.id)
            except (Transient, Forbidden) as error:
                gone, since = (
                    isinstance(error, Rejected) and error.status == 404,
                    message.failing_since or now,
                )
                if not gone and (message.failures < _MAX_FAILURES or now - since < _RETRY_FOR):
                    waiting[message.id] = replace(message, failures=message.failures + 1, failing_since=since)
                    failure = Transient("Microsoft does not hand over a message; it will be retried")
                    if self._graph.retrier.has_time():
                        continue
                    break
            except Failure as error:  # a rate limit or a dead credential is no fault of this message
                return items, error
            del waiting[message.id]
            if not gone:
                items.append(
                    await in_thread(partial(to_item, message, raw, account, self._settings.addresses))
                )
            if not self._graph.retrier.has_time():
                break
        untried = any(not message.failures for message in waiting.values())
        return items, None if len(waiting) < count or untried else failure
