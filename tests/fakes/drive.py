"""One account's Google Drive."""

import re
from datetime import UTC, datetime

from tests.fakes.contracts import field_mask
from tests.fakes.google import DRIVE_SCOPE, NOT_FOUND, OWNER, FakeGoogle, error
from tests.fakes.server import Response

BOSS = {"displayName": "Boss", "emailAddress": "Boss@acme.example", "me": False}
PEER = {"displayName": "Peer", "emailAddress": "peer@acme.example", "me": False}
ME = {"displayName": "Owner", "emailAddress": OWNER, "me": True}
FOLDER = "application/vnd.google-apps.folder"
_INVALID = error(400, "invalid", "Invalid Value")
_QUERY = r"trashed = false and \(modifiedTime >= '(.+)' or createdTime >= '\1' or sharedWithMe\)"


class FakeDrive(FakeGoogle):
    api = "drive.v3"
    scope = DRIVE_SCOPE

    def __init__(self, clock):
        super().__init__(clock)
        self.files = {}
        self.bad_token = _INVALID
        self.too_many_drives = False
        """Whether a search of all drives gives up, and finds nothing."""
        self._changes = {}
        """Numbered, by file id: a file's change replaces its last."""
        self._head = self._oldest = 1

    def now(self):
        return self.clock().astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def add(self, name="Plan", by=BOSS, **fields):
        with self.lock:
            id = f"file{next(self._serial):06}"
            self.files[id] = {
                "id": id,
                "name": name,
                "mimeType": "application/vnd.google-apps.document",
                "webViewLink": f"https://drive.example/d/{id}",
                "createdTime": self.now(),
                "trashed": False,
                **({} if "driveId" in fields else {"ownedByMe": by is ME}),
            }
            self.edit(id, by, **fields)
            return id

    def edit(self, id, by=BOSS, **fields):
        self.touch(id, **{"modifiedTime": self.now(), "lastModifyingUser": by} | fields)

    def share(self, id, by=BOSS):
        self.touch(id, sharedWithMeTime=self.now(), sharingUser=by)

    def view(self, id):
        self.touch(id, viewedByMeTime=self.now())

    def trash(self, id, by=BOSS):
        known = {"trashedTime": self.now(), "trashingUser": by} if "driveId" in self.files[id] else {}
        self.touch(id, trashed=True, explicitlyTrashed=True, **known)

    def remove(self, id):
        with self.lock:
            del self.files[id]
            self.record(id, changeType="file", fileId=id, removed=True)

    def touch(self, id, **fields):
        with self.lock:
            file = self.files[id] = {k: v for k, v in (self.files[id] | fields).items() if v is not None}
            self.record(id, changeType="file", fileId=id, removed=False, file=file)

    def record(self, id, **change):
        with self.lock:
            self._changes.pop(id, None)
            self._changes[id] = self._head, {"time": self.now(), **change}
            self._head += 1

    def expire_tokens(self):
        with self.lock:
            self._head = self._oldest = self._head + 1

    def serve(self, request):
        match request.path.removeprefix("/drive/v3/"):
            case "about" if request.param("fields"):
                return _masked({"user": ME | {"permissionId": f"id-{self.account}"}}, request, "")
            case "changes/startPageToken":
                return Response({"kind": "drive#startPageToken", "startPageToken": str(self._head)})
            case "changes":
                return self._list_changes(request)
            case "files":
                return self._search(request)
        return NOT_FOUND

    def _list_changes(self, request):
        start = int(request.param("pageToken"))
        if not self._oldest <= start <= self._head:
            return self.bad_token
        rest = [entry for entry in self._changes.values() if entry[0] >= start]
        page, rest = rest[: self.page_size], rest[self.page_size :]
        token = {"nextPageToken": str(rest[0][0])} if rest else {"newStartPageToken": str(self._head)}
        changes = [change for _, change in page if _in_reach(change.get("file", {}), request)]
        default = "nextPageToken,newStartPageToken,changes(time,removed,fileId,file(id,name,mimeType))"
        return _masked({"changes": changes, **token}, request, default)

    def _search(self, request):
        query, start = re.fullmatch(_QUERY, request.param("q")), request.param("pageToken", "file")
        if not query or not start.startswith("file"):
            return _INVALID
        if self.too_many_drives and request.param("corpora") == "allDrives":
            return _masked({"files": [], "incompleteSearch": True}, request, "files,incompleteSearch")
        after = datetime.fromisoformat(query[1]).replace(tzinfo=UTC)
        rest = [
            file
            for id, file in self.files.items()
            if id >= start and not file["trashed"] and _in_reach(file, request)
            if "driveId" not in file or request.param("corpora") == "allDrives"
            if "sharedWithMeTime" in file
            or any(datetime.fromisoformat(file[key]) >= after for key in ("modifiedTime", "createdTime"))
        ]
        token = {"nextPageToken": rest[self.page_size]["id"]} if len(rest) > self.page_size else {}
        return _masked({"files": rest[: self.page_size], **token}, request, "files(id,name,mimeType)")


def _in_reach(file, request):
    asked = request.param("supportsAllDrives") == request.param("includeItemsFromAllDrives") == "true"
    return asked or "driveId" not in file


def _masked(reply, request, default):
    return Response(_selected(reply, field_mask(request.param("fields", default))))


def _selected(value, mask):
    if isinstance(value, list):
        return [_selected(each, mask) for each in value]
    return {key: _selected(value[key], mask[key]) for key in mask if key in value} if mask else value
