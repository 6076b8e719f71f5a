"""Checks whether the owner has commented on, reviewed or closed an item's issue or pull request."""

import re
from datetime import datetime

from heartbeatd.adapter import FollowUp
from heartbeatd_adapters.github.api import Api, parse_time
from heartbeatd_adapters.github.events import Topic
from heartbeatd_adapters.github.reading import Reading

_ISSUE = re.compile(r"([\w-]+/[\w.-]+)#(\d+)", re.ASCII)


def what_came_of(api: Api, owner: str, thread: str, since: datetime) -> FollowUp:
    """Return the owner's first action. An issue that has not changed costs one request."""
    if not (owner and (named := _ISSUE.fullmatch(thread))):
        return FollowUp("unknown")
    root, number = f"/repos/{named[1]}", named[2]
    reading, topic = Reading(api, owner, since, since, may_retry=True), Topic(thread, owner)
    if not (issue := reading.record(f"{root}/issues/{number}")):
        return FollowUp("unknown")
    posts = []
    if parse_time(issue["updated_at"]) > since:
        posts += reading.records(f"{root}/issues/{number}/comments", recent=True)
        if issue.get("pull_request"):
            timeline = reading.records(f"{root}/issues/{number}/timeline")
            posts += (entry for entry in timeline if entry.get("event") == "reviewed")
            posts += reading.records(f"{root}/pulls/{number}/comments", recent=True)
    own = (
        post.get("submitted_at") or post.get("created_at")
        for post in posts
        if topic.is_owner(post.get("user"))
    )
    if written := [at for at in map(parse_time, filter(None, own)) if at > since]:
        return FollowUp("commented", min(written))
    if not issue.get("closed_at"):
        return FollowUp("unknown" if reading.degraded else "nothing")
    closed = parse_time(issue["closed_at"])
    return (
        FollowUp("closed", closed)
        if closed > since and topic.is_owner(issue.get("closed_by"))
        else FollowUp("moot")
    )
