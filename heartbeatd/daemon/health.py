"""An error is never silence: the owner is told once, then daily, and on recovery."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from sqlite3 import Connection

from heartbeatd.config.secrets import scrub
from heartbeatd.daemon.runtime import Runtime
from heartbeatd.errors import Failure, NeedsOperator, RetryAt
from heartbeatd.logs import log
from heartbeatd.setup.hardening import explain
from heartbeatd.store import outbox, troubles
from heartbeatd.store.outbox import Note
from heartbeatd.store.troubles import Subject, Trouble
from heartbeatd.units import DAY, HOUR, MINUTE
from heartbeatd.words import one_line, span

_BLIPS = 2
_LONG_LIMIT = HOUR
_WORSE_AFTER = 10 * MINUTE
_FLAP_PATIENCE = 30 * MINUTE


class Health:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._troubles: dict[tuple[str, Subject], Trouble] = {}

    async def load(self) -> None:
        self._troubles = {(t.seat, t.subject): t for t in await self._runtime.store.read(troubles.load)}

    def trouble(self, seat: str, subject: Subject) -> Trouble | None:
        trouble = self._troubles.get((seat, subject))
        return trouble if trouble and trouble.failures else None

    async def failing(
        self,
        seat: str,
        subject: Subject,
        failure: Failure,
        *,
        tell: bool = True,
        worked_at: float | None = None,
    ) -> Trouble:
        """`worked_at` is given for a total failure: when some of it last worked."""
        now = self._runtime.clock.now()
        self._runtime.failed = True
        message = explain(one_line(scrub(str(failure)), 500))
        before = self._troubles.get((seat, subject)) or Trouble(seat, subject, "", now, 0)
        if not before.failures:
            before = replace(before, message="", since=now, told_at=None)
        since = min(before.since, now)  # the clock may have been set back
        trouble = replace(before, message=message, since=since, failures=before.failures + 1)
        news = message != before.message or self._runtime.once
        _log(log.warning if news else log.debug, trouble, "failing", why=message)
        if tell and (
            _worth_telling(trouble, failure, now) or _has_worsened(before, message, failure, worked_at, now)
        ):
            lasted = f" for {span(now - trouble.since)}" if now - trouble.since >= MINUTE else ""
            state = f"has been failing{lasted}" if lasted else "is failing"
            await self._save(replace(trouble, told_at=now), state, message)
        else:
            await self._save(trouble)
        return trouble

    async def recovered(self, seat: str, subject: Subject) -> bool:
        """Says whether it had been failing."""
        if not (trouble := self.trouble(seat, subject)):
            return False
        now = self._runtime.clock.now()
        lasted = span(now - trouble.since)
        _log(log.info, trouble, "recovered", after=lasted)
        if trouble.told_at is None:
            await self._save(replace(trouble, failures=0))
        else:
            told = replace(trouble, failures=0, recovered_at=now)
            await self._save(told, "has recovered", f"It works again, after {lasted}.")
        return True

    async def notice(self, seat: str, subject: Subject, advice: str) -> None:
        """For what the owner should know, though nothing is failing."""
        advice = one_line(scrub(advice), 500)
        log.warning("notice", about=str(subject), seat=seat, why=advice)
        await self._tell(seat, subject, "needs a look", advice, lambda _: None)

    async def forget(self, gone: Callable[[Trouble], bool]) -> None:
        if stale := [self._troubles.pop(key) for key, t in list(self._troubles.items()) if gone(t)]:
            await self._runtime.store.write(troubles.forget, stale)

    async def _save(self, trouble: Trouble, state: str = "", text: str = "") -> None:
        self._troubles[trouble.seat, trouble.subject] = trouble
        if state:
            await self._tell(
                trouble.seat, trouble.subject, state, text, partial(troubles.save, trouble=trouble)
            )
        else:
            await self._runtime.store.jot(troubles.save, trouble)

    async def _tell(
        self, seat: str, subject: Subject, state: str, text: str, also: Callable[[Connection], None]
    ) -> None:
        note = Note(
            seat=seat,
            route=self._route(seat, subject),
            kind="health",
            created_at=self._runtime.clock.now(),
            lines=(),
            title=f"heartbeatd: {subject} {state}",
            preface=text[:1].upper() + text[1:],
        )

        def commit(db: Connection) -> None:
            also(db)
            outbox.post(db, note)

        await self._runtime.store.write(commit)
        self._runtime.nudge_couriers(seat, note.route)

    def _route(self, name: str, subject: Subject) -> str:
        """The seat's, unless only a source's own `notify` reaches anyone."""
        runtime, seat = self._runtime, self._runtime.seats[name]
        if seat.notify.urls:
            return ""
        routes = sorted(runtime.routes(seat), key=lambda route: not str(subject).endswith(f" {route}"))
        return next((route for route in routes if runtime.route(seat, route).urls), "")


def _worth_telling(trouble: Trouble, failure: Failure, now: float) -> bool:
    if trouble.told_at is not None:
        return now - trouble.told_at >= DAY
    if trouble.recovered_at and now - trouble.recovered_at < DAY and now - trouble.since < _FLAP_PATIENCE:
        return isinstance(failure, NeedsOperator) and now - trouble.recovered_at > _FLAP_PATIENCE
    if isinstance(failure, RetryAt):
        return failure.at.timestamp() - trouble.since > _LONG_LIMIT
    return isinstance(failure, NeedsOperator) or trouble.failures > _BLIPS


def _has_worsened(
    before: Trouble, message: str, failure: Failure, worked_at: float | None, now: float
) -> bool:
    """Having heard of one missing channel, the owner must still hear that the whole source has stopped."""
    if worked_at is None or before.told_at is None:
        return False
    if worked_at < before.since - 1:  # nothing has worked since the trouble began, so it was always total
        return False
    settled = worked_at + _WORSE_AFTER
    is_news = message != before.message if isinstance(failure, NeedsOperator) else now >= settled
    return is_news and before.told_at < settled


def _log(write: Callable[..., object], trouble: Trouble, state: str, **fields: str) -> None:
    part, name = trouble.subject
    write(f"{part}_{state}", **{"seat": trouble.seat} | ({part: name} if name else {}), **fields)
