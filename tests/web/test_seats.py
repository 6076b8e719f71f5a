"""A seat's sign-in reads and changes only that seat."""

import re
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from heartbeatd.adapter import NeedsOperator, Reading
from heartbeatd.store import confinement
from heartbeatd.store.database import open_for_daemon, transaction
from heartbeatd.web import server
from tests.web.site import BROWSER, words

SEAT = "ops"
TABLES = {
    "seats": {SEAT: {"notify": {"urls": ["test://ops"]}}, "zebra": {"notify": {"urls": ["test://z"]}}},
    "sources": {
        "chat": {"kind": "scripted", "feed": "chat", "seat": SEAT},
        "zebra-mail": {"kind": "scripted", "feed": "zebra", "seat": "zebra"},
    },
}
FORM = {"label": "noise", "what": "sender", "for": "a day", "seat": "zebra", "item": "1", "id": "1"}
FORM |= {"sender": "zebra@z.example", "kind": "sender", "pattern": "zebra@z.example"}


@pytest.fixture
async def ops(site):
    """Returns a browser that is signed in to one seat. Item 1 is another seat's, and item 2 its own."""
    site.rig.feeds["zebra"].reading = Reading("clear", {}, "zebra row")
    await site.start(**TABLES)
    await site.item("zebra text", feed="zebra", subject="zebra subject", sender="zebra@z.example")
    await site.item("our text", feed="chat", subject="ours")
    site.rig.cli("snooze", "--sender", "zebra@z.example", "--seat", "zebra")
    site.rig.cli("feedback", 1, "useful")
    assert site.rig.cli("mute", 1).status == 0
    assert site.rig.cli("watch", "--sender", "zebra@z.example", "--seat", "zebra").status == 0
    site.rig.feeds["zebra"].outage = NeedsOperator("zebra trouble")
    await site.rig.run("2m")
    client = await site.client(headers=BROWSER | {"Origin": site.url}, follow_redirects=True)
    await client.get(f"/login?{urlsplit(site.link('--seat', SEAT)).query}")
    return client


def contents(db):
    return [line for line in db.iterdump() if line.startswith("INSERT")]


async def test_no_route_shows_or_changes_another_seat(site, ops):
    before = contents(site.rig.db)
    walked = set()
    for route in server._ROUTES:
        path = re.sub(r"\(\[0-9\].*?\)", "1", route.pattern).removesuffix("/?")
        path = re.sub(r"\(\[0-9a-f\].*?\)", "0" * 24, path)
        path = re.sub(r"\(.*?\)", "zebra-mail", path)
        for query in ("", "?seat=zebra", "?source=zebra-mail", "?q=text", "?outcome=told", "?before=2"):
            if path != "logout":
                site.rig.skip("1s")  # for the rate limit
                answer = await ops.request(route.method, f"/{path}{query}", data=FORM)
                echo = FORM["pattern"] if path == "unmute" else query.partition("source=")[2]
                shown = answer.text.replace(echo, "")
                assert "zebra" not in shown.replace("seat=zebra", ""), (path, query)
                assert answer.status_code < 500 or answer.text == "unhealthy\n"
                if path.startswith(("items/1", "sources/zebra")) and route.who == "owner":
                    assert answer.status_code == 404, path
                walked.add(path)
    assert walked >= {"", "items/1/wake", "sources/zebra-mail", "unsnooze", "unmute", "metrics", "healthz"}
    assert contents(site.rig.db) == before
    assert "zebra trouble" in words(await site.owner.get("/"))


async def test_another_seats_item_looks_like_one_that_does_not_exist(ops):
    assert words(await ops.get("/items/1")) == words(await ops.get("/items/99"))


async def test_its_own_seat_works_in_full(site, ops):
    assert words(await ops.get("/"), "h1") == "Healthy · seat ops"
    for query in ("", "q=text", "outcome=told", "source=chat"):
        assert words(await ops.get(f"/items?{query}"), ".title") == "ours"
    assert "1 item, of which 1 woke" in words(await ops.get("/sources/chat"))
    assert 'seat="ops"' in (await ops.get("/metrics")).text
    await ops.post("/items/2/feedback", data={"label": "useful"})
    page = await ops.post("/items/2/snooze", data={"what": "source", "for": "a day"})
    assert (words(page, "[aria-pressed=true]"), "source chat" in words(page, ".notice")) == ("Useful", True)
    assert "Unmute" in words(await ops.post("/items/2/mute", data={"for": "a day"}))
    mute = {"seat": SEAT, "kind": "sender", "pattern": "colleague@acme.example"}
    assert "Unmute" not in words(await ops.post("/unmute", data=mute))
    await ops.post("/items/2/wake")
    await site.rig.run("1s")
    assert [sent.url for sent in site.rig.sent].count("test://ops") == 2


async def test_the_sign_in_ends_with_its_seat_and_cannot_be_widened(site, ops):
    widened = re.sub(r"seat-\w+", "all", site.link("--seat", SEAT))
    assert (await site.stranger.get(widened)).status_code == 401
    assert 'unknown seat "opz"' in site.rig.cli("dashboard", "--seat", "opz").err
    assert site.rig.cli("dashboard", "--seat", SEAT, "--metrics").status == 2
    await site.rig.reload(seats={SEAT: None}, sources={"chat": None})
    assert words(await ops.get("/items"), "h1") == "Sign in"


def test_a_new_table_is_covered_without_being_named(tmp_path):
    seat = "o'ps é"
    with closing(open_for_daemon(tmp_path)) as db:
        db.executescript(
            """CREATE TABLE own (id INTEGER PRIMARY KEY, seat TEXT);
               CREATE TABLE child (own REFERENCES own ON DELETE CASCADE);
               CREATE TABLE loose (x);
               INSERT INTO own VALUES (1, 'o''ps é'), (2, 'other');
               INSERT INTO child VALUES (1), (2); INSERT INTO loose VALUES (1)"""
        )

        def ids(db):
            return [[row[0] for row in db.execute(f"SELECT * FROM {t}")] for t in ("own", "child", "loose")]

        with confinement.open_for_seat(tmp_path, seat) as confined:
            assert ids(confined) == [[1], [1], []]
        for write in (
            "INSERT INTO own VALUES (3, NULL)",
            "INSERT INTO child VALUES (2)",
            "INSERT INTO loose VALUES (2)",
            "UPDATE own SET seat = 'other'",
        ):
            with pytest.raises(confinement.OtherSeat), transaction(db), confinement.writing_as(db, seat):
                db.execute(write)
        with transaction(db), confinement.writing_as(db, seat):
            db.execute("DELETE FROM own")
            db.execute("DELETE FROM loose")
        assert ids(db) == [[2], [2], [1]]
        db.execute("INSERT INTO loose VALUES (2)")


async def test_erasing_a_seat_leaves_nothing_of_it_in_any_table(site, ops):
    rig, hook = site.rig, {"kind": "webhook", "secret": "dummy-secret", "seat": "zebra"}
    await rig.reload(daemon={"public_url": site.url}, sources={"zebra-hook": hook})
    pushed = await site.stranger.post(
        "/hooks/zebra-hook", json={"subject": "zebra push"}, headers={"Authorization": "Bearer dummy-secret"}
    )
    await rig.run("5m")
    assert pushed.status_code == 202 and rig.db.execute("SELECT 1 FROM codes WHERE seat = 'zebra'").fetchone()
    await rig.reload(seats={"zebra": None}, sources={"zebra-hook": None, "zebra-mail": None})
    assert rig.cli("seat", "erase", "zebra", "--yes").status == 0
    left = [line for line in contents(rig.db) if "zebra" in line]
    assert [line for line in left if not line.startswith('INSERT INTO "config')] == []  # shared with others
    assert [item["subject"] for item in rig.json("items", "--text", "text")] == ["ours"]
