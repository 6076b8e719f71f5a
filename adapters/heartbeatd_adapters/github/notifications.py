"""Finds the events behind a notification, which itself says only that a thread changed."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta

from heartbeatd.adapter import Item
from heartbeatd_adapters.github import events
from heartbeatd_adapters.github.api import Record, parse_time
from heartbeatd_adapters.github.events import Event, Topic
from heartbeatd_adapters.github.reading import Reading

_LAG = timedelta(minutes=5)  # a notification trails its cause, mostly by seconds
# Other reasons, `mention` among them, stick to a thread and say nothing of its latest event.
_PERSONAL_REASONS = ("security_alert", "approval_requested", "invitation")
_HARMLESS_RUN = re.compile(r" (succeeded|cancelled|skipped) for \S+ branch$")


def thread_events(thread: Record, reading: Reading) -> list[Event]:
    subject, repo = thread["subject"], thread["repository"].get("full_name", "GitHub")
    url, updated = subject.get("url"), parse_time(thread["updated_at"])
    topic = Topic(
        repo,
        reading.owner,
        subject["title"],
        thread["repository"].get("html_url", ""),
        team=repo.partition("/")[0] if thread["reason"] == "team_mention" else "",
    )
    found: list[Event] = []
    if url and subject["type"] in ("Issue", "PullRequest"):
        root, _, number = url.rsplit("/", 2)
        issue = reading.record(f"{root}/issues/{number}")
        topic = replace(topic, name=f"{repo}#{number}").describe(issue)
        if issue:
            found = _issue_events(topic, issue, root, thread["reason"], reading)
    elif url and subject["type"] == "Release":
        if (record := reading.record(url)) and record.get("published_at"):
            found = [events.release(repo, reading.owner, record)]
    elif url and subject["type"] == "Commit":
        found = [events.comment(topic, each, "commit-comment") for each in reading.records(f"{url}/comments")]

    found = list(filter(reading.is_new, found))
    causes = [event for event in found if event.shown >= updated - _LAG]
    if reading.degraded or not reading.owner:  # what is unknown may matter more than bots or the owner
        causes = [event for event in causes if not event.own and not event.item.bulk]
    if not causes:
        found.append(Event(_bare_item(topic, thread), updated))
    return [
        replace(event, item=replace(event.item, read=not thread["unread"] and event.shown <= updated))
        for event in found
    ]


def _issue_events(topic: Topic, issue: Record, root: str, reason: str, reading: Reading) -> list[Event]:
    number = issue["number"]
    found = events.opened_and_closed(topic, issue)
    comments = reading.records(f"{root}/issues/{number}/comments", recent=True)
    found += [events.comment(topic, each) for each in comments]
    if issue.get("pull_request"):
        inline = reading.records(f"{root}/pulls/{number}/comments", recent=True)
        found += [events.comment(topic, each, "review-comment") for each in inline]
    timeline = reading.records(f"{root}/issues/{number}/timeline")
    found += filter(None, (events.from_timeline(topic, entry, issue, reason) for entry in timeline))
    return found + _other_mentions(topic, timeline, filter(reading.is_new, found))


def _other_mentions(topic: Topic, timeline: list[Record], found: Iterable[Event]) -> list[Event]:
    """Return the mentions of the owner that no found event covers, such as one edited into old text."""
    posts = (event for event in found if event.item.id.endswith(":mention"))
    told = [at for post in posts for at in (post.item.at, post.shown) if at]
    mentions = (
        topic.event(
            f"event:{entry['id']}", "mention", None, entry["created_at"], "You were mentioned.", to_me=True
        )
        for entry in timeline
        if entry.get("event") == "mentioned" and topic.is_owner(entry.get("actor"))
    )
    return [mention for mention in mentions if all(abs(mention.shown - at) > _LAG for at in told)]


def _bare_item(topic: Topic, thread: Record) -> Item:
    """Build an item from the notification alone, for when its cause cannot be found."""
    kind, reason = thread["subject"]["type"], thread["reason"]
    why = reason.replace("_", " ")
    text = f"{kind} updated. You follow it for this reason: {why}."
    id = f"notification:{thread['id']}:{thread['updated_at']}"
    return replace(
        topic.event(id, "notification", None, thread["updated_at"], text).item,
        to_me=reason in _PERSONAL_REASONS or None,
        bulk=kind == "CheckSuite" and _HARMLESS_RUN.search(topic.title) is not None,
    )
