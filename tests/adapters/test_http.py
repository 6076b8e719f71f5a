"""What is particular to the `http` source. Its gates are in test_fallback.py."""

import asyncio
import gzip
import json
import subprocess
import sys
from contextlib import AsyncExitStack
from datetime import date, timedelta

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import Failure, NeedsOperator, RetryAt, Transient
from tests.adapters.watching import changed
from tests.fakes.server import LOGIN_PAGE, RESET, Response
from tests.fakes.tls import server_context
from tests.fakes.web import FakeWeb
from tests.support.driver import Driver

MONDAY, TUESDAY = "Mon, 05 Oct 2026 08:00:00 GMT", "Tue, 06 Oct 2026 08:00:00 GMT"
LOGIN_FORM = Response("<p>Sign in<input type=password>", headers={"Content-Type": "text/html"})
GZIP = {"Content-Encoding": "gzip"}


@pytest.fixture
def web():
    with FakeWeb() as web:
        yield web


@pytest.fixture
def table(web):
    return lambda **keys: {"kind": "http", "url": f"{web.url}/page", **keys}


@pytest.fixture
async def watch(table, tmp_path):
    """Starts a source and takes its baseline."""
    async with AsyncExitStack() as stack:

        async def start(**keys):
            source = await stack.enter_async_context(Driver(table(**keys), folder=tmp_path))
            await source.poll()
            return source

        yield start


def redirect(location, status=302, **headers):
    return Response(status=status, headers={"Location": location, **headers})


class TestConditionalRequests:
    async def test_both_validators_go_back_even_after_a_restart(self, web, watch):
        web.serve("a", etag='W/"é"', headers={"Last-Modified": MONDAY})
        source = await watch()
        cursor = source.stored_cursor
        await source.poll()
        await source.restart()
        await source.poll()
        assert (web.statuses, source.stored_cursor) == ([200, 304, 304], cursor)
        assert web.requests[-1].headers["If-Modified-Since"] == MONDAY
        assert web.requests[-1].headers["User-Agent"] == "heartbeatd"

    async def test_a_full_reply_replaces_both_validators_without_a_write(self, web, watch):
        web.serve("a", etag='"1"', headers={"Last-Modified": MONDAY})
        source = await watch()
        cursor = source.stored_cursor
        for etag, modified in (('"2"', MONDAY), (None, TUESDAY)):
            web.serve("a", etag=etag, headers={"Last-Modified": modified})
            await source.poll()
            await source.poll()
            sent = web.requests[-1].headers
            assert (sent["If-None-Match"], sent["If-Modified-Since"]) == (etag, modified)
        assert (source.items, source.stored_cursor) == ([], cursor)

    async def test_a_frozen_etag_hides_a_change_for_a_day_at_most(self, web, watch):
        web.serve("a", etag='"frozen"')
        source = await watch()
        web.serve("b", etag='"frozen"')
        assert [len(await source.poll(after=43_000)) for _ in range(3)] == [0, 0, 1]

    async def test_the_daily_full_fetch_is_remembered(self, web, watch):
        web.serve("a")
        source = await watch()
        await source.poll(after=86_400)
        await source.restart()
        await source.poll()
        assert web.statuses == [200, 200, 304]

    async def test_a_date_in_the_second_of_the_reply_is_not_trusted(self, web, watch):
        web.serve("a", etag=None, headers={"Last-Modified": MONDAY, "Date": MONDAY})
        source = await watch()
        web.serve("b", etag=None, headers={"Last-Modified": MONDAY})
        assert len(await source.poll()) == 1

    async def test_with_no_validator_the_hash_decides(self, web, watch):
        web.serve("A", etag=None)
        source = await watch()
        counts = []
        for text in "ABBAB":
            web.serve(text, etag=None)
            counts.append(len(await source.poll()))
        assert counts == [0, 1, 0, 1, 1]

    async def test_a_lost_commit_is_not_hidden_by_a_304(self, web, watch):
        web.serve("a")
        source = await watch()
        committed = source.stored_cursor
        web.serve("b")
        await source.poll()
        await source.poll()
        source.stored_cursor = committed
        await source.poll()
        assert (len(source.emitted), len(source.items)) == (2, 1)

    @pytest.mark.parametrize("edit", [{"rows": "b"}, {"volatile": r"\d"}, {"rows": "b", "id": "n"}])
    async def test_an_edit_fetches_in_full_and_fires_nothing(self, web, watch, table, edit):
        web.serve({"a": 1, "b": [{"n": 1}]})
        source = await watch()
        await source.restart(table(**edit))
        assert await source.poll() + await source.poll() == []
        assert web.statuses == [200, 200, 304]
        web.serve({"a": 1, "b": [{"n": 1}, {"n": 2}]})
        assert len(await source.poll()) == 1


class TestPages:
    async def test_markup_is_no_change_and_text_is(self, web, watch):
        web.serve("<script>n=1</script><h1>Shop</h1><p>Tea <b>4</b>€<p>Milk", "text/html")
        source = await watch()
        web.serve(
            "<script>n=2</script><h1 id=x>Shop</h1><!-- c --><p>Tea\n  <i>4</i>&euro;<p>Milk", "text/html"
        )
        assert await source.poll() == []
        web.serve("<h1>Shop</h1><table><tr><td>Tea<td>5€<tr><td><img alt=Milk></table>", "text/html")
        (item,) = await source.poll()
        assert (item.text, item.url) == ("  Shop\n- Tea 4€\n+ Tea 5€\n  Milk", f"{web.url}/")

    async def test_select_narrows_and_may_be_edited(self, web, watch, table):
        web.serve("<p id=a>1<p id=b>1", "text/html")
        source = await watch(select="#a")
        web.serve("<p id=a>1<p id=b>2", "text/html")
        await source.poll()
        await source.restart(table(select="#b"))
        await source.poll()
        web.serve("<p id=a>1<p id=b>3", "text/html")
        await source.poll()
        assert [changed(item) for item in source.items] == [["- 2", "+ 3"]]

    @pytest.mark.parametrize(
        ("head", "content_type"),
        [
            ("<meta charset=windows-1251>", "text/html"),
            ("", "text/html; charset=windows-1251"),
            ("<meta charset=windows-1251>", "text/html; charset=hex"),
        ],
    )
    async def test_the_declared_charset_is_used(self, web, watch, head, content_type):
        web.serve(f"{head}<pre>Сбой\nсети</pre>".encode("cp1251"), content_type)
        assert (await watch(expect_empty=True)).items[0].text == "Сбой\nсети"

    async def test_no_match_is_an_error_unless_silence_is_expected(self, web, watch):
        web.serve("<p>All is well", "text/html")
        with pytest.raises(NeedsOperator, match="`select` matches nothing"):
            await watch(select=".alert")
        source = await watch(select=".alert", expect_empty=True)
        web.faults.append(LOGIN_FORM)
        with pytest.raises(NeedsOperator, match="login page"):
            await source.poll()
        web.serve("<p class=alert>Outage", "text/html")
        await source.poll()
        assert [item.text for item in source.items] == ["Outage"]

    async def test_a_redirect_to_a_login_form_is_an_error(self, web, watch):
        web.routes = {"/page": redirect("/login"), "/login": LOGIN_FORM}
        with pytest.raises(NeedsOperator, match="login page"):
            await watch()
        assert (await watch(url=f"{web.url}/login")).stored_cursor

    async def test_a_page_with_no_text_is_an_error(self, web, watch):
        web.serve("<title>App</title><div id=root></div><noscript>Turn on scripts</noscript>", "text/html")
        with pytest.raises(Failure, match="JavaScript"):
            await watch()

    @pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
    async def test_a_page_that_explodes_in_the_parser_is_refused(self, web, watch):
        web.serve("<p>" + "".join(f"<b a={n}>" for n in range(2000)) + "<p>x" * 2000, "text/html")
        with pytest.raises(NeedsOperator, match="too deeply nested"):
            await watch()


class TestBodies:
    async def test_json_is_posted_and_never_conditional(self, web, watch):
        web.serve({"data": 1})
        source = await watch(json={"query": " { a } ", "since": date(2026, 1, 2)})
        await source.poll()
        request = web.requests[-1]
        assert (request.method, request.headers["Content-Type"]) == ("POST", "application/json")
        assert request.json() == {"query": " { a } ", "since": "2026-01-02"}
        assert web.statuses == [200, 200]

    async def test_gzip_json_lines_and_no_content_are_read(self, web, watch):
        web.faults.append(Response(status=204))
        source = await watch(id="id")
        web.serve(gzip.compress(b'\xef\xbb\xbf{"id": 1}\n{"id": 2}\n'), "application/x-ndjson", headers=GZIP)
        assert [item.text for item in await source.poll()] == ["id: 1", "id: 2"]

    async def test_binary_content_is_compared_by_hash(self, web, watch):
        web.serve(b"\0\xfe", "image/png")
        source = await watch()
        web.serve(b"\0\xff", "image/png")
        assert "2 bytes with SHA-256" in (await source.poll())[0].text

    @pytest.mark.parametrize("keys", [{"json": {}}, {"headers": {"Accept": "application/json"}}, {"id": "n"}])
    async def test_a_login_page_is_no_baseline_for_json(self, web, watch, keys):
        web.outage = LOGIN_PAGE
        with pytest.raises(Failure, match="login page"):
            await watch(**keys)


class TestRedirects:
    async def test_secrets_go_only_to_their_own_origin(self, web, watch):
        with FakeWeb() as other:
            web.routes = {"/page": redirect("/moved"), "/moved": redirect(f"{other.url}/away")}
            other.routes = {"/away": redirect(f"{web.url}/back")}
            url = web.url.replace("//", "//user:p%40ss@") + "/page"
            await watch(url=url, headers={"X-Key": "dummy", "Cookie": "s=dummy"})

        def secrets(request):
            return [request.headers[name] for name in ("X-Key", "Cookie", "Authorization")]

        assert [secrets(request) for request in web.requests] == [
            ["dummy", "s=dummy", "Basic dXNlcjpwQHNz"]
        ] * 3
        assert [secrets(request) for request in other.requests] == [[None] * 3]

    async def test_a_refusal_elsewhere_explains_the_missing_headers(self, web, watch):
        with FakeWeb() as other:
            other.token = "dummy"
            web.outage = redirect(other.url)
            with pytest.raises(NeedsOperator, match="another origin"):
                await watch(headers={"Authorization": "dummy"})

    async def test_a_post_is_neither_sent_elsewhere_nor_made_a_get(self, web, watch):
        with FakeWeb() as other:
            for web.outage in (redirect(other.url, 307), redirect("/moved", 301)):
                with pytest.raises(NeedsOperator, match="redirects the POST"):
                    await watch(json={"key": "dummy"})
        assert (other.requests, len(web.requests)) == ([], 2)

    async def test_a_cookie_lasts_for_one_poll(self, web, watch):
        web.routes = {"/page": redirect("/moved", **{"Set-Cookie": "seen=1"})}
        await (await watch()).poll()
        assert [request.headers["Cookie"] for request in web.requests] == [None, "seen=1"] * 2


FAULTS = {
    "401": (Response("dummy-private", 401), NeedsOperator, "check the credential"),
    "410": (Response(status=410), NeedsOperator, "gone for good"),
    "429": (Response(status=429), Transient, "429 Too Many"),
    "500": (Response("dummy-private", 500), Transient, "500"),
    "reset": (RESET, Transient, "broken answer"),
    "login": (LOGIN_PAGE, Transient, "login page"),
    "empty": (Response(), Transient, "empty answer"),
    "short": (Response("{", headers={"Content-Length": 9, "Connection": "close"}), Transient, "broken"),
    "loop": (redirect("/page?again=dummy-private"), NeedsOperator, "redirects over"),
    "bad redirect": (redirect("http://127.0.0.1:dummy-private/"), Transient, "broken answer"),
    "large": (lambda: Response(b" " * (2**25 + 1)), NeedsOperator, "32 MiB"),
    "bomb": (lambda: Response(gzip.compress(b" " * 2**24) * 600, headers=GZIP), NeedsOperator, "32 MiB"),
    "bad gzip": (Response(gzip.compress(b"{}")[:-6], headers=GZIP), Transient, "damaged gzip"),
    "brotli": (Response("x", headers={"Content-Encoding": "br"}), NeedsOperator, "compression"),
}


@pytest.mark.parametrize(("fault", "kind", "message"), FAULTS.values(), ids=FAULTS)
async def test_a_fault_is_a_clear_error_and_keeps_the_state(web, watch, fault, kind, message):
    web.serve({"state": "up"})
    source = await watch(url=web.url.replace("//", "//u:dummy-private@") + "/dummy-private?k=dummy-private")
    web.outage = fault() if callable(fault) else fault
    with pytest.raises(kind, match=message) as failure:
        await source.poll()
    web.outage = None
    web.serve({"state": "down"})
    (item,) = await source.poll()
    assert changed(item) == ['-   "state": "up"', '+   "state": "down"']
    assert "dummy-private" not in f"{failure.value} {item} {source.stored_cursor}"


@pytest.mark.parametrize("rest", ["/dummy-private/page", "/page?k=dummy-private"])
@pytest.mark.parametrize("keys", [{}, {"link": "https://acme.example/status"}])
async def test_a_link_holds_no_secret(web, watch, rest, keys):
    web.serve("<p>Outage", "text/html")
    source = await watch(url=web.url.replace("//", "//u:dummy-private@") + rest, expect_empty=True, **keys)
    assert source.items[0].url == keys.get("link", f"{web.url}/")


async def test_a_304_that_was_not_asked_for_is_no_baseline(web, watch):
    web.outage = Response(status=304)
    with pytest.raises(Transient, match="304"):
        await watch()


async def test_a_closed_server_says_so(watch):
    with FakeWeb() as closed:
        pass
    with pytest.raises(Transient, match="cannot connect"):
        await watch(url=closed.url)


async def test_an_untrusted_certificate_is_named(watch, tmp_path):
    context = server_context(tmp_path / "server.pem", "127.0.0.1")
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0, ssl=context) as server:
        with pytest.raises(NeedsOperator, match=r"not trusted \(self.signed"):
            await watch(url=f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/")


async def test_a_pause_is_obeyed_for_a_day_at_most(web, watch):
    source = await watch()
    web.outage = Response(status=503, headers={"Retry-After": "Tue, 01 Jan 2999 00:00:00 GMT"})
    with pytest.raises(RetryAt) as failure:
        await source.poll()
    assert failure.value.at - source.clock() == timedelta(days=1)


async def test_a_header_that_cannot_be_sent_is_named_and_not_quoted(watch):
    with pytest.raises(NeedsOperator, match="X-Key must be one line") as failure:
        await watch(headers={"X-Key": "dummy-private\nsecond line"})
    assert "dummy-private" not in str(failure.value)


def test_identity_follows_what_is_watched_and_not_its_credential(web, table, tmp_path):
    def identity(user="", query="q=a", **keys):
        url = web.url.replace("//", f"//{user}") + f"/?{query}"
        return Driver(table(url=url, **keys), folder=tmp_path).settings.identity()

    assert identity() == identity("u:p@", "q=a&api_key=dummy", headers={"A": "b"}, rows="x")
    assert len({identity(), identity(query="q=b"), identity(json={"a": 1})}) == 3


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"select": "p["}, "not a CSS selector"),
        ({"select": ""}, "not a CSS selector"),
        ({"select": "p", "rows": "a"}, "one or the other"),
        ({"json": "{oops"}, "holds JSON"),
        ({"headers": {"X Key:": "a"}}, "not a header name"),
    ],
)
def test_wrong_keys_are_refused(table, tmp_path, keys, message):
    with pytest.raises(ValidationError, match=message):
        Driver(table(**keys), folder=tmp_path)


def test_parsers_are_imported_only_when_needed():
    script = "import sys, heartbeatd_adapters.http, heartbeatd_adapters.command; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"regex", "jmespath", "selectolax"} & set(modules.stdout.split())


async def test_a_kept_connection_that_the_server_closes_is_no_failure(web, watch):
    web.serve("one")
    source = await watch()
    web.serve("two")
    web.faults.append(RESET)
    assert "+two" in (await source.poll())[0].text.replace(" ", "")


@pytest.mark.parametrize(("kind", "keys"), [("http", {"rows": "items", "id": "id"}), ("feed", {})])
async def test_json_is_utf_8_whatever_it_quotes(tmp_path, kind, keys):
    entry = {"id": "1", "content_text": "<meta charset=koi8-r> Grüße"}
    feed = {"version": "https://jsonfeed.org/version/1.1", "title": "News"}
    with FakeWeb() as web:
        async with Driver({"kind": kind, "url": web.url, **keys}, folder=tmp_path) as source:
            for entries in ([entry | {"id": "0"}], [entry]):
                web.serve(json.dumps(feed | {"items": entries}, ensure_ascii=False), "application/feed+json")
                items = await source.poll()
    assert "Grüße" in items[0].text
