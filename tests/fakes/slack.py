"""One Slack workspace's Web API, with tiny pages, scopes and rate limits."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import format_datetime
from itertools import count
from math import ceil
from urllib.parse import parse_qsl

from tests.fakes.contracts import breaches, slack_breaches
from tests.fakes.server import FakeServer, Response

OWNER, BOSS, PEER = "U0OWNER", "U0BOSS", "U0PEER"
TOKEN = "xoxp-dummy-owner"
SCOPE_PREFIX = {"public_channel": "channels", "private_channel": "groups", "im": "im", "mpim": "mpim"}
ALL_SCOPES = {f"{prefix}:{right}" for prefix in SCOPE_PREFIX.values() for right in ("history", "read")} | {
    "search:read",
    "usergroups:read",
    "users:read",
}
TIERS = {
    "users.conversations": 20,
    "search.messages": 20,
    "conversations.list": 20,
    "usergroups.list": 20,
    "users.info": 100,
}
ME = f"<@{OWNER}>"
HISTORY = "conversations.history"
SLOWED = (HISTORY, "conversations.replies")


@dataclass
class Token:
    user: str = OWNER
    app: str = "A1"
    scopes: set[str] = field(default_factory=lambda: set(ALL_SCOPES))
    bot: bool = False


@dataclass
class Channel:
    id: str
    name: str
    type: str
    members: set[str]
    messages: list[dict] = field(default_factory=list)
    archived: bool = False
    error: str = ""
    """Answers every read of its messages."""


def refusal(error):
    return Response({"ok": False, "error": error})


def too_many(seconds):
    return Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": str(seconds)})


class SlackError(Exception):
    def __init__(self, error, **more):
        self.body = {"ok": False, "error": error, **more}


class FakeSlack(FakeServer):
    def __init__(self, clock):
        super().__init__()
        self.clock = clock
        self.base_url = f"{self.url}/api/"
        self.tokens = {TOKEN: Token()}
        self.users = {OWNER: "The Owner", BOSS: "The Boss", PEER: "A Peer"}
        self.bots = {}
        self.groups = {}
        self.channels = {}
        self.page_size = 3
        self.from_oldest = True
        """Given `oldest` alone, history starts with the page nearest to it."""
        self.enforce_limits = False
        self.shortest_wait = 1
        self.slow = False
        """As for a distributed app: one read a minute."""
        self.search_finds = True
        self.unknown = set()
        """Methods that answer `unknown_method`."""
        self.omitted = set()
        """Fields that are left out of every reply."""
        self.scripted = defaultdict(list)
        """By method: responses for its next calls, where None lets one through."""
        self.limited = 0
        self.page_cursors = {}
        self._buckets = {}
        self._serial = count(1)
        self._latest = 0

        class Dated(self._server.RequestHandlerClass):
            def date_time_string(_, timestamp=None):
                return format_datetime(self.clock().astimezone(UTC), usegmt=True)

        self._server.RequestHandlerClass = Dated

    def channel(self, name="", type="public_channel", members=(OWNER,)):
        with self.lock:
            id = f"{'D' if type == 'im' else 'C'}{next(self._serial):08}"
            self.channels[id] = Channel(id, name, type, set(members))
            return id

    def dm(self, *others, owner=OWNER):
        return self.channel(type="mpim" if len(others) > 1 else "im", members=(owner, *others))

    def post(self, channel, text, user=BOSS, thread=None, **fields):
        """Returns the message's ts."""
        with self.lock:
            self._latest = max(self._now(), self._latest + 1)
            ts = f"{self._latest // 10**6}.{self._latest % 10**6:06}"
            message = {"type": "message", "user": user, "text": text, "thread_ts": thread, **fields, "ts": ts}
            self.channels[channel].messages.append({k: v for k, v in message.items() if v is not None})
            return ts

    def react(self, channel, ts, user=OWNER):
        with self.lock:
            message = next(message for message in self.channels[channel].messages if message["ts"] == ts)
            message.setdefault("reactions", []).append({"name": "eyes", "users": [user], "count": 1})

    def calls(self, method):
        return [request for request in self.requests if request.path == f"/api/{method}"]

    def handle(self, request):
        self._latest = max(self._latest, self._now())  # what is posted next is later than this call
        method = request.path.removeprefix("/api/")
        if self.scripted[method] and (response := self.scripted[method].pop(0)):
            return response
        params = {name: values[0] for name, values in request.query.items()}
        if request.body:
            is_json = "json" in request.headers.get("Content-Type", "")
            params |= request.json() if is_json else dict(parse_qsl(request.body.decode()))
        breaches.extend(slack_breaches(method, params))
        token = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        answer = getattr(self, "_api_" + method.replace(".", "_"), None)
        if not (token and answer) or method in self.unknown:
            return refusal("unknown_method" if token else "invalid_auth")
        if wait := self._wait(token, method):
            self.limited += 1
            return too_many(max(wait, self.shortest_wait))
        try:
            body = {"ok": True, **answer(token, params)}
            if self.omitted:
                body = _without(self.omitted, body)
        except SlackError as error:
            body = error.body
        return Response(body, headers={"x-oauth-scopes": ",".join(sorted(token.scopes))})

    def _now(self):
        return round(self.clock().timestamp() * 10**6)

    def _wait(self, token, method):
        slowed = self.slow and method in SLOWED
        if method == "auth.test" or not (slowed or self.enforce_limits):
            return 0
        limit, now = 1 if slowed else TIERS.get(method, 50), self.clock().timestamp()
        left, then = self._buckets.get((token.app, method), (limit, now))
        left = min(limit, left + (now - then) * limit / 60)
        if left < 1:
            return ceil((1 - left) * 60 / limit)
        self._buckets[token.app, method] = (left - 1, now)
        return 0

    def _api_auth_test(self, token, params):
        bot = {"bot_id": "B0SELF"} if token.bot else {}
        return {"url": "https://acme.slack.example/", "team_id": "T0ACME", "user_id": token.user, **bot}

    def _api_users_info(self, token, params):
        _require(token, "users:read")
        if params["user"] not in self.users:
            raise SlackError("user_not_found")
        return {"user": {"id": params["user"], "name": "handle", "real_name": self.users[params["user"]]}}

    def _api_bots_info(self, token, params):
        _require(token, "users:read")
        if params["bot"] not in self.bots:
            raise SlackError("bot_not_found")
        return {"bot": {"id": params["bot"], "name": self.bots[params["bot"]]}}

    def _api_usergroups_list(self, token, params):
        _require(token, "usergroups:read")
        full = params.get("include_users")
        return {
            "usergroups": [{"id": id} | ({"users": us} if full else {}) for id, us in self.groups.items()]
        }

    def _api_users_conversations(self, token, params):
        return self._listing(token, params, [c for c in self.channels.values() if token.user in c.members])

    def _api_conversations_list(self, token, params):
        reply = self._listing(token, params, [c for c in self.channels.values() if _visible(c, token)])
        for listed in reply["channels"]:
            if not listed["is_im"]:
                listed["is_member"] = token.user in self.channels[listed["id"]].members
        return reply

    def _api_conversations_info(self, token, params):
        return {"channel": _described(self._open(token, params, "read"))}

    def _api_conversations_history(self, token, params):
        channel = self._open(token, params, "history")
        shown = [
            message
            for message in _between(channel.messages, params)
            if "thread_ts" not in message or message.get("subtype") == "thread_broadcast"
        ]
        forwards = self.from_oldest and "oldest" in params and "latest" not in params
        page, rest = self._page(shown if forwards else shown[::-1], params)
        page = sorted(page, key=lambda message: message["ts"], reverse=True)
        parents = {message.get("thread_ts") for message in channel.messages}
        page = [_with_replies(message, channel) if message["ts"] in parents else message for message in page]
        return {"messages": page, "has_more": bool(rest), **rest}

    def _api_conversations_replies(self, token, params):
        channel = self._open(token, params, "history")
        parent = next((m for m in channel.messages if m["ts"] == params["ts"]), None)
        if parent is None:
            raise SlackError("thread_not_found")
        page, rest = self._page(_between(_replies(parent, channel), params), params)
        return {"messages": [_with_replies(parent, channel), *page], "has_more": bool(rest), **rest}

    def _api_search_messages(self, token, params):
        if token.bot:
            raise SlackError("not_allowed_token_type")
        _require(token, "search:read")
        query = re.fullmatch(r"(from:|to:|)<@(\w+)>(?: after:(\d{4}-\d\d-\d\d))?", params["query"])
        modifier, user, after = query.groups("")
        wanted = {
            "": lambda channel, message: f"<@{user}>" in message.get("text", ""),
            "from:": lambda channel, message: message.get("user") == user,
            "to:": lambda channel, message: channel.type == "im" and message.get("user") != user,
        }[modifier]
        hits = [
            _hit(message, channel)
            for channel in self.channels.values()
            if self.search_finds and _visible(channel, token)
            for message in channel.messages
            if wanted(channel, message) and f"{datetime.fromtimestamp(float(message['ts']), UTC):%F}" > after
        ]
        if params.get("sort") == "timestamp":
            hits.sort(key=lambda hit: hit["ts"], reverse=True)
        size, page = min(self.page_size, int(params.get("count", 20))), int(params.get("page", 1))
        paging = {"page": page, "pages": ceil(len(hits) / size)}
        return {"messages": {"matches": hits[(page - 1) * size : page * size], "paging": paging}}

    def _open(self, token, params, right):
        channel = self.channels.get(params["channel"])
        if channel is None or not _visible(channel, token):
            raise SlackError("channel_not_found")
        _require(token, f"{SCOPE_PREFIX[channel.type]}:{right}")
        if right == "history" and (channel.error or (token.bot and token.user not in channel.members)):
            raise SlackError(channel.error or "not_in_channel")
        return channel

    def _listing(self, token, params, channels):
        types = params.get("types", "public_channel").split(",")
        for type in types:
            _require(token, f"{SCOPE_PREFIX[type]}:read")
        hide_archived = params.get("exclude_archived")
        listed = [_described(c) for c in channels if c.type in types and not (c.archived and hide_archived)]
        page, rest = self._page(listed, params)
        return {"channels": page, "response_metadata": {"next_cursor": ""}, **rest}

    def _page(self, rows, params):
        """A page cursor names its next row, and holds only with the arguments that it was issued for."""
        arguments = {name: value for name, value in params.items() if name != "cursor"}
        keys = [row.get("ts") or row["id"] for row in rows]
        start = 0
        if params.get("cursor"):
            key, issued_for = self.page_cursors.get(params["cursor"], (None, None))
            if issued_for != arguments or key not in keys:
                raise SlackError("invalid_cursor")
            start = keys.index(key)
        end = start + min(self.page_size, int(params.get("limit", 100)))
        if end >= len(rows):
            return rows[start:], {}
        cursor = f"page{next(self._serial)}="
        self.page_cursors[cursor] = (keys[end], arguments)
        return rows[start:end], {"response_metadata": {"next_cursor": cursor}}


def _without(fields, value):
    if isinstance(value, dict):
        return {key: _without(fields, inner) for key, inner in value.items() if key not in fields}
    return [_without(fields, inner) for inner in value] if isinstance(value, list) else value


def _require(token, scope):
    if scope not in token.scopes:
        raise SlackError("missing_scope", needed=scope)


def _visible(channel, token):
    return channel.type == "public_channel" or token.user in channel.members


def _described(channel):
    name = {"user": min(channel.members)} if channel.type == "im" else {"name": channel.name or "mpdm-1"}
    return {"id": channel.id, "is_im": channel.type == "im", "is_mpim": channel.type == "mpim", **name}


def _between(messages, params):
    bounds = [params.get("oldest", "0.000000"), params.get("latest", "9999999999.000000")]
    if not all(re.fullmatch(r"\d+\.\d{6}", bound) for bound in bounds):
        return []
    oldest, latest = (int(bound.replace(".", "")) for bound in bounds)
    return [message for message in messages if oldest < int(message["ts"].replace(".", "")) < latest]


def _replies(parent, channel):
    return [message for message in channel.messages if message.get("thread_ts") == parent["ts"]]


def _with_replies(message, channel):
    if not (replies := _replies(message, channel)):
        return message
    return message | {
        "thread_ts": message["ts"],
        "reply_count": len(replies),
        "reply_users": sorted({reply["user"] for reply in replies if "user" in reply}),
        "latest_reply": replies[-1]["ts"],
    }


def _hit(message, channel):
    link = f"https://acme.slack.example/archives/{channel.id}/p{message['ts'].replace('.', '')}"
    if "thread_ts" in message:
        link += f"?thread_ts={message['thread_ts']}&cid={channel.id}"
    return {"channel": _described(channel), "ts": message["ts"], "text": message["text"], "permalink": link}
