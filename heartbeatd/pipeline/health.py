"""Tracks what is failing, and tells the owner once, then daily, and on recovery."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from sqlite3 import Connection
from typing import Literal

from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.base.logs import log
from heartbeatd.base.sandbox import explain
from heartbeatd.base.secrets import Secret, scrub
from heartbeatd.base.text import one_line, span
from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.config.backends import BackendConfig
from heartbeatd.config.model import Seat, Source, within
from heartbeatd.domain import Notification, Priority
from heartbeatd.pipeline.runtime import Runtime
from heartbeatd.store import failures, outbox
from heartbeatd.store.failures import FailureState, Subject

_FAILURES_UNTOLD = 2
_NOTICE = "needs a look"
_RECOVERED = "has recovered"
_LONG_LIMIT = HOUR
_WORSE_AFTER = 10 * MINUTE
_FLAP_PATIENCE = 30 * MINUTE


def about(source: Source, part: Literal["source", "expect_every"] = "source") -> tuple[str, Subject]:
    """Return the seat and the subject under which a source's health is kept."""
    return source.seat, Subject(part, source.name)


def subject_for(route: str, position: int) -> Subject:
    """Name a destination by its position, because its URL is a secret."""
    return Subject("notify", f"url {position + 1}" + (f" of {route}" if route else ""))


def _backend(seat: Seat, part: str) -> BackendConfig | None:
    backend = {"triage": seat.triage, "agent": seat.agent, "audit": seat.auditor}.get(part)
    return backend if backend and backend.traits.is_called else None


class Health:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._states: dict[tuple[str, Subject], FailureState] = {}

    async def load(self) -> None:
        self._states = {(t.seat, t.subject): t for t in await self._runtime.store.read(failures.load)}

    def failure(self, seat: str, subject: Subject) -> FailureState | None:
        state = self._states.get((seat, subject))
        return state if state and state.failures else None

    def basis(self, name: str, subject: Subject) -> str | None:
        """Hash the settings and secrets of a model or a URL, or return None if it has left the config."""
        runtime, settings = self._runtime, list[object]()
        if not (seat := runtime.seats.get(name)):
            return None
        if backend := _backend(seat, subject.part):
            settings = [backend.connection, backend.model, backend.timeout, *within(backend, Secret)]
        elif subject.part == "notify":
            routes = {route: runtime.route(seat, route).urls for route in runtime.routes(seat)}
            settings = [
                url for r in routes for n, url in enumerate(routes[r]) if subject_for(r, n) == subject
            ]
        for secret in [setting for setting in settings if isinstance(setting, Secret)]:
            with suppress(Failure):
                settings.append(secret.reveal())
        return hashlib.sha256(ascii(settings).encode()).hexdigest()[:16] if settings else None

    async def failing(
        self,
        seat: str,
        subject: Subject,
        failure: Failure,
        *,
        tell: bool = True,
        worked_at: float | None = None,
    ) -> FailureState:
        """Record a failure, and tell the owner if it is time. `worked_at` is when a total failure began."""
        now = self._runtime.clock.now()
        self._runtime.failed = True
        message = explain(one_line(scrub(str(failure)), 500))
        before = self._states.get((seat, subject)) or FailureState(seat, subject, "", now, 0)
        if not before.failures:
            before = replace(before, message="", since=now, told_at=None)
        since = min(before.since, now)  # the clock may have been set back
        state = replace(before, message=message, since=since, failures=before.failures + 1)
        state = replace(state, basis=self.basis(seat, subject) or "")
        news = message != before.message or self._runtime.once
        _log(log.warning if news else log.debug, state, "failing", why=message)
        if tell and (
            _worth_telling(state, failure, now) or _has_worsened(before, message, failure, worked_at, now)
        ):
            lasted = f" for {span(now - state.since)}" if now - state.since >= MINUTE else ""
            title = f"has been failing{lasted}" if lasted else "is failing"
            await self._save(replace(state, told_at=now), title, message)
        else:
            await self._save(state)
        return state

    async def recovered(self, seat: str, subject: Subject) -> bool:
        """Record a success, and return whether the subject had been failing."""
        if not (state := self.failure(seat, subject)):
            return False
        now = self._runtime.clock.now()
        lasted = span(now - state.since)
        _log(log.info, state, "recovered", after=lasted)
        if state.told_at is None:
            await self._save(replace(state, failures=0))
        else:
            told = replace(state, failures=0, recovered_at=now)
            await self._save(told, _RECOVERED, f"It works again, after {lasted}.")
        return True

    async def notice(self, seat: str, subject: Subject, advice: str) -> None:
        """Tell the owner something, though nothing is failing."""
        advice = one_line(scrub(advice), 500)
        log.warning("notice", about=str(subject), seat=seat, why=advice)
        await self._tell(seat, subject, _NOTICE, advice, lambda _: None)

    async def forget(self, gone: Callable[[FailureState], bool]) -> None:
        if stale := [self._states.pop(key) for key, t in list(self._states.items()) if gone(t)]:
            await self._runtime.store.write(failures.forget, stale)

    async def _save(self, state: FailureState, title: str = "", text: str = "") -> None:
        self._states[state.seat, state.subject] = state
        if title:
            await self._tell(state.seat, state.subject, title, text, partial(failures.save, state=state))
        else:
            await self._runtime.store.write_unsynced(failures.save, state)

    async def _tell(
        self, seat: str, subject: Subject, title: str, text: str, also: Callable[[Connection], None]
    ) -> None:
        source = (
            self._runtime.sources.get(subject.name) if subject.part in ("source", "expect_every") else None
        )
        pressing = bool(source and source.keys.urgent) and title != _NOTICE
        note = Notification(
            seat=seat,
            route=source.name
            if source and source.route and source.route.urls
            else self._route(seat, subject),
            urgent=pressing,
            priority=Priority.URGENT if pressing else Priority.NORMAL,
            low=title == _RECOVERED,
            kind="health",
            created_at=self._runtime.clock.now(),
            lines=(),
            title=f"heartbeatd: {subject} {title}",
            preface=text[:1].upper() + text[1:],
        )

        def commit(db: Connection) -> None:
            also(db)
            outbox.post(db, note)

        await self._runtime.store.write(commit)
        self._runtime.schedule_delivery(seat, note.route)

    def _route(self, name: str, subject: Subject) -> str:
        """Return the seat's route, unless only a source's own `notify` reaches anyone."""
        runtime, seat = self._runtime, self._runtime.seats[name]
        if seat.notify.urls:
            return ""
        routes = sorted(runtime.routes(seat), key=lambda route: not str(subject).endswith(f" {route}"))
        return next((route for route in routes if runtime.route(seat, route).urls), "")


def _worth_telling(state: FailureState, failure: Failure, now: float) -> bool:
    if state.told_at is not None:
        return now - state.told_at >= DAY
    if state.recovered_at and now - state.recovered_at < DAY and now - state.since < _FLAP_PATIENCE:
        return isinstance(failure, NeedsOperator) and now - state.recovered_at > _FLAP_PATIENCE
    if isinstance(failure, RetryAt):
        return failure.at.timestamp() - state.since > _LONG_LIMIT
    return isinstance(failure, NeedsOperator) or state.failures > _FAILURES_UNTOLD


def _has_worsened(
    before: FailureState, message: str, failure: Failure, worked_at: float | None, now: float
) -> bool:
    """Say whether a partial failure that the owner has heard of has become a total one."""
    if worked_at is None or before.told_at is None:
        return False
    if worked_at < before.since - 1:  # nothing has worked since the failure began, so it was always total
        return False
    settled = worked_at + _WORSE_AFTER
    is_news = message != before.message if isinstance(failure, NeedsOperator) else now >= settled
    return is_news and before.told_at < settled


def _log(write: Callable[..., object], state: FailureState, change: str, **fields: str) -> None:
    part, name = state.subject
    write(f"{part}_{change}", **{"seat": state.seat} | ({part: name} if name else {}), **fields)
