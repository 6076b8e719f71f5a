"""Finds the messages to report: in history, in threads, and by search."""

from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from heartbeatd.adapter import DAY, HOUR
from heartbeatd_adapters.slack.api import Api, Json
from heartbeatd_adapters.slack.cursor import FINDERS, SECOND, Cursor, Job, Stamp, Thread, Walk, stamp, ts
from heartbeatd_adapters.slack.directory import Directory, next_page
from heartbeatd_adapters.slack.items import News, is_noise
from heartbeatd_adapters.slack.text import mentioned

_RECENT = 14 * DAY * SECOND
_DEEP_MESSAGES = 5000
_KEPT_THREADS = 20
_SEARCH_LAG = 2 * HOUR * SECOND
_LAST_SEARCH_PAGE = 100


class Reader:
    """Its async methods each read one page of a walk, and return the walk with its next page, if any.

    Pages come in either order, so a mark moves only with the last of them.
    """

    def __init__(self, api: Api, cursor: Cursor, directory: Directory) -> None:
        self.news: dict[tuple[Stamp, str], News] = {}
        self._api = api
        self._cursor = cursor
        self._directory = directory
        self._owner = api.account.user

    def begin(self, job: Job) -> Walk:
        cursor = self._cursor
        if job.task == "search":
            skew = self._api.slack_clock() - self._api.clock()
            searched = stamp(cursor.visits.get(job.key, 0) + min(skew, 0))
            return Walk(job, max(cursor.since, searched - _SEARCH_LAG))
        if job.task in FINDERS:
            return Walk(job)
        place = cursor.conversations[job.target]
        if job.task == "new":
            return Walk(job, place.read)
        if job.task == "thread":
            return Walk(job, place.threads[job.thread].read)
        # Counted from the mark and not the clock, so that downtime leaves no gap. Whatever is no later
        # than a message already read was there before the sweep, which makes that the next mark.
        newest = max([place.read, *(thread.read for thread in place.threads.values())])
        return Walk(job, max(place.swept - _RECENT, 0), newest=newest)

    async def new(self, walk: Walk) -> Walk:
        id = walk.job.target
        place = self._cursor.conversations[id]
        messages, walk = await self._page("conversations.history", walk, walk.oldest)
        fresh = stamp(self._api.clock() - DAY)
        for at, message in messages:
            if at <= place.read:
                continue
            self._consider(id, at, message, in_own_thread=False)
            self._notice_replies(id, at, message)
            if (parent := stamp(message.get("thread_ts") or ts(at))) != at:  # also sent to the channel
                self._notice(id, parent, at)
            elif message.get("user") == self._owner and not place.direct and at > fresh:
                place.threads.setdefault(at, Thread(at, mine=True))  # answers are likely, and soon
            walk = replace(walk, newest=max(walk.newest, at))
        if not walk.page:
            place.read = max(place.read, walk.newest)
        return walk

    async def recent(self, walk: Walk) -> Walk:
        """Reread recent messages to find replies, which history shows only on a thread's parent."""
        messages, walk = await self._page("conversations.history", walk, walk.oldest)
        for at, message in messages:
            self._notice_replies(walk.job.target, at, message)
        return walk

    async def deep(self, walk: Walk) -> Walk:
        """Reread older messages too, newest first, to find replies in old threads."""
        id = walk.job.target
        messages, walk = await self._page("conversations.history", walk, 0)
        for at, message in messages:
            self._notice_replies(id, at, message)
        if walk.count >= _DEEP_MESSAGES and messages and messages[0][0] < walk.oldest:
            walk = replace(walk, page="")
        if not walk.page:
            self._settle_threads(id, walk.newest)
        return walk

    async def thread(self, walk: Walk) -> Walk:
        _, id, parent = walk.job
        threads = self._cursor.conversations[id].threads
        messages, walk = await self._page("conversations.replies", walk, walk.oldest, ts=ts(parent))
        read, mine = threads[parent]
        for at, message in messages:
            mine = mine or message.get("user") == self._owner
            if at > read:
                self._consider(id, at, message, in_own_thread=mine)
                walk = replace(walk, newest=max(walk.newest, at))
        threads[parent] = Thread(read if walk.page else max(read, walk.newest), mine)
        return walk

    async def search(self, walk: Walk) -> Walk:
        """Queue the threads and conversations with search hits. Search lags and merges its results."""
        query = f"{walk.job.target}<@{self._owner}>"
        after = walk.oldest / SECOND - 2 * DAY  # Slack leaves out the day named, in the owner's time zone
        if after > 0:
            query += f" after:{datetime.fromtimestamp(after, UTC):%Y-%m-%d}"
        page = int(walk.page or 1)
        reply = await self._api.call("search.messages", query=query, sort="timestamp", count=100, page=page)
        found = reply["messages"]
        hits = [(at, hit) for at, hit in _in_order(found["matches"]) if at > walk.oldest]
        for at, hit in hits:
            place, id = self._directory.meet(hit["channel"], walk.oldest), hit["channel"]["id"]
            link = parse_qs(urlsplit(hit.get("permalink", "")).query)
            parent = stamp(hit.get("thread_ts") or link.get("thread_ts", [hit["ts"]])[0])
            if parent != at or not place.polled:
                self._notice(id, parent, at)
            elif at > place.read:
                self._cursor.call_for(Job("new", id), place.read)
        pages = min(found.get("paging", {}).get("pages", 1), _LAST_SEARCH_PAGE)
        return replace(
            walk, page=str(page + 1) if page < pages and len(hits) == len(found["matches"]) else ""
        )

    async def _page(
        self, method: str, walk: Walk, oldest: Stamp, **params: str
    ) -> tuple[list[tuple[Stamp, Json]], Walk]:
        reply = await self._api.call(
            method,
            channel=walk.job.target,
            oldest=ts(oldest) if oldest else None,
            limit=500,
            cursor=walk.page,
            **params,
        )
        messages = _in_order(reply["messages"])
        return messages, replace(walk, page=next_page(reply), count=walk.count + len(messages))

    def _consider(self, id: str, at: Stamp, message: Json, *, in_own_thread: bool) -> None:
        if message.get("user") == self._owner or is_noise(message):
            return
        place = self._cursor.conversations[id]
        to_me = place.direct or in_own_thread or mentioned(message, (self._owner, *self._cursor.groups))
        if to_me or (place.whole_since is not None and at > place.whole_since):
            self.news[at, id] = News(id, place.title, place.direct, at, message, to_me)

    def _notice_replies(self, id: str, parent: Stamp, message: Json) -> None:
        if message.get("latest_reply") and message.get("thread_ts", message["ts"]) == message["ts"]:
            place, latest = self._cursor.conversations[id], stamp(message["latest_reply"])
            if parent in place.threads or latest > place.swept:
                self._notice(id, parent, latest)

    def _notice(self, id: str, parent: Stamp, at: Stamp) -> None:
        """Queue a thread, unless its message at `at` has been read."""
        place, job = self._cursor.conversations[id], Job("thread", id, parent)
        if parent in place.threads:
            if at > place.threads[parent].read:
                self._cursor.call_for(job, place.threads[parent].read)
        elif at > place.since:
            read = max(place.swept, parent) if place.polled else place.since
            place.threads[parent] = Thread(min(read, at - 1))
            self._cursor.call_for(job, 0)  # from the top, to learn whether the owner is in it

    def _settle_threads(self, id: str, swept: Stamp) -> None:
        """Advance `swept` and drop the threads that it covers, except the latest that are followed."""
        place = self._cursor.conversations[id]
        place.swept = max(place.swept, swept)
        followed = [
            (thread.read, parent)
            for parent, thread in place.threads.items()
            if (thread.mine or place.wanted_whole) and thread.read > parent
        ]
        kept = {parent for _, parent in sorted(followed)[-_KEPT_THREADS:]}
        place.threads = {
            parent: thread
            for parent, thread in place.threads.items()
            if parent in kept
            or thread.read > place.swept
            or Job("thread", id, parent).key in self._cursor.walks
        }


def _in_order(messages: list[Json]) -> list[tuple[Stamp, Json]]:
    stamped = [(stamp(message["ts"]), message) for message in messages if message.get("ts")]
    return sorted(stamped, key=lambda pair: pair[0])
