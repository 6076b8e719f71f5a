"""Gives a message its buttons or links, and follows each ntfy server's reply topic to act on the presses."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import NamedTuple

import anyio

from heartbeatd import actions
from heartbeatd.base.errors import Failure, NeedsOperator, unexpected
from heartbeatd.base.logs import log
from heartbeatd.base.secrets import Secret
from heartbeatd.base.text import one_line
from heartbeatd.base.units import MINUTE
from heartbeatd.domain import Notification, Priority
from heartbeatd.notify.ntfy import NtfyServer, Reply, new_reply_topic
from heartbeatd.notify.send import Send, Target, describe
from heartbeatd.notify.services import Extras
from heartbeatd.pipeline.health import Health
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.pipeline.steering import apply_new_mutes
from heartbeatd.store import codes
from heartbeatd.store.codes import Press
from heartbeatd.store.database import StateError
from heartbeatd.store.failures import Subject

_MAX_BACKOFF = 5 * MINUTE
_STABLE_AFTER = MINUTE
_CATCH_UP_TIMEOUT = 30


class Offer(NamedTuple):
    """The ways to answer a message."""

    pages: Mapping[int, str]
    buttons: str = ""


class _User(NamedTuple):
    """A URL that sends buttons through a server."""

    seat: str
    route: str
    url: Secret
    server: NtfyServer


class Buttons:
    def __init__(self, runtime: Runtime, health: Health, send: Send) -> None:
        self._runtime = runtime
        self._health = health
        self._send = send
        self._followed: Mapping[str, Sequence[_User]] = {}
        self._changed = anyio.Event()

    async def offer(self, notes: Sequence[Notification], target: Target | None) -> Offer:
        """Return buttons on ntfy, and elsewhere links that need no sign-in. No target means the log."""
        runtime, first = self._runtime, notes[0]
        now, public_url = runtime.clock.now(), (runtime.config.daemon.public_url or "").rstrip("/")
        ids = [line.item for note in notes for line in note.lines if line.item]
        pages = {id: f"{public_url}/items/{id}" for id in ids if public_url}
        if not (ids and target and runtime.route(runtime.seats[first.seat], first.route).buttons):
            return Offer(pages)
        server = target.ntfy

        def issue(db: Connection) -> Offer:
            topic = server and codes.add_reply_topic(db, server.key, new_reply_topic())
            if server and topic and not topic.refused:
                issued = {
                    act: codes.issue(db, first, act, on, now) for act, on in _choices(db, notes).items()
                }
                return Offer(pages, server.buttons(topic.name, issued))
            links = {id: codes.issue(db, first, codes.LINK, [id], now) for id in pages}
            return Offer({id: f"{pages[id]}/{code}" for id, code in links.items()})

        offer = await runtime.store.write_unsynced(issue) if server or pages else Offer(pages)
        if server and server.key not in self._followed:
            self.refresh()
        return offer

    def refresh(self) -> None:
        """Subscribe afresh, as after a reload. No press is lost, since each subscription resumes."""
        self._changed.set()

    async def follow(self) -> None:
        """Keep one subscription to each server, until this is cancelled."""
        while True:
            self._changed = anyio.Event()
            self._followed = await self._users()
            async with anyio.create_task_group() as tasks:
                for key in self._followed:
                    tasks.start_soon(self._stay_subscribed, key)
                await self._changed.wait()
                tasks.cancel_scope.cancel()

    async def catch_up(self) -> None:
        """Act on the presses that the servers have stored, for `run --once`."""
        self._followed = await self._users()
        with anyio.move_on_after(_CATCH_UP_TIMEOUT):
            async with anyio.create_task_group() as tasks:
                for key in self._followed:
                    tasks.start_soon(self._subscribe, key)

    async def _users(self) -> dict[str, list[_User]]:
        """Find the URLs of each server that has been sent buttons. Before that, nothing can be pressed."""
        runtime, users = self._runtime, defaultdict[str, list[_User]](list)
        topics = await runtime.store.read(codes.reply_topics)
        for seat in runtime.config.seats.values() if topics else ():
            for name in runtime.routes(seat):
                route = runtime.route(seat, name)
                for url in route.urls if route.buttons else ():
                    if (server := (await describe(url)).ntfy) and server.key in topics:
                        users[server.key].append(_User(seat.name, name, url, server))
        return dict(users)

    async def _stay_subscribed(self, key: str) -> None:
        failures = 0
        while True:
            started = anyio.current_time()
            await self._subscribe(key, again=failures > 0)
            failures = 1 if anyio.current_time() - started > _STABLE_AFTER else failures + 1
            await anyio.sleep(self._runtime.backoff(failures, first=1, longest=_MAX_BACKOFF))

    async def _subscribe(self, key: str, *, again: bool = False) -> None:
        """Read a server's replies until the stream ends, with the first of its users' sign-ins that may."""
        store, users = self._runtime.store, self._followed[key]
        topic = (await store.read(codes.reply_topics))[key]
        refusal = None
        for user in {user.server: user for user in users}.values():
            server = (await describe(user.url)).ntfy or user.server  # its secret's file may have changed
            try:
                async with server.replies(topic.name, topic.last_id, wait=not self._runtime.once) as replies:
                    if topic.refused:
                        await store.write(codes.set_refused, key, False)
                    async for reply in replies:
                        await self._answer(key, reply)
            except NeedsOperator as failure:
                refusal = failure
                continue
            except Failure as failure:
                (log.debug if again else log.warning)("buttons_failing", why=str(failure))
            except StateError:
                raise
            except Exception as error:
                log.error("internal_error", why=f"{unexpected(error)} in buttons; please report this bug")
            return
        if not topic.refused:
            await store.write(codes.set_refused, key, True)
            advice = f"buttons are left out, since {refusal}; `heartbeatd check --live` tries them"
            await self._health.notice(users[0].seat, Subject("notify", "buttons"), advice)

    async def _answer(self, key: str, reply: Reply) -> None:
        """Act on a reply, in one transaction with using up its code, and confirm it quietly."""
        now = self._runtime.clock.now()

        def commit(db: Connection) -> tuple[Press | None, str]:
            codes.save_position(db, key, reply.id)
            if not (press := codes.use(db, reply.text, now)):
                return None, ""
            try:
                return press, actions.respond(db, press.action, press.items, now)
            except actions.ActionError as error:
                return press, f"Not done: {error}."

        # After a power cut the position goes back too, so the server repeats the press.
        press, said = await self._runtime.store.write_unsynced(commit)
        if not press:
            return
        log.info("pressed", seat=press.seat, action=press.action, items=press.items)
        await apply_new_mutes(self._runtime)
        for user in self._followed[key]:
            if (user.seat, user.route) == (press.seat, press.route):
                with suppress(Failure):  # it is done, and a late confirmation would only confuse
                    await self._send(user.url, "heartbeatd", one_line(said, 300), Extras("low"))


def _choices(db: Connection, notes: Sequence[Notification]) -> dict[str, list[int]]:
    """Return the items that each of a message's buttons acts on."""
    lines = [line for note in notes if note.kind != "digest" for line in note.lines]
    ids = [line.item for line in lines if line.item]
    if len(notes) == len(ids) == 1:
        return dict.fromkeys(actions.responses(db, ids[0]), ids)
    # One press must not hold back a VIP or a severe alert that only happened to share the message.
    routine = [line.item for line in lines if line.item and line.priority < Priority.URGENT]
    return {action: items for action, items in (("useful", ids), ("snooze", routine)) if items}
