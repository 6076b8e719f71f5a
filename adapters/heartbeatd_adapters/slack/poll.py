"""Runs one poll: a page of each due job in turn, until all are done or the rate limit is reached."""

from dataclasses import dataclass, field, replace

from heartbeatd.adapter import Failure, NeedsOperator, RetryAt, Transient
from heartbeatd_adapters.slack import schedule
from heartbeatd_adapters.slack.api import GONE, MALFORMED, UNKNOWN, Api, Refused, Spent, unreadable
from heartbeatd_adapters.slack.cursor import FINDERS, Cursor, Job
from heartbeatd_adapters.slack.directory import Directory
from heartbeatd_adapters.slack.reader import Reader

_MAX_NEWS = 1000
_OUTAGE = 5  # failures in a row
_READ_HISTORY = ("new", "recent", "deep")
_ABOUT_THE_APP = ("missing_scope", "not_allowed_token_type", UNKNOWN)
_OPTIONAL = {
    "groups": "Mentions of your user groups may be missed outside DMs and `channels`",
    "search": "Mentions in very old threads and in channels that you have not joined may be missed",
}
"""The tasks that a source can go on without, and what that costs."""


@dataclass(slots=True)
class Memory:
    """The state that passes from one poll to the next, and that a restart may lose."""

    visits: dict[str, int]
    crowded: bool = False
    refusals: dict[Job, Failure] = field(default_factory=dict)
    """Each is kept until its job succeeds, so that a poll which skips the job is not a recovery."""
    done: set[Job] = field(default_factory=set)
    failed: set[Job] = field(default_factory=set)
    """Jobs in `done` and `failed` are not repeated by the follow-up polls that `more` asks for."""


class Poll:
    def __init__(self, api: Api, cursor: Cursor, memory: Memory, *, thorough: bool, baseline: bool) -> None:
        self.directory = Directory(api, cursor)
        self.reader = Reader(api, cursor, self.directory)
        self.more = False
        self.setback: RetryAt | Transient | None = None
        self._api = api
        self._cursor = cursor
        self._memory = memory
        self._thorough = thorough and not baseline
        self._baseline = baseline
        self._deferred: set[Job] = set()
        self._failures_in_a_row = 0
        self._paces: dict[Job, schedule.Pace] = {}

    async def run(self) -> None:
        while not self._stopped() and (jobs := self._due()):
            for job in jobs:
                if not self._stopped() and self._cursor.has(job):
                    await self._attempt(job)
                    self.more = len(self.reader.news) >= _MAX_NEWS or not self._api.retrier.has_time()
        memory, keys = self._memory, {job.key for job in self._paces}
        memory.crowded = any(job.task == "new" for job in self._deferred)
        memory.refusals = {job: refusal for job, refusal in memory.refusals.items() if job in self._paces}
        if not self._stopped():
            self._cursor.visits = {key: at for key, at in self._cursor.visits.items() if key in keys}
        if not self.more:
            memory.done, memory.failed = set(), set()

    def _stopped(self) -> bool:
        return self.more or self._failures_in_a_row >= _OUTAGE

    def _due(self) -> list[Job]:
        cursor, now = self._cursor, self._api.clock()
        can_search = not self._api.account.is_bot
        self._paces = schedule.jobs(cursor, now, can_search=can_search, crowded=self._memory.crowded)
        skipped = self._deferred | self._memory.failed
        waiting = {
            job: pace
            for job, pace in self._paces.items()
            if job not in skipped
            and (job not in self._memory.done or job.key in cursor.walks)
            and not (self._baseline and job.target in cursor.conversations and not self._is_watched(job))
        }
        return schedule.due(waiting, cursor, now, thorough=self._thorough)

    def _is_watched(self, job: Job) -> bool:
        return self._cursor.conversations[job.target].whole_since is not None

    async def _attempt(self, job: Job) -> None:
        try:
            await self._read_page(job)
        except Spent:
            self._deferred.add(job)
        except RetryAt as limit:
            self._deferred.add(job)
            if job.task in _READ_HISTORY:  # the core would pause the source, which other limits do not merit
                self.setback = limit
        except Transient as failure:
            self._fail(job)
            self._failures_in_a_row += 1
            self.setback = self.setback or failure
        except Refused as refusal:
            self._on_refusal(job, refusal)

    async def _read_page(self, job: Job) -> None:
        cursor = self._cursor
        walk = cursor.walks.get(job.key) or self.reader.begin(job)
        step = getattr(self.directory if job.task in ("list", "find", "groups") else self.reader, job.task)
        try:
            walk = await step(walk)
        except MALFORMED:
            raise unreadable("a call") from None
        self._failures_in_a_row = 0
        self._memory.refusals.pop(job, None)
        cursor.without.pop(job.target if job.task == "new" else job.task, None)
        if walk.page and self._cursor.has(job):
            cursor.walks[job.key] = walk
        else:
            cursor.walks.pop(job.key, None)
            cursor.visits[job.key] = int(self._api.clock())
            self._memory.done.add(job)

    def _on_refusal(self, job: Job, refusal: Refused) -> None:
        cursor = self._cursor
        place, walk = cursor.conversations.get(job.target), cursor.walks.get(job.key)
        if refusal.code == "invalid_cursor" and walk and walk.page:
            cursor.walks[job.key] = replace(walk, page="", count=0, found=())
        elif job.task in _OPTIONAL:
            self._go_without(job, refusal)
        elif job == Job("list") and refusal.code == "missing_scope":
            cursor.lists_by_type = True
            cursor.walks.pop(job.key, None)
            self._memory.failed.add(job)
        elif place and refusal.code == "thread_not_found":
            place.threads.pop(job.thread, None)
            cursor.walks.pop(job.key, None)
            self._memory.failed.add(job)
        elif place and refusal.code in GONE and not place.polled:
            cursor.forget(job.target)
            self._memory.failed.add(job)
        elif (
            place
            and not self._is_watched(job)
            and refusal.code not in _ABOUT_THE_APP
            and (job.task == "new" or job.target in cursor.without)
        ):
            self._pass_over(job, f"{place.title} ({job.target}: {refusal.code})")
        else:
            self._fail(job)
            self._memory.refusals[job] = refusal
            if place and refusal.code in GONE:
                self._memory.refusals[job] = NeedsOperator(
                    f"cannot read {place.title} ({job.target}: {refusal.code}); "
                    "join it in Slack, or take it out of `channels`"
                )

    def _pass_over(self, job: Job, conversation: str) -> None:
        """Go on without a conversation that the config does not name, as the owner has nothing to fix."""
        self._cursor.without.setdefault(
            job.target,
            f"Slack lists {conversation} but refuses to read it. It will be retried.",
        )
        self._memory.refusals = {j: why for j, why in self._memory.refusals.items() if j.target != job.target}
        self._fail(job)

    def _go_without(self, job: Job, refusal: Refused) -> None:
        """Skip an optional job until it is next due. A search keeps its time, to cover the gap later."""
        cursor = self._cursor
        cursor.without.setdefault(job.task, f"{_OPTIONAL[job.task]}, because {refusal}.")
        cursor.walks.pop(job.key, None)
        self._memory.failed.add(job)
        if job.task != "search":
            cursor.visits[job.key] = int(self._api.clock())

    def _fail(self, job: Job) -> None:
        """Queue a failed job behind the others. Lists and searches keep their time, as it bounds them."""
        self._memory.failed.add(job)
        if job.task not in FINDERS:
            self._cursor.visits[job.key] = int(self._api.clock() - self._paces[job].period)
