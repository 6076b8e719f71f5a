"""The `feed` source."""

import gzip
from datetime import timedelta

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import Failure, NeedsOperator, Transient
from tests.adapters.watching import subjects
from tests.fakes.feed import FakeFeed, entry, rss
from tests.fakes.server import Response
from tests.recipes.tables import recipe
from tests.support.driver import EVERYTHING, Clock, Driver

OLD, NEW = entry("old", "Old"), entry("new", "New")
ATOM = '<feed xmlns="http://www.w3.org/2005/Atom"><title>Releases</title>{}</feed>'


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def site():
    with FakeFeed() as site:
        site.show(OLD)
        yield site


@pytest.fixture
async def source(site, tmp_path, clock):
    async with Driver(site.table, folder=tmp_path, clock=clock) as source:
        yield source


@pytest.fixture
async def watching(source):
    assert await source.poll() == []
    return source


@pytest.fixture
def read(site, tmp_path, clock):
    async def read(body, content_type="application/xml", since=EVERYTHING, query="", **options):
        site.serve(body, content_type, **options)
        table = site.table | {"url": site.table["url"] + query}
        async with Driver(table, folder=tmp_path, clock=clock, backfill_since=since) as source:
            return await source.poll()

    return read


async def test_an_entry_is_new_by_its_id_whatever_its_place_or_date(site, source, clock):
    first = entry("v2", "Version 2", at=clock())
    site.show(first)
    assert await source.poll() == []
    late = entry("late", "Late", at=clock() - timedelta(days=400))
    site.show(first, entry("v1.9", "Version 1.9", at=clock()), late)
    assert subjects(await source.poll()) == ["Late", "Version 1.9"]


async def test_an_id_is_kept_for_as_long_as_it_is_in_the_feed(site, watching):
    for month in range(2):
        site.show(*(entry(f"{month}-{number}") for number in range(600)), OLD)
        assert len(await watching.poll(after=40 * 86400)) == 600
    site.show(OLD)
    await watching.poll()
    assert "Old" not in subjects(watching.emitted)
    swollen = len(watching.stored_cursor)
    site.add(NEW)
    await watching.poll(after=8 * 86400)
    assert len(watching.stored_cursor) < swollen / 2


async def test_a_feed_that_is_empty_for_a_while_does_not_come_back_as_news(site, source):
    backlog = [entry(str(number)) for number in range(600)]
    for entries in (backlog, [], backlog):
        site.show(*entries)
        assert await source.poll(after=86400) == []


async def test_max_age_skips_only_dated_entries(site, watching, clock):
    await watching.restart(site.table | {"max_age": "30d"})
    site.add(NEW, entry("a", "Dated", at=clock()), entry("b", "Ancient", at=clock() - timedelta(days=365)))
    assert subjects(await watching.poll()) == ["Dated", "New"]


async def test_both_validators_are_replaced_though_nothing_is_new(site, watching):
    modified = {"Last-Modified": "Tue, 01 Jan 2041 00:00:00 GMT"}
    stored = watching.stored_cursor
    for build in ("1", "2"):
        site.show(OLD, head=f"<generator>{build}</generator>", etag=f'W/"{build}"', headers=modified)
        await watching.poll()
    for _ in range(2):  # a 304 names no validator
        await watching.poll()
        sent = site.requests[-1].headers
        assert [sent["If-None-Match"], sent["If-Modified-Since"]] == ['W/"2"', modified["Last-Modified"]]
    assert site.statuses[-2:] == [304, 304]
    assert (watching.emitted, watching.stored_cursor) == ([], stored)


async def test_a_frozen_etag_hides_news_for_a_day_at_most(site, source):
    site.show(OLD, etag='"frozen"')
    await source.poll()
    site.add(NEW, etag='"frozen"')
    await source.restart()
    assert await source.poll(after=23 * 3600) == []
    assert subjects(await source.poll(after=3600)) == ["New"]


async def test_an_edit_is_not_news_and_an_entry_needs_no_guid(site, source):
    bare = entry(title="Bare", text="words")
    site.show(entry("a", "Typo", link="/a"), entry(title="Typo", link="/b"), bare)
    await source.poll()
    other = entry(title="Bare", text="other words")
    site.show(entry("a", "Fixed", link="/a2"), entry(title="Fixed", link="/b"), bare, other, entry())
    assert [item.text for item in await source.poll()] == ["other words"]


async def test_entries_that_share_a_link_are_each_told(site, source):
    down, up, slow = (entry(title=title, link="/status") for title in ("Down", "Up", "Slow"))
    site.show(up, down)
    await source.poll()
    site.add(slow)
    assert subjects(await source.poll()) == ["Slow"]
    site.show(down)
    assert await source.poll() == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('<html><body><input type="password"></body></html>', "login page"),
        ('<html xmlns:atom="http://www.w3.org/2005/Atom"><body>Sign in</body></html>', "login page"),
        ("", "other than an RSS or Atom feed"),
        ('{"items": []}', "other than an RSS or Atom feed"),
        (rss(OLD, entry("new", "New", "half a thought")).partition("thought")[0], "cut off"),
        (rss("<item><title><![x</title></item>", NEW), "broken partway"),
    ],
    ids=["html", "xhtml", "empty", "json", "cut-off", "swallowed"],
)
async def test_what_is_not_a_whole_feed_fails_and_keeps_the_last_good_state(site, watching, body, message):
    site.serve(body, "text/html")
    for _ in range(2):
        with pytest.raises(Transient, match=message):
            await watching.poll()
    site.show(NEW, OLD)
    assert subjects(await watching.poll()) == ["New"]


async def test_a_body_that_names_a_file_or_an_address_is_not_followed(site, read, tmp_path):
    (path := tmp_path / "local.xml").write_text(rss(NEW))
    site.routes["/other"] = Response(rss(NEW))
    for body in (str(path), f"{site.url}/other"):
        with pytest.raises(Transient, match="other than"):
            await read(body)
    assert "/other" not in [request.path for request in site.requests]


async def test_a_feed_that_swells_when_it_is_read_is_refused(read):
    doctype = f'<!DOCTYPE rss [\n<!ENTITY a "{"a" * 10**6}">\n]>\n'
    with pytest.raises(NeedsOperator, match="too large"):
        await read(doctype + rss(f"<item><title>{'&a;' * 5000}</title></item>"))
    with pytest.raises(NeedsOperator, match="more than 32 MiB"):
        await read(gzip.compress(b" " * 33 * 2**20, 1), headers={"Content-Encoding": "gzip"})


async def test_a_feed_that_is_gone_says_so_without_its_address(site, source):
    await source.restart(site.table | {"url": site.table["url"] + "?token=dummy-private"})
    site.outage = Response("", 410)
    with pytest.raises(Failure, match="gone for good") as failure:
        await source.poll()
    assert "dummy-private" not in str(failure.value)


async def test_an_atom_entry_as_an_item(read, clock):
    (item,) = await read(
        ATOM.format(
            f"""<entry><id>tag:acme.example,2027:1</id><title>Vec&lt;T&gt; is here</title>
            <link rel="enclosure" href="https://acme.example/1.zip"/><link href="https://acme.example/1"/>
            <author><email>boss@acme.example</email></author><updated>{clock().isoformat()}</updated>
            <summary>Short</summary>
            <content type="html">&lt;p>One&lt;/p>&lt;script>x()&lt;/script>&lt;p>Two&lt;/p></content>
            </entry>"""
        )
    )
    assert (item.subject, item.text, item.url) == ("Vec<T> is here", "One\n\nTwo", "https://acme.example/1")
    assert (item.sender, item.sender_name, item.at) == ("", "Releases", clock() - timedelta(minutes=1))


async def test_links_are_whole_and_hold_no_secret(site, read):
    links = [entry("1", link="post"), entry("2", link="#top"), entry("3"), entry("https://acme.example/4")]
    items = await read(rss(*links, entry("5", link="http://[broken")), query="?token=dummy-private")
    expected = [f"{site.url}/news/post", f"{site.table['url']}#top", "", "https://acme.example/4", ""]
    assert [item.url for item in reversed(items)] == expected


async def test_a_link_never_borrows_a_path_that_may_be_a_secret(site, read):
    site.routes["/news/feed.xml"] = Response(status=301, headers={"Location": "/Zx9dummy7Q/rss"})
    items = await read(rss(entry("1", link="post"), entry("2", link="#top"), entry("3", link="/post")))
    assert sorted(item.url for item in items) == ["", "", f"{site.url}/post"]


async def test_a_relative_link_starts_from_where_the_feed_has_moved(site, read):
    site.routes["/news/feed.xml"] = Response(status=301, headers={"Location": "/blog/rss?k=dummy-private"})
    (item,) = await read(rss(entry("1", link="post")))
    assert item.url == f"{site.url}/blog/post"


@pytest.mark.parametrize(
    ("encoding", "declared", "content_type"),
    [
        ("utf-8-sig", False, "text/xml"),
        ("utf-8", False, "text/html"),
        ("utf-16", True, "text/plain"),
        ("koi8-r", True, "text/xml"),
        ("koi8-r", False, "application/rss+xml; charset=koi8-r"),
        ("utf-8", True, "text/xml; charset=nonsense"),
    ],
)
async def test_text_is_read_in_the_feeds_own_encoding(read, encoding, declared, content_type):
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>' * declared
    body = (declaration + rss(entry("a", "Новости"))).encode(encoding)
    items = await read(gzip.compress(body), content_type, headers={"Content-Encoding": "gzip"})
    assert subjects(items) == ["Новости"]


@pytest.mark.parametrize("flaw", ["R & D", "\x0b", "&nbsp;", "&#55357;&#56832;", "&#99999999999;"])
async def test_a_flaw_in_one_entry_blocks_none(read, flaw):
    items = await read("\n" + rss(NEW, f"<item><guid>a</guid><title>Odd {flaw}</title></item>", OLD))
    assert [subject[:3] for subject in subjects(items)] == ["Old", "Odd", "New"]


async def test_odd_entries_arrive_in_degraded_form(read, clock):
    (item,) = await read(rss(entry("a", text="x" * 200_000, at=clock() + timedelta(days=900))))
    assert (item.subject, len(item.text), item.at) == ("New entry", 100_000, None)
    assert item.degraded == "text cut short"


async def test_backfill_goes_by_date(read, clock):
    body = rss(entry("a", "Recent", at=clock()), entry("b", "Older", at=clock() - timedelta(days=3)), OLD)
    assert subjects(await read(body, since=clock() - timedelta(days=1))) == ["Recent"]


def test_only_another_feed_takes_a_new_baseline(tmp_path):
    def identity(url, **keys):
        return Driver({"kind": "feed", "url": url, **keys}, folder=tmp_path).settings.identity()

    assert identity("http://127.0.0.1/a?token=1") == identity("http://127.0.0.1/a?token=2", bulk=True)
    assert identity("http://127.0.0.1/a") != identity("http://127.0.0.1/b")
    with pytest.raises(ValidationError, match="not a header name"):
        identity("http://127.0.0.1/a", headers={"Not valid": "x"})


async def test_with_no_other_key_an_entry_is_sent_at_once(rig, site):
    rig.models()
    await rig.start(agent=None, sources={"mail": None, "news": site.table})
    site.add(entry("new", "Version 2", "noise", "https://acme.example/2"))
    await rig.run("3m")
    (sent,) = rig.sent
    assert "Acme news: Version 2" in sent.text
    assert "https://acme.example/2" in sent.body


async def test_the_digest_recipe(rig, site):
    table = recipe("feed-digest") | site.table
    await rig.start(notify={"digest": None}, sources={"mail": None, "feed-digest": table})
    site.add(entry("1", "A survey"), entry("2", "A release"), entry("3", "A security advisory"))
    await rig.run("3h")
    assert [sent.title for sent in rig.sent] == ["Acme news: A security advisory"]
    await rig.run("2d")
    _, digest = rig.sent
    assert digest.at.hour == 8
    assert [title in digest.body for title in ("A survey", "A release", "Old")] == [True, True, False]
