"""GitHub's REST API as an Enterprise Server serves it, with pages of three."""

import json
import re
from datetime import timedelta
from hashlib import sha256
from itertools import count
from urllib.parse import urlencode

from tests.fakes.server import FakeServer, Response

TOKEN = "ghp_dummy_token_for_tests"
OWNER = "owner"
WEB = "https://github.example"
NOT_FOUND = Response({"message": "Not Found"}, 404)


def user(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class FakeGitHub(FakeServer):
    """Each action notifies the owner for `reason`, unless that is None.

    `broken` maps a pattern of paths to the response that they get. `statuses` logs (path, status).
    """

    page_size = 3

    def __init__(self, clock):
        super().__init__()
        self.clock = clock
        self.api = f"{self.url}/api/v3"
        self.tokens = {TOKEN: {"id": 1, **user(OWNER)}}
        self.repos = {"acme/api": 501, "acme/web": 502}
        self.renamed = {}
        self.threads, self.issues, self.comments, self.inline = [], [], [], []
        self.timeline, self.releases, self.runs, self.commit_comments = [], [], [], []
        self.broken = {}
        self.statuses = []
        self.poll_interval = 60
        self.remaining = 5000
        self.reset = clock() + timedelta(minutes=40)
        self._ids = count(1000)

    def now(self):
        return f"{self.clock():%Y-%m-%dT%H:%M:%SZ}"

    def open_issue(self, body, by="colleague", *, repo="acme/api", pull=False, reason="subscribed", **more):
        number = len(self.issues) + 1
        fields = {
            "number": number,
            "title": f"Title {number}",
            "body": body,
            "user": user(by),
            "state": "open",
            "closed_at": None,
            "closed_by": None,
            "assignees": [],
            "url": f"{self.api}/repos/{repo}/issues/{number}",
            "html_url": f"{WEB}/{repo}/{'pull' if pull else 'issues'}/{number}",
            **({"pull_request": {"merged_at": None}} if pull else {}),
        }
        issue = self._add(self.issues, repo, **fields | more)
        self.touch(issue, reason)
        return issue

    def comment(self, issue, body, by="colleague", *, reason="subscribed", path=None):
        """With a `path`, an inline comment on a pull request."""
        parent = {"pull_request_url": self._subject_url(issue), "path": path} if path else {}
        comment = self._add(
            self.inline if path else self.comments,
            issue["_repo"],
            _number=issue["number"],
            body=body,
            user=user(by),
            **parent or {"issue_url": issue["url"]},
        )
        comment["html_url"] = f"{issue['html_url']}#comment-{comment['id']}"
        self.touch(issue, reason, f"{self.api}/repos/{issue['_repo']}/issues/comments/{comment['id']}")
        return comment

    def edit(self, comment, body):
        comment.update(body=body, updated_at=self.now())

    def act(self, issue, event, by="colleague", *, reason="subscribed", **fields):
        entry = self._add(self.timeline, issue["_repo"], _number=issue["number"], event=event, **fields)
        del entry["updated_at"]
        if event == "reviewed":  # a review has its own `user` and `submitted_at`
            del entry["created_at"]
        else:
            entry["actor"] = user(by)
        self.touch(issue, reason)

    def review(self, issue, state, body=None, by="colleague", *, reason="author"):
        fields = {"user": user(by), "submitted_at": self.now(), "html_url": f"{issue['html_url']}#review"}
        self.act(issue, "reviewed", None, reason=reason, state=state, body=body, **fields)

    def close(self, issue, by="colleague", *, merged=False, reason="subscribed"):
        issue.update(state="closed", closed_at=self.now(), closed_by=user(by))
        if merged:
            issue["pull_request"]["merged_at"] = self.now()
        self.act(issue, "closed", by, reason=reason)

    def touch(self, issue, reason, latest=None):
        issue["updated_at"] = self.now()
        if reason:
            kind = "PullRequest" if "pull_request" in issue else "Issue"
            self.notify(issue["title"], kind, reason, self._subject_url(issue), latest, issue["_repo"])

    def notify(self, title, kind, reason, url=None, latest=None, repo="acme/api"):
        thread = next((each for each in self.threads if url and each["subject"]["url"] == url), None)
        if thread is None:
            repository = {"id": self.repos[repo], "full_name": repo, "html_url": f"{WEB}/{repo}"}
            thread = {"id": str(next(self._ids)), "reason": reason, "repository": repository}
            self.threads.append(thread)
        thread.update(
            unread=True,
            reason="mention" if thread["reason"] == "mention" else reason,
            updated_at=self.now(),
            subject={"title": title, "type": kind, "url": url, "latest_comment_url": latest},
        )
        return thread

    def draft_release(self, tag, body=None, by="colleague", repo="acme/api"):
        fields = {"tag_name": tag, "name": None, "body": body, "author": user(by), "published_at": None}
        return self._add(self.releases, repo, draft=True, html_url=f"{WEB}/{repo}/releases/{tag}", **fields)

    def publish_release(self, release, reason=None):
        release.update(draft=False, published_at=self.now())
        if reason:
            url = f"{self.api}/repos/{release['_repo']}/releases/{release['id']}"
            self.notify(release["tag_name"], "Release", reason, url, url, release["_repo"])

    def run(self, conclusion, by="colleague", repo="acme/api"):
        fields = {"name": "CI", "head_branch": "main", "display_title": "Fix the parser", "run_attempt": 1}
        run = self._add(self.runs, repo, conclusion=conclusion, actor=user(by), **fields)
        run["html_url"] = f"{WEB}/{repo}/actions/runs/{run['id']}"
        return run

    def comment_on_commit(self, body, by="colleague", repo="acme/api"):
        self._add(self.commit_comments, repo, body=body, user=user(by), html_url=f"{WEB}/{repo}/commit/abc")
        self.notify("A commit", "Commit", "author", f"{self.api}/repos/{repo}/commits/abc", repo=repo)

    def burst(self, size, **options):
        """Opens issues two minutes apart, and returns their bodies."""
        bodies = [f"news {n:03}" for n in range(size)]
        for body in bodies:
            self.open_issue(body, **options)
            self.clock.advance(minutes=2)
        return bodies

    def calls_to(self, path):
        return sum(asked == path for asked, _ in self.statuses)

    def handle(self, request):
        path = request.path.removeprefix("/api/v3")
        response = next((reply for match, reply in self.broken.items() if re.search(match, path)), None)
        response = response or self._metered(request, path)
        self.statuses.append((path, getattr(response, "status", None)))
        return response

    def _metered(self, request, path):
        token = request.headers.get("Authorization", "").removeprefix("token ")
        if token not in self.tokens:
            return Response({"message": "Bad credentials"}, 401)
        if self.clock() >= self.reset:
            self.remaining, self.reset = 5000, self.clock() + timedelta(hours=1)
        if self.remaining == 0:
            response = Response({"message": "API rate limit exceeded for user ID 1."}, 403)
        else:
            response = self._route(request, path, token) if path != request.path else NOT_FOUND
            if response.status == 200:
                tag = sha256(json.dumps([token, request.query, response.body]).encode()).hexdigest()
                response.headers["ETag"] = f'W/"{tag}"'
                if request.headers.get("If-None-Match") == response.headers["ETag"]:
                    response = Response(b"", 304, response.headers | {"ETag": f'"{tag}"'})
            self.remaining -= response.status != 304
        rate = {"X-RateLimit-Remaining": self.remaining, "X-RateLimit-Reset": int(self.reset.timestamp())}
        return Response(response.body, response.status, response.headers | rate)

    def _route(self, request, path, token):
        if path == "/user":
            return Response(self.tokens[token])
        if path == "/notifications":
            if token.startswith("github_pat_"):
                return Response({"message": "Resource not accessible by personal access token"}, 403)
            threads = [each for each in self.threads if each["unread"] or request.param("all") == "true"]
            response = self._page(request, path, _latest_first(threads, "updated_at"), most=50)
            response.headers["X-Poll-Interval"] = self.poll_interval
            return response
        if not (match := re.fullmatch(r"/(?:repos/([^/]+/[^/]+)|repositories/(\d+))/(.+)", path)):
            return NOT_FOUND
        name, id, rest = match.groups()
        if name in self.renamed:
            moved = f"{self.api}/repositories/{self.repos[self.renamed[name]]}/{rest}"
            location = f"{moved}?{urlencode(request.query, doseq=True)}"
            return Response({"message": "Moved Permanently"}, 301, {"Location": location})
        repo = next((repo for repo, its_id in self.repos.items() if repo == name or str(its_id) == id), None)
        return self._in_repo(request, repo, rest) if repo else NOT_FOUND

    def _in_repo(self, request, repo, rest):
        def of(records, **equal):
            equal["_repo"] = repo
            return [each for each in records if all(each[key] == equal[key] for key in equal)]

        def page(records, key=None):
            return self._page(request, f"/repositories/{self.repos[repo]}/{rest}", records, key=key)

        def one(records):
            return Response(_public(records[0])) if records else NOT_FOUND

        def changed(records):
            return [each for each in records if str(each["updated_at"]) >= request.param("since", "")]

        def ordered(records, default):
            if not (sort := request.param("sort", default)):
                return changed(records)
            records = _latest_first(changed(records), f"{sort}_at")
            return (
                records
                if request.param("direction", "desc" if default else "asc") == "desc"
                else records[::-1]
            )

        match [int(part) if part.isdecimal() else part for part in rest.split("/")]:
            case ["issues"]:
                state = request.param("state", "open")
                return page(ordered(of(self.issues, **{} if state == "all" else {"state": state}), "created"))
            case ["issues" | "pulls" as kind, "comments"]:
                return page(ordered(of(self.comments if kind == "issues" else self.inline), None))
            case ["issues", int(number)]:
                return one(of(self.issues, number=number))
            case ["pulls", int(number)]:
                return one(
                    [_as_pull(each) for each in of(self.issues, number=number) if "pull_request" in each]
                )
            case ["issues" | "pulls" as kind, int(number), "comments"]:
                return page(changed(of(self.comments if kind == "issues" else self.inline, _number=number)))
            case ["issues", int(number), "timeline"]:
                return page(of(self.timeline, _number=number))
            case ["commits", _, "comments"]:
                return page(of(self.commit_comments))
            case ["releases"]:
                return page(_latest_first(of(self.releases), "created_at"))
            case ["releases", int(id)]:
                return one(of(self.releases, id=id))
            case ["actions", "runs"]:
                return page(_latest_first(of(self.runs), "created_at"), "workflow_runs")
        return NOT_FOUND

    def _page(self, request, path, records, *, key=None, most=100):
        if request.param("page"):
            return Response({"message": "Pagination with the page parameter is not supported"}, 422)
        size = min(int(request.param("per_page", 30)), most, self.page_size)
        start = int(request.param("after", 0))
        starts = {"prev": start - size, "next": start + size}
        links = [
            f'<{self.api}{path}?{urlencode(request.query | {"after": [at]}, doseq=True)}>; rel="{rel}"'
            for rel, at in starts.items()
            if 0 <= at < len(records)
        ]
        body = [_public(record) for record in records[start : start + size]]
        return Response({key: body} if key else body, headers={"Link": ", ".join(links)} if links else {})

    def _add(self, records, repo, **fields):
        record = {"id": next(self._ids), "created_at": self.now(), "updated_at": self.now(), "_repo": repo}
        record |= fields
        records.append(record)
        return record

    def _subject_url(self, issue):
        return issue["url"].replace("/issues/", "/pulls/") if "pull_request" in issue else issue["url"]


def _as_pull(issue):
    shared = {key: value for key, value in issue.items() if key not in ("pull_request", "closed_by")}
    return shared | issue["pull_request"] | {"url": issue["url"].replace("/issues/", "/pulls/")}


def _latest_first(records, key):
    return sorted(records, key=lambda record: str(record.get(key)))[::-1]


def _public(record):
    return {key: value for key, value in record.items() if not key.startswith("_")}
