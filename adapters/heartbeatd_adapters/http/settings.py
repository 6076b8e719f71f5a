"""The keys of an `http` source, and the placeholders in its `url` and `json`."""

import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, quote, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from heartbeatd.adapter import Duration, MostlySettings, NetworkSettings, Secret, WebUrl
from heartbeatd_adapters.fallback.content import listed
from heartbeatd_adapters.fallback.settings import FallbackSettings, JmesPath, checked_jmespath

LINK_HEADER = "header:Link"
_CREDENTIAL_PARAMETER = re.compile(
    r".*(token|secret|password|signature|api[-_]?key)|key|sig|auth", re.IGNORECASE
)
_CONTENT_KEYS = frozenset(
    ("format", "rows", "select", "next_page", "updated", "id", "where", "volatile", "expect_empty")
)
PAGE = "{page}"
SINCE = re.compile(r"\{since(_s|_ms)?\}")
PAGE_PARAMETER = re.compile(r"(?<=[?&])([^?&=#]+)=\{page\}(&|$)")

Page = str | int | None
"""The next page's token, offset or URL, or None for the first page."""


@dataclass(frozen=True)
class Target:
    """A request's URL and body, whose placeholders can be filled in."""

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


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError('not a header name, such as "Authorization"')
    return name


def _json_text(body: object) -> str:
    try:
        return json.dumps(
            json.loads(body) if isinstance(body, str) else body,
            allow_nan=False,
            default=lambda moment: moment.isoformat(),  # TOML's dates and times
        )
    except (ValueError, RecursionError):
        raise ValueError('expected a table, such as { query = "..." }, or a string that holds JSON') from None


def _css(selector: str) -> str:
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        raise ValueError('not a CSS selector, such as "main .price"') from None
    return selector


def _next_page(text: str) -> str:
    return LINK_HEADER if text.lower() == LINK_HEADER.lower() else checked_jmespath(text)


Headers = Annotated[dict[Annotated[str, AfterValidator(_header_name)], Secret], MostlySettings]


class HttpSettings(NetworkSettings, FallbackSettings):
    url: WebUrl = Field(description="The address to fetch.")
    link: WebUrl | None = Field(default=None, description="Where a page's items link to, if not its site.")
    headers: Headers = Field(default={}, description="Headers for the URL's own origin.")
    body: Annotated[Any, AfterValidator(_json_text)] = Field(
        default=None, alias="json", description="Makes the request a POST with this body."
    )
    format: Literal["json", "jsonl", "csv"] | None = Field(
        default=None, description="How to read the reply, if its content type does not say."
    )
    rows: JmesPath | None = Field(default=None, description="The part of the JSON to watch.")
    select: Annotated[str, AfterValidator(_css)] | None = Field(
        default=None, description="A CSS selector for the part of the page to watch."
    )
    next_page: Annotated[str, AfterValidator(_next_page)] | None = Field(
        default=None, description=f'A JMESPath expression for the next page, or "{LINK_HEADER}".'
    )
    updated: str | None = Field(
        default=None, min_length=1, description="With {since}: the field that says when a row last changed."
    )

    expect_status: Annotated[tuple[Annotated[int, Field(ge=200, le=599)], ...], BeforeValidator(listed)] = (
        Field(
            default=(),
            description="Makes it an uptime check: the site is up if it answers with one of these.",
        )
    )
    expect_text: str | None = Field(
        default=None, min_length=1, description="Text that a site that is up sends."
    )
    slower_than: Duration = Field(
        default=timedelta(seconds=15), gt=timedelta(0), description="A slower site counts as down."
    )

    @property
    def is_check(self) -> bool:
        return bool(self.expect_status)

    @cached_property
    def target(self) -> Target:
        return Target(self.url, self.body)

    @cached_property
    def is_graphql(self) -> bool:
        body = json.loads(self.body or "null")
        query = body.get("query") if isinstance(body, dict) else None
        return isinstance(query, str) and "{" in query

    @property
    def host(self) -> str:
        """Return the host, for messages. Any other part of a URL may hold a secret."""
        return urlsplit(self.url).netloc.rpartition("@")[2]

    def identity(self) -> str:
        url = urlsplit(self.url)
        query = parse_qsl(url.query, keep_blank_values=True)
        watched = [(name, value) for name, value in query if not _CREDENTIAL_PARAMETER.fullmatch(name)]
        return repr((self.host, url.path, watched, self.body))

    def view(self) -> str:
        return repr((self.rows, self.select, self.format) if self.format else (self.rows, self.select))

    @model_validator(mode="after")
    def _check_or_content(self) -> Self:
        given = self.model_fields_set
        if self.is_check and (keys := given & _CONTENT_KEYS):
            raise ValueError(
                f"`expect_status` only checks that the site is up; give `{min(keys)}` its own source"
            )
        if not self.is_check and given & {"expect_status", "expect_text", "slower_than"}:
            raise ValueError("an uptime check needs a status, such as expect_status = 200")
        return self

    @model_validator(mode="after")
    def _page_or_json(self) -> Self:
        if self.select and (self.rows or self.id or self.next_page):
            raise ValueError(
                "`select` reads a page, while `rows`, `id` and `next_page` read JSON; use one or the other"
            )
        if self.format and (self.select or self.next_page or self.updated):
            raise ValueError("`format` cannot go with `select`, `next_page` or `updated`")
        return self

    @model_validator(mode="after")
    def _placeholders_have_their_keys(self) -> Self:
        target = self.target
        if target.takes_since and not (self.id and self.updated):
            raise ValueError("{since} needs `id` and `updated`, the field that says when a row last changed")
        if self.updated and not target.takes_since:
            raise ValueError("`updated` needs {since}, {since_s} or {since_ms} in `url` or `json`")
        if self.updated and self.where:
            raise ValueError("`where` judges all rows at every poll, so {since} cannot go with it")
        if target.takes_page and not self.next_page:
            raise ValueError("{page} needs `next_page`, which finds its value in each reply")
        if PAGE in PAGE_PARAMETER.sub("", self.url):
            raise ValueError("{page} must be the whole value of a parameter, as in ?cursor={page}")
        return self
