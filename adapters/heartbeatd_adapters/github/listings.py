"""The lists that are polled. Each has a fixed URL, since an ETag belongs to one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from heartbeatd_adapters.github import events
from heartbeatd_adapters.github.api import Record
from heartbeatd_adapters.github.events import Event, Topic
from heartbeatd_adapters.github.notifications import thread_events
from heartbeatd_adapters.github.reading import Reading
from heartbeatd_adapters.github.settings import GitHubSettings, Watch

_LATEST_FIRST = "sort=updated&direction=desc&per_page=100"
_FAILED = ("failure", "timed_out", "startup_failure")


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    name: str
    path: str
    what: str
    remedy: str
    events: Callable[[Record, Reading], list[Event]]
    stamp: Callable[[Record], str] = lambda record: record["updated_at"]
    detail: Callable[[Record], object] = lambda _: ""
    """Distinguishes two revisions made within one second."""
    wanted: Callable[[Record], bool] = lambda _: True
    key: str = ""
    """The key that holds the list, if the reply is an object."""
    latest_first: bool = True
    """False if the list is in order of creation, so that a change can be on any page."""
    stale_etag: bool = False
    """Whether "not modified" can be wrong."""


NOTIFICATIONS = Listing(
    name="notifications",
    path="/notifications?all=true&per_page=50",
    what="your notifications",
    remedy="use a classic token with the `notifications` or `repo` scope, or set `notifications = false`",
    events=thread_events,
    detail=lambda thread: thread["subject"].get("latest_comment_url"),
    stale_etag=True,
)


def listings(settings: GitHubSettings) -> list[Listing]:
    chosen = [NOTIFICATIONS] if settings.notifications else []
    for repo in dict.fromkeys(settings.repos):
        chosen += (listing for watch, listing in _of_repo(repo) if watch in settings.watch)
    return chosen


def _of_repo(repo: str) -> Iterator[tuple[Watch, Listing]]:
    remedy = "check its name in `repos` and the token's access to it, or narrow `watch`"

    def listing(path: str, query: str) -> partial[Listing]:
        name = f"{repo}/{path}"
        return partial(Listing, name=name, path=f"/repos/{name}?{query}", what=repo, remedy=remedy)

    issues = listing("issues", f"state=all&{_LATEST_FIRST}")
    yield "issues", issues(events=_issue, detail=lambda issue: issue["state"])
    for path, kind in (("issues/comments", "comment"), ("pulls/comments", "review-comment")):
        yield "comments", listing(path, _LATEST_FIRST)(events=partial(_comment, kind))
    releases = listing("releases", "per_page=100")(
        events=lambda release, reading: [events.release(repo, reading.owner, release)],
        stamp=lambda release: release["published_at"] or release["created_at"],
        wanted=lambda release: not release["draft"],
        latest_first=False,
    )
    yield "releases", releases
    # Not filtered by status: a filtered list ends after 1,000 runs.
    runs = listing("actions/runs", "exclude_pull_requests=true&per_page=100")(
        events=lambda run, reading: [events.failed_run(repo, reading.owner, run)],
        detail=lambda run: run.get("run_attempt"),
        wanted=lambda run: run["conclusion"] in _FAILED,
        key="workflow_runs",
        latest_first=False,
    )
    yield "runs", runs


def _topic(issue_url: str, reading: Reading) -> Topic:
    """Name a topic from its URL, which stays correct when a repository is renamed."""
    *_, account, repo, _, number = issue_url.split("/")
    return Topic(f"{account}/{repo}#{number}", reading.owner)


def _issue(issue: Record, reading: Reading) -> list[Event]:
    if issue.get("closed_at") and "closed_by" not in issue:  # older servers leave it out of lists
        issue = reading.record(issue["url"]) or issue
    return events.opened_and_closed(_topic(issue["url"], reading).describe(issue), issue)


def _comment(kind: str, comment: Record, reading: Reading) -> list[Event]:
    url = comment.get("issue_url") or comment["pull_request_url"]
    topic = _topic(url, reading)
    event = events.comment(topic, comment, kind)
    if event.own or event.shown < reading.since:
        return []
    return [events.comment(topic.describe(reading.record(url)), comment, kind)]
