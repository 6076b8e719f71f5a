"""Checks whether the owner has responded to a message."""

from collections.abc import Callable
from datetime import UTC, datetime

from heartbeatd.adapter import FollowUp, Item
from heartbeatd_adapters.slack.api import GONE, MALFORMED, Api, Json, Refused, unreadable
from heartbeatd_adapters.slack.directory import next_page
from heartbeatd_adapters.slack.items import is_noise
from heartbeatd_adapters.slack.limits import RESERVE

_MAX_PAGES = RESERVE - 1  # with the call for the message itself, a check always fits in the reserve


class Question:
    def __init__(self, api: Api, item: Item) -> None:
        self._api = api
        self._owner = api.account.user
        self._channel, _, self._ts = item.id.partition(":")
        self._direct = item.thread == self._channel

    async def what_came_of_it(self) -> FollowUp:
        """Find the owner's response. It is moot if they left the conversation, or the message was deleted."""
        try:
            return await self._look()
        except Refused as refusal:  # a retry would block other checks
            return FollowUp("moot" if refusal.code in (*GONE, "thread_not_found") else "unknown")
        except MALFORMED:
            raise unreadable("a call") from None

    async def _look(self) -> FollowUp:
        reply = await self._api.call_reserved(
            "conversations.replies", channel=self._channel, ts=self._ts, limit=1
        )
        asked: Json = next((message for message in reply["messages"] if message["ts"] == self._ts), {})
        if asked.get("subtype") == "tombstone":
            return FollowUp("moot")
        if self._reacted(asked):
            return FollowUp("replied")
        parent = asked.get("thread_ts")
        if parent and (later := await self._later("conversations.replies", self._took_part, ts=parent)):
            return self._reply(later, certain=True)
        if self._direct:
            return self._reply(
                await self._later("conversations.history", self._took_part), certain=not parent
            )
        if not _outside_threads(asked):
            return FollowUp("nothing")
        # In a channel, other threads and reactions to other messages are about other things.
        later = await self._later(
            "conversations.history", lambda one: self._wrote(one) and _outside_threads(one)
        )
        return self._reply(later, certain=False)

    def _reply(self, later: list[Json], *, certain: bool) -> FollowUp:
        """Date a response. A reaction has no time, and one to another message may be about that alone."""
        if times := [float(message["ts"]) for message in later if self._wrote(message)]:
            return FollowUp("replied", datetime.fromtimestamp(min(times), UTC), certain)
        return FollowUp("replied", certain=False) if later else FollowUp("nothing")

    async def _later(self, method: str, counts: Callable[[Json], bool], **params: str) -> list[Json]:
        """Return the later messages that count, from the first page that has any."""
        page = ""
        for _ in range(_MAX_PAGES):
            reply = await self._api.call_reserved(
                method, channel=self._channel, oldest=self._ts, limit=500, cursor=page, **params
            )
            # A thread's parent comes back whatever the bound.
            if found := [
                message for message in reply["messages"] if message["ts"] > self._ts and counts(message)
            ]:
                return found
            if not (page := next_page(reply)):
                break
        return []

    def _took_part(self, message: Json) -> bool:
        return self._wrote(message) or self._reacted(message) or self._owner in message.get("reply_users", ())

    def _wrote(self, message: Json) -> bool:
        return message.get("user") == self._owner and not is_noise(message)

    def _reacted(self, message: Json) -> bool:
        return any(self._owner in reaction.get("users", ()) for reaction in message.get("reactions", ()))


def _outside_threads(message: Json) -> bool:
    return message.get("thread_ts") in (None, message.get("ts"))
