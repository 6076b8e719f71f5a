"""Reads the watched files as one list of CSV rows."""

from heartbeatd.adapter import MIB, Failure, NeedsOperator
from heartbeatd_adapters.fallback.content import MAX_BYTES, Content, listed
from heartbeatd_adapters.fallback.reading import read_content
from heartbeatd_adapters.fallback.rows import rows_of
from heartbeatd_adapters.fallback.settings import FallbackSettings
from heartbeatd_adapters.fallback.table import read_csv
from heartbeatd_adapters.files.content import open_file
from heartbeatd_adapters.files.listing import Listing, printable, unreadable


def read_table(listing: Listing, settings: FallbackSettings, *, confined: bool) -> Content:
    rows, lost, room = list[object](), "", MAX_BYTES
    for file in listing.files().values():
        try:
            with open_file(listing.folder, file, confined=confined) as stream:
                data = stream.read(room + 1)
        except OSError as error:
            raise unreadable(listing.folder / file.name, error, "path") from None
        if (room := room - len(data)) < 0:
            raise NeedsOperator(f"the files hold over {MAX_BYTES // MIB} MiB; narrow `path` or `glob`")
        try:
            table = read_content(data, None, lambda text: read_csv(text, settings), upgrading=False)
            rows_of(table, settings.id or "")
        except Failure as failure:
            raise type(failure)(f"{printable(file.name)}: {failure}") from None
        rows += listed(table.value)
        lost += table.lost_bytes
    return Content(rows, lost_bytes=lost)
