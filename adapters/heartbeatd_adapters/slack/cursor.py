"""The cursor of a `slack` source: how far each conversation and thread has been read."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal, NamedTuple, Self

Stamp = int
"""A Slack `ts` in microseconds, since a float would lose digits."""
SECOND = 1_000_000

Task = Literal["list", "find", "groups", "search", "new", "recent", "deep", "thread"]
FINDERS: tuple[Task, ...] = ("list", "find", "groups", "search")
"""The tasks that discover work, in order. Each of the other tasks reads one conversation."""
TYPES = ("public_channel", "private_channel", "mpim", "im")


def stamp(ts: str | float) -> Stamp:
    return int(Decimal(str(ts)) * SECOND)


def ts(at: Stamp) -> str:
    """Format a stamp with six decimals. With any other number, Slack returns no messages."""
    return f"{at // SECOND}.{at % SECOND:06}"


class Job(NamedTuple):
    """One paginated read, such as a conversation's history or a search."""

    task: Task
    target: str = ""
    """A conversation's id, an entry of `channels`, a search modifier, or one of `TYPES`."""
    thread: Stamp = 0

    @property
    def key(self) -> str:
        return f"{self.task} {self.target} {self.thread}"


@dataclass(frozen=True, slots=True)
class Walk:
    """The progress of a job that is started or queued. It may span polls, and `oldest` stays fixed."""

    job: Job
    oldest: Stamp = 0
    page: str = ""
    newest: Stamp = 0
    """The job's new read position, which is stored only after the last page."""
    count: int = 0
    found: tuple[str, ...] = ()


class Thread(NamedTuple):
    read: Stamp
    mine: bool = False


@dataclass(slots=True)
class Conversation:
    title: str
    direct: bool
    since: Stamp
    """The baseline: earlier messages are not reported."""
    read: Stamp
    """The last message read outside threads."""
    swept: Stamp
    """The read position of every thread that is not in `threads`, which keeps that table small."""
    member: bool = False
    listed_as: str = ""
    """The conversation's type, if it was last listed while `Cursor.lists_by_type` was set."""
    whole_since: Stamp | None = None
    """Every message after this is reported. None if `channels` does not name the conversation."""
    threads: dict[Stamp, Thread] = field(default_factory=dict)

    @property
    def polled(self) -> bool:
        return self.member or self.whole_since is not None

    @property
    def wanted_whole(self) -> bool:
        return self.direct or self.whole_since is not None


class Watch(NamedTuple):
    since: Stamp
    id: str = ""
    """Empty until the channel is found."""


@dataclass(slots=True)
class Cursor:
    account: str
    """TEAM:USER. A different account starts a new baseline."""
    since: Stamp
    watches: dict[str, Watch] = field(default_factory=dict)
    """The watched channels, by their entries in `channels`."""
    groups: tuple[str, ...] = ()
    """The ids of the owner's user groups, whose mentions count as the owner's."""
    conversations: dict[str, Conversation] = field(default_factory=dict)
    walks: dict[str, Walk] = field(default_factory=dict)
    lists_by_type: bool = False
    """Whether to list each type of conversation separately, because the token lacks a scope."""
    without: dict[str, str] = field(default_factory=dict)
    """The optional tasks and the conversations that Slack refuses, each with the notice that was sent."""
    holds: dict[str, float] = field(default_factory=dict)
    """When each method's rate limit ends, so that a restart still honours it."""
    visits: dict[str, int] = field(default_factory=dict, compare=False)
    """When each job last finished, in seconds. It is not compared, as a stale time only repeats work."""

    def copy(self) -> Self:
        return replace(
            self,
            watches=dict(self.watches),
            conversations={
                id: replace(place, threads=dict(place.threads)) for id, place in self.conversations.items()
            },
            walks=dict(self.walks),
            without=dict(self.without),
            visits=dict(self.visits),
        )

    def has(self, job: Job) -> bool:
        """Return whether the job's target is still tracked."""
        if job.task == "find":
            return job.target in self.watches and not self.watches[job.target].id
        if job.task == "list" and job.target:
            return self.lists_by_type
        if job.task in FINDERS:
            return True
        place = self.conversations.get(job.target)
        return place is not None and (job.task != "thread" or job.thread in place.threads)

    def call_for(self, job: Job, oldest: Stamp) -> None:
        """Queue a job ahead of those that are only due, since it is known to have new messages."""
        self.walks.setdefault(job.key, Walk(job, oldest))
        self.visits[job.key] = 0

    def forget(self, id: str) -> None:
        del self.conversations[id]
        self.without.pop(id, None)
        self.walks = {key: walk for key, walk in self.walks.items() if walk.job.target != id}
