"""Checks whether the owner has responded to a message."""

from collections.abc import Callable

from heartbeatd.adapter import Item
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

    async def is_answered(self) -> bool:
        """Return whether the owner responded or left the conversation, or the message was deleted."""
        try:
            return await self._look()
        except Refused as refusal:  # a retry would block other checks; if unsure, it is unanswered
            return refusal.code in (*GONE, "thread_not_found")
        except MALFORMED:
            raise unreadable("a call") from None

    async def _look(self) -> bool:
        reply = await self._api.call_reserved(
            "conversations.replies", channel=self._channel, ts=self._ts, limit=1
        )
        asked: Json = next((message for message in reply["messages"] if message["ts"] == self._ts), {})
        if asked.get("subtype") == "tombstone" or self._reacted(asked):
            return True
        parent = asked.get("thread_ts")
        if parent and await self._any_later("conversations.replies", self._took_part, ts=parent):
            return True
        if self._direct:
            return await self._any_later("conversations.history", self._took_part)
        # In a channel, other threads and reactions to other messages are about other things.
        return _outside_threads(asked) and await self._any_later(
            "conversations.history", lambda message: self._wrote(message) and _outside_threads(message)
        )

    async def _any_later(self, method: str, counts: Callable[[Json], bool], **params: str) -> bool:
        page = ""
        for _ in range(_MAX_PAGES):
            reply = await self._api.call_reserved(
                method, channel=self._channel, oldest=self._ts, limit=500, cursor=page, **params
            )
            # A thread's parent comes back whatever the bound.
            if any(counts(message) for message in reply["messages"] if message["ts"] > self._ts):
                return True
            if not (page := next_page(reply)):
                break
        return False

    def _took_part(self, message: Json) -> bool:
        return self._wrote(message) or self._reacted(message) or self._owner in message.get("reply_users", ())

    def _wrote(self, message: Json) -> bool:
        return message.get("user") == self._owner and not is_noise(message)

    def _reacted(self, message: Json) -> bool:
        return any(self._owner in reaction.get("users", ()) for reaction in message.get("reactions", ()))


def _outside_threads(message: Json) -> bool:
    return message.get("thread_ts") in (None, message.get("ts"))
