"""One Gmail mailbox."""

import base64
import email
import email.policy
import html
import re
from dataclasses import dataclass
from datetime import datetime
from email.message import EmailMessage

from tests.fakes.google import GMAIL_SCOPE, NOT_FOUND, OWNER, FakeGoogle, error
from tests.fakes.server import Response

_HISTORY_KEYS = {
    "messageAdded": "messagesAdded",
    "messageDeleted": "messagesDeleted",
    "labelAdded": "labelsAdded",
    "labelRemoved": "labelsRemoved",
}
_SYSTEM_LABELS = ("INBOX", "SENT", "DRAFT", "SPAM", "TRASH", "UNREAD", "STARRED", "IMPORTANT")


def mail(text, *, subject="A question", sender="Boss <boss@acme.example>", headers=()):
    message = EmailMessage()
    for name, value in [*headers, ("From", sender), ("To", OWNER), ("Subject", subject)]:
        message[name] = value
    message.set_content(text)
    return message


@dataclass
class Stored:
    id: str
    thread: str
    labels: list[str]
    at: datetime
    raw: bytes


class FakeGmail(FakeGoogle):
    api = "gmail.v1"
    scope = GMAIL_SCOPE

    def __init__(self, clock):
        super().__init__(clock)
        self.labels = {name: name for name in _SYSTEM_LABELS}
        """Names by id."""
        self.messages = {}
        self.history = []
        self.head = self._oldest = 2**63 - 40  # ids are unsigned 64-bit numbers
        self.labels_in_history = True

    def deliver(self, message, *, labels=("INBOX", "UNREAD"), thread=None, at=None):
        """`message` is a mail, its bytes, or just its text."""
        with self.lock:
            id = f"{next(self._serial):016x}"
            raw = bytes(mail(message) if isinstance(message, str) else message)
            self.messages[id] = Stored(id, thread or id, list(labels), at or self.clock(), raw)
            self._record("messagesAdded", id)
            return id

    def relabel(self, id, *, add=(), remove=()):
        with self.lock:
            message = self.messages[id]
            message.labels = [label for label in (*message.labels, *add) if label not in remove]
            for key, labels in (("labelsRemoved", remove), ("labelsAdded", add)):
                if labels:
                    self._record(key, id, labelIds=list(labels))

    def delete(self, id):
        with self.lock:
            self._record("messagesDeleted", id)
            del self.messages[id]

    def expire_history(self):
        with self.lock:
            self.head = self._oldest = self.head + 7

    def serve(self, request):
        match request.path.removeprefix("/gmail/v1/users/me/").split("/"):
            case ["profile"]:
                return Response({"emailAddress": self.account, "historyId": str(self.head)})
            case ["labels"]:
                return Response({"labels": [{"id": id, "name": name} for id, name in self.labels.items()]})
            case ["history"]:
                return self._history(request)
            case ["messages"]:
                return self._search(request)
            case ["messages", id] if id in self.messages:
                return Response(_render(self.messages[id], request.param("format", "full")))
            case ["threads", id]:
                return self._thread(id, request)
        return NOT_FOUND

    def _thread(self, id, request):
        form, wanted = request.param("format", "full"), request.query.get("metadataHeaders")
        messages = [_render(message, form) for message in self.messages.values() if message.thread == id]
        for message in messages if wanted else ():
            message["payload"]["headers"] = [h for h in message["payload"]["headers"] if h["name"] in wanted]
        return Response({"id": id, "messages": messages}) if messages else NOT_FOUND

    def _record(self, key, id, **more):
        self.head += 7
        message = self.messages[id]
        brief = {"id": id, "threadId": message.thread}
        labels = {"labelIds": list(message.labels)} if self.labels_in_history else {}
        self.history.append(
            {"id": str(self.head), "messages": [brief], key: [{"message": brief | labels, **more}]}
        )

    def _history(self, request):
        start = int(request.param("startHistoryId"))
        if not self._oldest <= start <= self.head:
            return NOT_FOUND
        start = int(request.param("pageToken", start))
        rest = [record for record in self.history if int(record["id"]) > start]
        page = rest[: self.page_size]
        keys = {_HISTORY_KEYS[kind] for kind in request.query.get("historyTypes", _HISTORY_KEYS)}
        wanted = [record for record in page if keys & record.keys()]  # so a page can be empty
        token = page[-1]["id"] if len(rest) > len(page) else None
        return _reply(history=wanted, nextPageToken=token, historyId=str(self.head))

    def _search(self, request):
        labels = set(request.query.get("labelIds", ()))
        query = re.fullmatch(r"after:(\d+)", request.param("q", "after:0"))
        below = request.param("pageToken", "below-g")
        if not query or not labels <= self.labels.keys() or not below.startswith("below-"):
            return error(400, "invalidArgument")
        rest = [
            {"id": message.id, "threadId": message.thread}
            for message in reversed(self.messages.values())
            if labels <= set(message.labels)
            and {"SPAM", "TRASH"}.isdisjoint(message.labels)
            and int(message.at.timestamp()) > int(query[1])
            and f"below-{message.id}" < below
        ]
        page = rest[: self.page_size]
        token = f"below-{page[-1]['id']}" if len(rest) > len(page) else None
        return _reply(messages=page, nextPageToken=token, resultSizeEstimate=len(rest))


def _reply(**fields):
    return Response({key: value for key, value in fields.items() if value not in (None, [])})


def _encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _render(message, form):
    reply = {"id": message.id, "threadId": message.thread}
    reply["internalDate"] = str(int(message.at.timestamp() * 1000))
    if message.labels:
        reply["labelIds"] = message.labels
    if form == "raw":
        return reply | {"raw": _encode(message.raw)}
    parsed = email.message_from_bytes(message.raw, policy=email.policy.default)
    payload = _part(parsed)
    if form == "metadata":
        payload = {key: payload[key] for key in ("mimeType", "headers")}
    return reply | {"snippet": html.escape(parsed.get_body().get_content()[:200]), "payload": payload}


def _part(part):
    headers = [{"name": name, "value": str(value)} for name, value in part.items()]
    found = {"mimeType": part.get_content_type(), "filename": part.get_filename(""), "headers": headers}
    if part.is_multipart():
        return found | {"body": {"size": 0}, "parts": [_part(child) for child in part.iter_parts()]}
    if found["filename"]:
        return found | {"body": {"attachmentId": "attachment"}}
    return found | {"body": {"data": _encode(part.get_content().encode())}}  # UTF-8, whatever the header says
