"""Builds an item from a change to a file."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from heartbeatd.adapter import Item
from heartbeatd_adapters.google.api import Json

_PERSON = "(me,displayName,emailAddress)"
FILE_FIELDS = (
    "id,name,mimeType,description,webViewLink,driveId,ownedByMe,createdTime,modifiedTime,viewedByMeTime,"
    "sharedWithMeTime,trashed,explicitlyTrashed,trashedTime,"
    f"lastModifyingUser{_PERSON},sharingUser{_PERSON},trashingUser{_PERSON}"
)
_NATIVE = "application/vnd.google-apps."
FOLDER = f"{_NATIVE}folder"
_LONGEST_NAME = 200
_LONGEST_DESCRIPTION = 1000

Event = Literal["Shared", "Added", "Edited", "Trashed"]


def item_id(event: Event, file: Json, at: datetime) -> str:
    return f"{file['id']}:{'edited' if event == 'Added' else event.lower()}:{at.isoformat()}"


def name_of(person: Json) -> str:
    return str(person.get("displayName") or person.get("emailAddress") or "someone")


def to_item(event: Event, file: Json, at: datetime, person: Json, others: Sequence[str] = ()) -> Item:
    type = file.get("mimeType", "")
    kind = type.removeprefix(_NATIVE) if type.startswith(_NATIVE) else "file"
    lines = [f"{event} by {', '.join([*others, name_of(person)])}."]
    if file.get("ownedByMe"):
        lines.append("It is yours.")
    elif event != "Shared" and "viewedByMeTime" not in file:
        lines.append("You have never opened it.")
    to_me = event == "Shared" or bool(file.get("ownedByMe"))
    return Item(
        id=item_id(event, file, at),
        subject=f"{event} {kind}: {file.get('name', '(no name)')[:_LONGEST_NAME]}",
        text="\n".join([" ".join(lines), "", file.get("description", "")[:_LONGEST_DESCRIPTION]]).strip(),
        sender=person.get("emailAddress", "").lower(),
        sender_name=person.get("displayName", ""),
        at=None if event == "Trashed" and "trashedTime" not in file else at,
        url=file.get("webViewLink", ""),
        thread=file["id"],
        to_me=to_me or None,
        # A shared drive is like a mailing list, but for the files that the owner has taken up.
        bulk="driveId" in file and not (to_me or "viewedByMeTime" in file or "sharedWithMeTime" in file),
    )
