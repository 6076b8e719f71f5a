"""Builds items from GitHub's records. Notifications and repositories share ids, to avoid duplicates."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from heartbeatd.adapter import Item
from heartbeatd_adapters.github.api import Record, parse_time

_TEMPLATE_HINT = re.compile(r"^<!--(?:(?!<!--).)*?-->", re.DOTALL | re.MULTILINE)
_QUOTE = re.compile(r"^>.*\n?(?:>.*\n?)*", re.MULTILINE)
_VERDICTS = {"approved": "approved", "changes_requested": "changes requested"}


@dataclass(frozen=True)
class Event:
    item: Item
    shown: datetime
    """When the event first became visible in its current form."""
    own: bool = False
    """Whether the owner did it, in which case it is not reported."""


@dataclass(frozen=True)
class Topic:
    """An issue, pull request or other thing in a repository, to which events happen."""

    name: str
    """Such as acme/api#12."""
    owner: str
    """The login of the token's user, or empty if unknown."""
    title: str = ""
    url: str = ""
    mine: bool = False
    team: str = ""
    """The organisation, if the owner follows this through a mention of one of its teams."""

    def describe(self, issue: Record | None) -> "Topic":
        if issue is None:
            return self
        mine = self.is_owner(issue.get("user"))
        return replace(self, title=issue["title"], url=issue["html_url"], mine=mine)

    def is_owner(self, user: Record | None) -> bool:
        return bool(self.owner) and user is not None and user["login"].lower() == self.owner.lower()

    def is_addressed(self, text: str) -> bool:
        names = [rf"{re.escape(self.owner)}(?![\w-]|/\w)"] if self.owner else []
        names += [f"{re.escape(self.team)}/"] if self.team else []
        return any(re.search(rf"(?<![\w/`])@{name}", text, re.IGNORECASE | re.ASCII) for name in names)

    def event(
        self,
        id: str,
        what: str,
        user: Record | None,
        at: str,
        text: str,
        url: str = "",
        *,
        to_me: bool = False,
    ) -> Event:
        login = user["login"] if user else ""
        when = parse_time(at)
        item = Item(
            id=id,
            subject=f"{self.name} {what}" + (f": {self.title}" if self.title else ""),
            text=text,
            sender=login and f"github:{login}",
            sender_name=login,
            at=when,
            url=url or self.url,
            thread=self.name.lower(),
            to_me=to_me or (self.mine and not _is_bot(user)),
            bulk=_is_bot(user) and not to_me,
        )
        return Event(item, when, own=self.is_owner(user))

    def post(self, kind: str, what: str, record: Record, user: Record | None, at: str, text: str) -> Event:
        """Build the event for a written post. An edit that adds a mention gives it a new id."""
        mention = self.is_addressed(record.get("body") or "")
        id = f"{kind}:{record['id']}" + (":mention" if mention else "")
        return self.event(id, what, user, at, text, record["html_url"], to_me=mention)


def opened_and_closed(topic: Topic, issue: Record) -> list[Event]:
    kind = "pull request" if issue.get("pull_request") else "issue"
    opened = topic.post("issue", f"new {kind}", issue, issue.get("user"), issue["created_at"], _body(issue))
    if any(topic.is_owner(user) for user in issue.get("assignees") or ()):
        opened = replace(opened, item=replace(opened.item, to_me=True, bulk=False))
    if not (at := issue.get("closed_at")):
        return [opened]
    what = "merged" if (issue.get("pull_request") or {}).get("merged_at") else "closed"
    id = f"closed:{issue['id']}:{at}"
    return [opened, topic.event(id, what, issue.get("closed_by"), at, f"The {kind} was {what}.")]


def comment(topic: Topic, record: Record, kind: str = "comment") -> Event:
    text = _reply(record)
    if path := record.get("path"):
        text = f"On {path}:\n{text}"
    event = topic.post(kind, "comment", record, record.get("user"), record["created_at"], text)
    # A review's comments are dated when drafted and show when it is submitted; a mention may be edited in.
    if kind == "review-comment" or topic.is_addressed(record.get("body") or ""):
        return replace(event, shown=parse_time(record["updated_at"]))
    return event


def from_timeline(topic: Topic, entry: Record, issue: Record, reason: str) -> Event | None:
    """Build the event for a timeline entry: a review, assignment, review request or change of state."""
    actor, to_me = entry.get("actor"), True
    match entry.get("event"):
        case "reviewed" if entry.get("submitted_at"):
            verdict = _VERDICTS.get(entry["state"].lower())
            if not verdict and not entry.get("body"):
                return None  # a mere wrapper for inline comments, which are items themselves
            text = _reply(entry) or f"Review: {verdict}."
            return topic.post(
                "review", verdict or "review", entry, entry["user"], entry["submitted_at"], text
            )
        case "assigned" if topic.is_owner(entry.get("assignee")):
            what, actor = "assigned to you", entry.get("assigner") or actor
            if topic.is_owner(actor) and not entry.get("assigner"):
                actor = None  # `actor` can name the assignee, so this does not show that the owner did it
        case "review_requested" if topic.is_owner(entry.get("requested_reviewer")):
            what = "needs your review"
        case "review_requested" if entry.get("requested_team") and reason == "review_requested":
            what = f"needs a review from {entry['requested_team']['name']}"
        # These may be aimed at the owner. They name no actor, so a bot's is not taken for bulk.
        case "review_requested" if entry.get("requested_team") and reason == "mention":
            what, actor, to_me = f"needs a review from {entry['requested_team']['name']}", None, False
        case "assigned" | "review_requested" as change if not topic.owner:
            what, actor, to_me = change.replace("_", " "), None, False
        case "reopened" | "ready_for_review" as change:
            what, to_me = change.replace("_", " "), False
        case _:
            return None
    return topic.event(f"event:{entry['id']}", what, actor, entry["created_at"], _body(issue), to_me=to_me)


def release(repo: str, owner: str, record: Record) -> Event:
    topic = Topic(repo, owner, record.get("name") or record["tag_name"])
    what = "pre-release" if record.get("prerelease") else "release"
    at, url = record["published_at"], record["html_url"]
    return topic.event(f"release:{record['id']}", what, record.get("author"), at, _body(record), url)


def failed_run(repo: str, owner: str, run: Record) -> Event:
    """Build the event for a failed run, which is reported even if the owner or a bot started it."""
    topic = Topic(repo, owner, f"{run.get('name') or 'workflow'} on {run.get('head_branch') or 'a commit'}")
    actor, attempt = run.get("triggering_actor") or run.get("actor"), run.get("run_attempt", 1)
    text = f"Attempt {attempt} ended in {run['conclusion']}. {run.get('display_title') or ''}".strip()
    id, mine = f"run:{run['id']}:{attempt}", topic.is_owner(actor)
    event = topic.event(id, "run failed", actor, run["updated_at"], text, run["html_url"], to_me=mine)
    return Event(replace(event.item, bulk=False), event.shown)


def _is_bot(user: Record | None) -> bool:
    return user is not None and (user.get("type") == "Bot" or user["login"].endswith("[bot]"))


def _body(record: Record) -> str:
    return _TEMPLATE_HINT.sub("", (record.get("body") or "").replace("\r\n", "\n")).strip()


def _reply(record: Record) -> str:
    """Return a comment without its quotes. A bot's quotes (layout) and `> [!WARNING]` callouts stay."""
    text = _body(record)
    if _is_bot(record.get("user")):
        return text
    return _QUOTE.sub(lambda quote: quote[0] if quote[0].startswith("> [!") else "", text).strip() or text
