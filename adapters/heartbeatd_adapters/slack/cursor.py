"""How far each conversation and thread has been read. A poll changes its own copy."""

from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Literal, NamedTuple, Self

Stamp = int
"""A Slack `ts` in microseconds: exact, unlike a float."""
SECOND = 1_000_000

Task = Literal["list", "find", "groups", "search", "new", "recent", "deep", "thread"]
FINDERS: tuple[Task, ...] = ("list", "find", "groups", "search")
"""The tasks that find work, in order. The others each read one conversation."""
TYPES = ("public_channel", "private_channel", "mpim", "im")


def stamp(ts: str | float) -> Stamp:
    return int(Decimal(str(ts)) * SECOND)


def ts(at: Stamp) -> str:
    """With any other number of decimals, Slack answers with no messages."""
    return f"{at // SECOND}.{at % SECOND:06}"


class Job(NamedTuple):
    """Something to read to its last page."""

    task: Task
    target: str = ""
    """A conversation's id, an entry of `channels`, a search modifier, or one of `TYPES`."""
    thread: Stamp = 0

    @property
    def key(self) -> str:
        return f"{self.task} {self.target} {self.thread}"


@dataclass(frozen=True, slots=True)
class Walk:
    """A job that is begun or called for. Its bound stays fixed, and it may span polls."""

    job: Job
    oldest: Stamp = 0
    page: str = ""
    newest: Stamp = 0
    """Where the job's mark will stand once the last page is read."""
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
    """Nothing before this is news."""
    read: Stamp
    """The last message outside threads."""
    swept: Stamp
    """Stands for `Thread.read` in every thread that is not listed, which keeps the list short."""
    member: bool = False
    listed_as: str = ""
    """Its type, if it was last seen in a list of one type."""
    whole_since: Stamp | None = None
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
    since: Stamp
    watches: dict[str, Watch] = field(default_factory=dict)
    """By entry of `channels`."""
    groups: tuple[str, ...] = ()
    """The owner's user groups."""
    conversations: dict[str, Conversation] = field(default_factory=dict)
    walks: dict[str, Walk] = field(default_factory=dict)
    lists_by_type: bool = False
    """Set while the token may not list all types at once."""
    without: dict[str, str] = field(default_factory=dict)
    """The optional tasks that Slack refuses, and what the owner was told of each."""
    holds: dict[str, float] = field(default_factory=dict)
    """Until when Slack has told each method to rest."""
    visits: dict[str, int] = field(default_factory=dict, compare=False)
    """When each job was last done, in seconds. Stale times only repeat work, so they earn no write."""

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
        """Whether what a job reads is still there to be read."""
        if job.task == "find":
            return job.target in self.watches and not self.watches[job.target].id
        if job.task == "list" and job.target:
            return self.lists_by_type
        if job.task in FINDERS:
            return True
        place = self.conversations.get(job.target)
        return place is not None and (job.task != "thread" or job.thread in place.threads)

    def call_for(self, job: Job, oldest: Stamp) -> None:
        """Have a job done before those that are merely due, since it is known to hold something."""
        self.walks.setdefault(job.key, Walk(job, oldest))
        self.visits[job.key] = 0

    def forget(self, id: str) -> None:
        del self.conversations[id]
        self.walks = {key: walk for key, walk in self.walks.items() if walk.job.target != id}
