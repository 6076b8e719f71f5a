"""Tracks the owner's conversations, and resolves the entries of `channels`."""

from dataclasses import replace

from heartbeatd.adapter import DAY, NeedsOperator
from heartbeatd_adapters.slack.api import UNKNOWN, Api, Json, Refused
from heartbeatd_adapters.slack.cursor import (
    SECOND,
    TYPES,
    Conversation,
    Cursor,
    Job,
    Stamp,
    Walk,
    Watch,
    stamp,
)
from heartbeatd_adapters.slack.settings import is_channel_id

_KEPT_OUTSIDE = 30 * DAY * SECOND


def next_page(reply: Json) -> str:
    page: str = (reply.get("response_metadata") or {}).get("next_cursor") or ""
    if reply.get("has_more") and not page:
        raise ValueError("more pages, and no way to them")
    return page


def _direct_title(channel: Json) -> str:
    """Return "DM", "Group DM", or "" for a channel. Without Slack's flags, the id and name decide."""
    if channel.get("is_im", channel["id"].startswith("D") or ("user" in channel and "name" not in channel)):
        return "DM"
    return "Group DM" if channel.get("is_mpim", str(channel.get("name")).startswith("mpdm-")) else ""


class Directory:
    """Lists conversations and groups. Each async method reads one page, and returns the updated walk."""

    def __init__(self, api: Api, cursor: Cursor) -> None:
        self._api = api
        self._cursor = cursor

    def watch(self, entries: tuple[str, ...], since: Stamp) -> None:
        """Follow a change to `channels`. An added entry is watched from `since`."""
        cursor = self._cursor
        known = {name: id for id, place in cursor.conversations.items() for name in (id, place.title)}
        cursor.watches = {
            entry: cursor.watches.get(entry) or Watch(since, known.get(entry, "")) for entry in entries
        }
        self._apply_watches()

    def meet(self, channel: Json, since: Stamp) -> Conversation:
        """Add or update a conversation. A new one is read from `since`."""
        cursor, id = self._cursor, channel["id"]
        direct_title = _direct_title(channel)
        if id not in cursor.conversations:
            cursor.conversations[id] = Conversation(f"#{id}", False, since, read=since, swept=since)
        place = cursor.conversations[id]
        if direct_title:
            place.title, place.direct = direct_title, True
        elif channel.get("name"):  # a search hit may give the id alone
            place.title, place.direct = f"#{channel['name']}", False
        for entry in (id, place.title):
            if entry in cursor.watches and cursor.watches[entry].id != id:
                cursor.watches[entry] = Watch(cursor.watches[entry].since, id)
                self._apply_watches()
        return place

    async def list(self, walk: Walk) -> Walk:
        cursor, type = self._cursor, walk.job.target
        reply = await self._memberships(type or ",".join(TYPES), walk.page)
        channels = [c for c in reply["channels"] if c.get("is_member", True) and not c.get("is_user_deleted")]
        since = self._last_looked(walk.job, self._last_looked(Job("list"), cursor.since))
        for channel in channels:
            place = self.meet(channel, since)
            place.member, place.listed_as = True, type
        walk = replace(walk, page=next_page(reply), found=(*walk.found, *(c["id"] for c in channels)))
        if not walk.page:
            for id in sorted(cursor.conversations.keys() - walk.found):
                place = cursor.conversations[id]
                if type in ("", place.listed_as) or not place.member:
                    self._retire(id)
        if cursor.lists_by_type and not type:
            cursor.lists_by_type = False
            self._drop_idle_walks()
        return walk

    async def find(self, walk: Walk) -> Walk:
        """Look for a watched channel that the owner has not joined."""
        entry = walk.job.target
        if is_channel_id(entry):
            try:
                self._found(entry, (await self._api.call("conversations.info", channel=entry))["channel"])
            except Refused as refusal:
                if refusal.code != "channel_not_found":
                    self._found(entry, {"id": entry})  # only the name is lacking: history may still answer
            return walk
        try:
            reply = await self._listing("conversations.list", "public_channel", walk.page)
        except Refused as refusal:
            if refusal.code != UNKNOWN:
                raise
            return replace(walk, page="")
        for channel in reply["channels"]:
            if (name := f"#{channel.get('name')}") in self._cursor.watches:
                self._found(name, channel)
        return replace(walk, page=next_page(reply))

    async def groups(self, walk: Walk) -> Walk:
        groups = (await self._api.call("usergroups.list", include_users=True))["usergroups"]
        owner = self._api.account.user
        self._cursor.groups = tuple(sorted(g["id"] for g in groups if owner in g.get("users", ())))
        return walk

    def missing_channels(self) -> NeedsOperator | None:
        cursor = self._cursor
        missing = [
            entry
            for entry, watch in cursor.watches.items()
            if not watch.id and cursor.visits.get(Job("find", entry).key)
        ]
        if not missing or not (cursor.lists_by_type or Job("list").key in cursor.visits):
            return None
        return NeedsOperator(
            f"Slack shows no channel {', '.join(missing)}; correct `channels`, or join it if it is private"
        )

    async def _memberships(self, types: str, page: str) -> Json:
        try:
            return await self._listing("users.conversations", types, page)
        except Refused as refusal:
            if refusal.code != UNKNOWN:
                raise
            return await self._listing("conversations.list", types, page)

    async def _listing(self, method: str, types: str, page: str) -> Json:
        return await self._api.call(method, types=types, exclude_archived=True, limit=999, cursor=page)

    def _found(self, entry: str, channel: Json) -> None:
        self.meet(channel, self._last_looked(Job("find", entry), self._cursor.watches[entry].since))

    def _last_looked(self, job: Job, earliest: Stamp) -> Stamp:
        """Return when a job last ran, less a day for wrong clocks. What it finds now appeared after that."""
        return max(earliest, stamp(self._cursor.visits.get(job.key, 0) - DAY))

    def _apply_watches(self) -> None:
        cursor = self._cursor
        watched = {watch.id: watch.since for watch in cursor.watches.values()}
        for id, place in cursor.conversations.items():
            if id not in watched or place.whole_since is None:
                place.whole_since = watched.get(id)
        self._drop_idle_walks()

    def _drop_idle_walks(self) -> None:
        cursor = self._cursor
        cursor.walks = {key: walk for key, walk in cursor.walks.items() if cursor.has(walk.job)}

    def _retire(self, id: str) -> None:
        """Read a conversation once more when it is left or archived, and then only its live threads."""
        cursor = self._cursor
        place = cursor.conversations[id]
        if place.member:
            place.member = False
            cursor.call_for(Job("new", id), place.read)
            cursor.call_for(Job("deep", id), place.swept)
        elif not place.polled and all(walk.job.target != id for walk in cursor.walks.values()):
            stale = stamp(self._api.clock()) - _KEPT_OUTSIDE
            place.threads = {at: thread for at, thread in place.threads.items() if thread.read > stale}
            if not place.threads:
                cursor.forget(id)
