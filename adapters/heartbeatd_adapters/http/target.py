"""Fills in the placeholders in `url` and `json`."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

PAGE = "{page}"
SINCE = re.compile(r"\{since(_s|_ms)?\}")
PAGE_PARAMETER = re.compile(r"(?<=[?&])([^?&=#]+)=\{page\}(&|$)")

Page = str | int | None
"""The next page's token, offset or URL, or None for the first page."""


@dataclass(frozen=True)
class Target:
    url: str
    body: str | None

    @property
    def takes_since(self) -> bool:
        return bool(SINCE.search(f"{self.url} {self.body}"))

    @property
    def takes_page(self) -> bool:
        return PAGE in self.url or f'"{PAGE}"' in (self.body or "")

    def since(self, moment: datetime) -> "Target":
        seconds = int(moment.timestamp())
        forms = {None: f"{moment:%Y-%m-%dT%H:%M:%SZ}", "_s": str(seconds), "_ms": str(seconds * 1000)}
        url = SINCE.sub(lambda found: quote(forms[found[1]]), self.url)
        return Target(url, self.body and SINCE.sub(lambda found: forms[found[1]], self.body))

    def page(self, page: Page) -> "Target":
        """Fill in {page}, or omit it on the first page. The untrusted token is only ever a whole value."""
        if page is not None and not self.takes_page:
            return Target(str(page), self.body)

        def parameter(found: re.Match[str]) -> str:
            return "" if page is None else f"{found[1]}={quote(str(page), safe='')}{found[2]}"

        def fields(pairs: list[tuple[str, object]]) -> dict[str, object]:
            return {k: page if v == PAGE else v for k, v in pairs if v != PAGE or page is not None}

        body = self.body and json.dumps(json.loads(self.body, object_pairs_hook=fields))
        return Target(PAGE_PARAMETER.sub(parameter, self.url).rstrip("?&"), body)
