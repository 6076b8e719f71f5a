"""Converts a reply's body to the content to compare."""

import gzip
import io
import json
import re
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Literal
from urllib.parse import urlsplit

import anyio
from anyio.lowlevel import RunVar

from heartbeatd.adapter import Finished, NeedsOperator, Program, Transient, decode_text, in_thread
from heartbeatd_adapters.fallback.content import MAX_BYTES, Content, describe_binary
from heartbeatd_adapters.fallback.reading import format_1_text, parse_as, read_content
from heartbeatd_adapters.fallback.unreadable import lost_bytes
from heartbeatd_adapters.http import page_reader
from heartbeatd_adapters.http.fetch import Reply, too_large
from heartbeatd_adapters.http.graphql import raise_errors
from heartbeatd_adapters.http.settings import HttpSettings
from heartbeatd_adapters.http.stub import is_stub

Kind = Literal["html", "json", "jsonl", "csv", "text"]
_DECLARED = re.compile(rb"""<meta[^<>]+charset=["']?([\w-]+)""", re.IGNORECASE)
_MAX_PARSERS = 2
_MAX_KIB = 512 * 1024
_turns = RunVar[anyio.Semaphore]("heartbeatd_parsers")


def kind_of(reply: Reply, settings: HttpSettings, before: Kind | None) -> Kind | None:
    """Choose how to parse a reply. `before` is the choice for the last good one."""
    if not reply.body:
        return before
    media_type = reply.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if settings.select:
        return "html"
    if settings.format:
        return settings.format
    if (settings.rows or settings.id) and _is_csv(media_type, settings):
        return "csv"
    if media_type.endswith(("ndjson", "jsonl")):
        return "jsonl"
    if settings.rows or settings.id or media_type.endswith(("/json", "+json")):
        return "json"
    if media_type not in ("text/html", "application/xhtml+xml"):
        return "text"
    if before not in (None, "html") or (before is None and _asks_for_json(reply, settings)):
        raise Transient(
            f"{settings.host} sent an HTML page in place of data, perhaps a login page; "
            'check the credential, or set `select = "body"` if a page is right'
        )
    return "html"


async def read_body(reply: Reply, kind: Kind | None, settings: HttpSettings, *, upgrading: bool) -> Content:
    if reply.status == 400:  # only GraphQL's gets this far, and reading it raises its error
        await in_thread(lambda: text_of(reply, settings))
    if not reply.body:
        if reply.status == 204 or settings.expect_empty:
            return Content([])
        if kind not in (None, "text") or settings.select or settings.rows or settings.id:
            raise Transient(f"{settings.host} sent an empty answer; it will be retried")
    body = await in_thread(lambda: decompressed(reply, settings.host))
    if kind == "html":
        return await _page(body, reply, settings, upgrading=upgrading)

    def parse(text: str) -> Content:
        if settings.is_graphql:
            raise_errors(reply, text, settings.host)
        if kind not in (None, "text"):
            return parse_as(kind, text, settings, settings.rows)
        return Content(describe_binary(body) if "\0" in text else text)

    return await in_thread(lambda: read_content(body, reply.charset, parse, upgrading=upgrading))


def text_of(reply: Reply, settings: HttpSettings) -> tuple[str, str]:
    """Return a reply's text, and a hash of the bytes that could not be decoded."""
    body = decompressed(reply, settings.host)
    text = decode_text(body, reply.charset).text
    if settings.is_graphql:
        raise_errors(reply, text, settings.host)
    return text, lost_bytes(body, text)


def _is_csv(media_type: str, settings: HttpSettings) -> bool:
    is_named = urlsplit(settings.url).path.lower().endswith((".csv", ".tsv")) and "json" not in media_type
    return is_named or media_type.endswith(("csv", "-separated-values"))


def _asks_for_json(reply: Reply, settings: HttpSettings) -> bool:
    accepted = reply.request.headers.get("Accept", "")
    return bool(settings.body) or "json" in accepted or urlsplit(settings.url).path.endswith(".json")


def decompressed(reply: Reply, host: str) -> bytes:
    encoding = reply.headers.get("Content-Encoding", "").lower()
    if encoding in ("br", "deflate", "zstd") or "," in encoding:
        raise NeedsOperator(f"{host} sent a compression other than the gzip asked for; fix the server")
    if not encoding.endswith("gzip"):
        return reply.body
    try:
        body = gzip.GzipFile(fileobj=io.BytesIO(reply.body)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise Transient(f"{host} sent damaged gzip; it will be retried") from None
    if len(body) > MAX_BYTES:
        raise too_large(host)
    return body


def link_of(settings: HttpSettings) -> str:
    """Return the URL to show: by default only the site, since any other part of `url` may be a secret."""
    return settings.link or f"{urlsplit(settings.url).scheme}://{settings.host}/"


async def _page(body: bytes, reply: Reply, settings: HttpSettings, *, upgrading: bool) -> Content:
    html = (await in_thread(lambda: decode_text(body, reply.charset))).text
    content = await _page_text(html, reply, settings)
    if upgrading:
        declared = _DECLARED.search(body[:1024])
        earlier = format_1_text(body, reply.charset or (declared[1].decode() if declared else None))
        if earlier != html:
            content = replace(content, earlier=await _page_text(earlier, reply, settings))
    return replace(content, url=link_of(settings), lost_bytes=await in_thread(lambda: lost_bytes(body, html)))


async def _page_text(html: str, reply: Reply, settings: HttpSettings) -> Content:
    arguments = (settings.select or "", "diverted" if reply.diverted else "")
    finished = await run_confined(page_reader, *arguments, data=html.encode(), cpu_seconds=5)
    text, sorted_page = json.loads(finished.stdout) if finished.status == 0 else ("", "")

    page = f"the page at {settings.host}"
    if not (settings.select and text) and await in_thread(lambda: is_stub(html, text, reply)):
        raise NeedsOperator(f"{page} only redirects a browser to another; set `url` to where it leads")
    match finished.status:
        case page_reader.LOGIN_FORM:
            raise NeedsOperator(
                f"{page} is a login page; check `url`, `select` and the credential in `headers`"
            )
        case page_reader.NO_MATCH if not settings.expect_empty:
            raise NeedsOperator(f"`select` matches nothing in {page}; correct it")
        case 0 if not (text or settings.select or settings.expect_empty):
            raise Transient(f"{page} has no text; if JavaScript draws it, watch the URL of its data")
        case 0 | page_reader.NO_MATCH:
            return Content(text, sorted_page=sorted_page)
    raise NeedsOperator(f"{page} is too large or too deeply nested to read; point `url` at a simpler one")


async def run_confined(script: ModuleType, *arguments: str, data: bytes, cpu_seconds: int) -> Finished:
    """Run a script with CPU and memory limits. It gets `data` on stdin, one character per byte.

    A few hostile kilobytes can cost a parser gigabytes, or minutes during which no other thread runs.
    """
    turns = _turns.get(None)
    if turns is None:
        _turns.set(turns := anyio.Semaphore(_MAX_PARSERS))
    # A limit is refused only where a lower one is in force.
    limited = f'ulimit -t {cpu_seconds}; ulimit -v {_MAX_KIB}; ulimit -c 0; exec "$@"'
    argv = ("/bin/sh", "-c", limited, "sh", sys.executable, "-P", str(script.__file__), *arguments)
    async with turns:
        return await Program(argv, Path("/")).run(data.decode("latin-1"))
