"""The fakes against the services' own types. Google's and Slack's are also checked in every other test."""

import re
from collections.abc import Iterator

import httpx
import pytest
from anthropic.types import ErrorResponse, Message
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from github import Github
from github.AuthenticatedUser import AuthenticatedUser
from github.CommitComment import CommitComment
from github.GithubObject import GithubObject
from github.GitRelease import GitRelease
from github.Issue import Issue
from github.IssueComment import IssueComment
from github.Notification import Notification
from github.PullRequest import PullRequest
from github.PullRequestComment import PullRequestComment
from github.PullRequestReview import PullRequestReview
from github.TimelineEvent import TimelineEvent
from github.WorkflowRun import WorkflowRun
from pydantic import TypeAdapter

from heartbeatd.llm.backend import Block
from tests.fakes import messages
from tests.fakes.contracts import google_breaches, slack_breaches
from tests.fakes.github import TOKEN, FakeGitHub
from tests.fakes.google import DRIVE_SCOPE
from tests.fakes.server import Request, Response
from tests.llm.asking import ANSWER, ask, refresh_cache
from tests.support.driver import Clock


@pytest.mark.parametrize(
    ("path", "query", "reply", "says"),
    [
        ("filez", {}, {}, "no such method"),
        ("drives", {}, {}, "not allowed"),
        ("changes", {}, {}, "needs pageToken"),
        ("files", {"page_size": ["1"]}, {}, "unknown"),
        ("files", {"pageSize": ["1001"]}, {}, "cannot be"),
        ("files", {"fields": ["files(id,title)"]}, {}, "asks for title"),
        ("files", {}, {"files": [{"title": "Plan"}]}, "no field title"),
        ("files", {}, {"files": [{"size": 7}]}, "cannot be 7"),
        ("files", {}, {"files": [{"createdTime": "2027-01-04"}]}, "cannot be"),
    ],
)
def test_a_departure_from_a_discovery_document_is_found(path, query, reply, says):
    request = Request("GET", f"/drive/v3/{path}", query, {}, b"")
    (breach,) = google_breaches("drive.v3", DRIVE_SCOPE, request, Response(reply))
    assert says in breach


def test_a_departure_from_slacks_sdk_is_found():
    assert len([*slack_breaches("conversations.history", {"room": "C1"}), *slack_breaches("a.b", {})]) == 3


def spelled_out(value):
    """Pydantic validates an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: spelled_out(inner) for key, inner in value.items()}
    return list(map(spelled_out, value)) if isinstance(value, list | Iterator) else value


async def test_requests_to_anthropic_and_the_fakes_replies_have_the_sdks_types():
    parameters = TypeAdapter(MessageCreateParamsNonStreaming)
    system = (Block("word " * 5000, "1h"), Block("more", "5m"))
    with messages.FakeMessages(lambda *_: ANSWER) as api:
        for model in messages.MODELS:
            await ask(api.config(), model=model, quick=True)
            await ask(api.config(), model=model, system=system, schema=None, max_tokens=3)
            await refresh_cache(api.config(), model=model, system=system)
        for request in api.requests:
            assert spelled_out(parameters.validate_python(request.json())) == request.json()
            Message.model_validate(api.respond(request.json()).body, strict=True, extra="forbid")
        errors = [api.respond({}), api.respond({"model": "claude-opus-5-5"}), messages.rate_limited(1)]
    for error in (*errors, messages.OVERLOADED, messages.NO_CREDIT, messages.NO_WORKSPACE):
        ErrorResponse.model_validate(error.body, strict=True, extra="forbid")


def unknown_fields(thing, fields, where):
    """Read each field through PyGithub, which raises if it has the wrong type."""
    for name, value in fields.items():
        if not isinstance(getattr(type(thing), name, None), property):
            yield f"{where}.{name}"
        elif value is not None and isinstance(inner := getattr(thing, name), GithubObject):
            yield from unknown_fields(inner, value, f"{where}.{name}")


def test_the_fake_githubs_replies_have_pygithubs_types():
    with FakeGitHub(Clock()) as hub, httpx.Client(headers={"Authorization": f"token {TOKEN}"}) as client:
        issue, pull = hub.open_issue("a bug"), hub.open_issue("a fix", pull=True)
        hub.comment(issue, "so it is")
        hub.comment(pull, "a typo", path="README.md")
        hub.review(pull, "approved", "good")
        hub.close(issue)
        hub.close(pull, merged=True)
        hub.publish_release(hub.draft_release("v1"), "subscribed")
        hub.run("failure")
        hub.comment_on_commit("why?")
        types = {
            "/user": AuthenticatedUser,
            "/notifications": Notification,
            "issues?state=all": Issue,
            "pulls/2": PullRequest,
            "issues/comments": IssueComment,
            "pulls/comments": PullRequestComment,
            "issues/2/timeline": TimelineEvent,
            "commits/abc/comments": CommitComment,
            "releases": GitRelease,
            "actions/runs": WorkflowRun,
        }
        requester, unknown = Github(base_url=hub.api, lazy=True).requester, set()
        for path, kind in types.items():
            body = client.get(hub.api + re.sub("^(?!/)", "/repos/acme/api/", path)).raise_for_status().json()
            records = body if isinstance(body, list) else body.get("workflow_runs", [body])
            assert records, path
            for record in records:
                its = PullRequestReview if record.get("event") == "reviewed" else kind
                unknown.update(unknown_fields(its(requester, {}, record), record, its.__name__))
    assert unknown == {"PullRequestReview.event"}  # the timeline adds it to a review
