"""Turns messages into items."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import anyio

from heartbeatd.adapter import Failure, Item
from heartbeatd_adapters.slack.api import Api, Json, Refused, Spent
from heartbeatd_adapters.slack.cursor import SECOND, Stamp, ts
from heartbeatd_adapters.slack.text import people, readable, salvage

_NOISE = ("channel_", "group_", "bot_add", "bot_remove", "pinned_item", "unpinned_item", "tombstone")
_SLACKBOT = "USLACKBOT"
_MAX_NAMES = 500
_NAMING_SECONDS = 20


@dataclass(frozen=True, slots=True)
class News:
    channel: str
    title: str
    direct: bool
    at: Stamp
    message: Json
    to_me: bool


def is_noise(message: Json) -> bool:
    """Return whether a message is a join, a rename or the like. An unknown subtype counts as content."""
    return str(message.get("subtype")).startswith(_NOISE)


class ItemWriter:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._names: dict[str, str] = {}

    async def items(self, found: Sequence[News], channels: Mapping[str, str]) -> list[Item]:
        texts = [salvage(news.message) for news in found]
        senders = [_to_name(news.message) for news in found]
        await self._learn_names(senders + [id for text, _ in texts for id in people(text)])
        names = {**channels, **{id: name for id, name in self._names.items() if name}}
        return [
            self._item(news, readable(text, names), degraded)
            for news, (text, degraded) in zip(found, texts, strict=True)
        ]

    async def _learn_names(self, ids: Sequence[str]) -> None:
        """Look up users and bots. After a failure or timeout the id is shown, so no message is delayed."""
        if len(self._names) > _MAX_NAMES:
            self._names.clear()
        with anyio.move_on_after(_NAMING_SECONDS), suppress(Failure, Spent):
            for id in dict.fromkeys(ids):
                if id.startswith(("U", "W", "B")) and id not in self._names:
                    kind = "bot" if id.startswith("B") else "user"
                    with suppress(Refused):
                        found = (await self._api.call(f"{kind}s.info", **{kind: id})).get(kind)
                        self._names[id] = _first(found, "real_name", "name")

    def _item(self, news: News, text: str, degraded: str) -> Item:
        message, sent = news.message, ts(news.at)
        sender = _first(message, "user", "bot_id")
        parent = _first(message, "thread_ts") or sent
        is_bot = bool(message.get("bot_id")) or message.get("subtype") == "bot_message" or sender == _SLACKBOT
        url = f"{self._api.account.url.rstrip('/')}/archives/{news.channel}/p{sent.replace('.', '')}"
        if parent != sent:
            url += f"?thread_ts={parent}&cid={news.channel}"
        files = message.get("files")
        return Item(
            id=f"{news.channel}:{sent}",
            subject=news.title if parent == sent else f"{news.title} (thread)",
            text=text,
            generic_subject=True,
            sender=sender and f"slack:{sender}",
            sender_name=_first(message, "username")
            or self._names.get(sender)
            or _first(message.get("bot_profile") or message.get("user_profile"), "real_name", "name")
            or sender,
            at=datetime.fromtimestamp(news.at / SECOND, UTC),
            url=url if self._api.account.url else "",
            thread=news.channel if news.direct else f"{news.channel}:{parent}",
            to_me=news.to_me,
            bulk=is_bot and not news.to_me,
            attachments=tuple(
                _first(file, "name", "title") or "file" for file in (files if isinstance(files, list) else ())
            ),
            degraded=degraded,
        )


def _to_name(message: Json) -> str:
    """Return the id of the sender to look up, unless it is a bot that names itself."""
    named = _first(message, "username") or _first(message.get("bot_profile"), "name")
    return _first(message, "user") or ("" if named else _first(message, "bot_id"))


def _first(fields: object, *keys: str) -> str:
    return next((str(fields[key]) for key in keys if isinstance(fields, dict) and fields.get(key)), "")
