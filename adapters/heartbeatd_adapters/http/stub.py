"""Detects a redirect stub: a page that only sends the browser to another."""

import re
from html import escape
from urllib.parse import urlsplit

from heartbeatd_adapters.http.fetch import Reply

_LONGEST_DELAY = 30  # a longer one is a session's timeout
_LONGEST_TEXT = 300
_SCRIPT = re.compile(
    r"<script[^<>]{0,200}>\s*+(setTimeout\([^{<]{0,30}\{?\s*+)?(\w{1,10}\.){0,2}"
    r"location(\.href)?\s*+(=[^=]|\.(replace|assign)\()",
    re.IGNORECASE,
)


def is_stub(html: str, text: str, reply: Reply) -> bool:
    """Return whether a page redirects by a refresh or a script. One that reloads itself does not."""
    from w3lib.html import get_meta_refresh

    start, here = html[:100_000], str(reply.final_url)
    if header := reply.headers.get("Refresh"):
        start = f'<meta http-equiv="refresh" content="{escape(header)}">{start}'
    delay, target = get_meta_refresh(start, here)
    if target and (delay or 0) <= _LONGEST_DELAY and urlsplit(target)[:3] != urlsplit(here)[:3]:
        return True
    return len(text) <= _LONGEST_TEXT and bool(_SCRIPT.search(start))
