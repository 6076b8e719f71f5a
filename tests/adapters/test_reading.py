"""How pages, feeds, files and command output are read: encodings, lists, ids and empty views."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from heartbeatd.adapter import NeedsOperator, Transient
from tests.adapters.folders import watching, write
from tests.adapters.watching import Watch, changed, subjects
from tests.fakes.feed import FakeFeed, entry, rss
from tests.support.driver import Driver

HTML = "text/html"
MAY = datetime(2026, 5, 4, tzinfo=UTC)


@pytest.fixture
def web():
    with FakeFeed() as web:
        yield web


@pytest.fixture
def see(web, tmp_path):
    """Serves each body in turn to one source, and returns the last poll's items."""

    async def see(*bodies, content_type=HTML, **keys):
        async with Driver(web.table | {"kind": "http"} | keys, folder=tmp_path) as source:
            see.source = source
            for body in bodies:
                web.serve(body, content_type)
                items = await source.poll()
        return items

    return see


async def printed(source, data):
    (source.folder / "output").write_bytes(data)
    return await source.poll()


class TestEncodings:
    async def test_a_label_stands_for_its_superset(self, see):
        (item,) = await see(b"<p>a", "<p>① 髙橋".encode("cp932"), content_type="text/html; charset=shift_jis")
        assert (changed(item)[-1], item.degraded) == ("+ ① 髙橋", "")

    async def test_ids_in_windows_1252_stay_apart(self, tmp_path):
        source = Watch(tmp_path, id="id")
        await printed(source, '[{"id": "Bäcker"}]'.encode("cp1252"))
        (item,) = await printed(source, '[{"id": "Bäcker"}, {"id": "Böcker"}]'.encode("cp1252"))
        assert (item.text, item.degraded) == ("id: Böcker", "")

    @pytest.mark.parametrize("keys", [{}, {"id": "id"}])
    async def test_each_change_in_unreadable_bytes_is_an_item(self, see, keys):
        one, other = b'[{"id": "B\xe4r"}]', b'[{"id": "B\xf6r"}]'
        await see(one, other, one, other, content_type="application/json; charset=utf-8", **keys)
        assert [item.degraded for item in see.source.items] == ["some characters are unreadable"] * 3

    async def test_a_nonce_beside_unreadable_text_is_no_change(self, see):
        pages = (b"<script>'%s'</script><p>caf\xe9 open" % nonce.encode() for nonce in ("é1", "ü2"))
        assert await see(*pages, content_type="text/html; charset=utf-8") == []

    async def test_an_addition_to_a_utf_16_log_is_read(self, tmp_path):
        log = write(tmp_path / "in" / "setup.log", "fine\r\n".encode("utf-16"))
        source = await watching(log)
        write(log, "fine\r\nPanne générale\r\n".encode("utf-16"))
        assert [item.text for item in await source.poll()] == ["Panne générale"]

    async def test_an_addition_may_start_within_a_character(self, tmp_path):
        log = write(tmp_path / "in" / "app.log", "ok é".encode()[:-1])
        source = await watching(log)
        write(log, "ok échec")
        assert [item.text for item in await source.poll()] == ["échec"]

    def test_a_program_gets_accents_in_an_ascii_locale(self):
        script = (
            "import anyio, pathlib; from heartbeatd.adapter import Program\n"
            "program = Program(('sh', '-c', 'echo $A \\xfc'), pathlib.Path('/'))\n"
            "print(ascii(anyio.run(program.run, '', {'A': '\\xe9'}).stdout))"
        )
        env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"'\\xe9 \\xfc\\n'\n"

    @pytest.mark.parametrize("keys", [{}, {"id": "id"}, {"id": "id", "where": "n > 0"}])
    async def test_a_cursor_of_format_1_hides_only_what_it_had_read(self, tmp_path, keys):
        source = Watch(tmp_path, **keys)
        await source.see('[{"id": "Zo\ufffd", "n": 1}]')
        cursor = json.loads(source.stored_cursor)
        del cursor["lost_bytes"]
        source.stored_cursor = json.dumps(cursor)
        for _ in range(2):
            assert await printed(source, b'[{"id": "Zo\xeb", "n": 1}]') == []
        assert len(await printed(source, b'[{"id": "Zo\xe9", "n": 1}]')) == 1


class TestSeeingNothing:
    async def test_a_selection_with_no_text_fails_until_text_comes(self, see):
        empty = "<h1>Shop</h1><span id=price></span>"
        assert await see(empty, empty, select="#price") == []
        assert "matches no text" in str(see.source.problem)
        (item,) = await see(empty, "<span id=price>12</span>", select="#price")
        assert (changed(item), see.source.problem) == (["+ 12"], None)

    async def test_a_meta_element_is_read_by_its_content(self, see):
        (item,) = await see(*(f"<meta name=v content={v}><p>Hi" for v in (7, 8)), select="meta[name=v]")
        assert changed(item) == ["- 7", "+ 8"]

    @pytest.mark.parametrize(
        "head",
        [
            "<META HTTP-EQUIV=Refresh CONTENT=\"3;URL='https://new.example/'\">",
            "<script>window.location.replace('/en/')</script>",
        ],
    )
    async def test_a_redirect_stub_fails(self, see, head):
        with pytest.raises(NeedsOperator, match="only redirects"):
            await see(f"{head}<p>Un instant")

    @pytest.mark.parametrize("refresh", ["5", "900; url=/logout"])
    async def test_a_page_that_reloads_or_times_out_is_no_stub(self, see, refresh):
        pages = (f'<meta http-equiv=refresh content="{refresh}"><p>{word}' for word in ("up", "down"))
        assert len(await see(*pages)) == 1

    async def test_a_long_file_is_searched_and_a_cut_is_told_once_a_day(self, tmp_path):
        source = await watching(write(tmp_path / "in" / "old", "").parent)
        write(tmp_path / "in" / "a.log", "fine\n" * 150_000 + "outage")
        (item,) = await source.poll()
        assert (item.text[-6:], item.degraded, source.notices) == ("outage", "", [])
        for name in ("b.log", "c.log"):
            write(tmp_path / "in" / name, name + "fine\n" * 250_000)
            assert [item.degraded for item in await source.poll()] == ["text cut short"]
        assert [notice[:19] for notice in source.notices] == ["b.log was cut short"]


class TestOrder:
    @pytest.mark.parametrize(
        "row",
        ["<tr><td>{0}<td>{0}1</tr>\n", "<div class=card><h2>{0}</h2><p>{0}1</div> "],
    )
    async def test_a_shuffled_list_in_a_page_is_not_news(self, see, row):
        start = "<table>" if "<tr>" in row else "<main>"
        assert await see(*(start + "".join(map(row.format, order)) for order in ("abc", "cab"))) == []

    async def test_an_entry_that_moves_to_another_list_is_news(self, see):
        page = "<h2>Up</h2><ul>{}</ul><h2>Down</h2><ul>{}</ul>"
        (item,) = await see(page.format("<li>a<li>b", "<li>c"), page.format("<li>a", "<li>b<li>c"))
        assert item.subject == "source changed: lines moved"

    @pytest.mark.parametrize(
        ("old", "new", "count"),
        [
            ("oak\nelm\nash", "ash\noak\nelm", 0),
            ("db\nUP\nweb\nDOWN", "db\nDOWN\nweb\nUP", 1),
            ("up:\ndb\ndown:\nweb", "up:\ndown:\ndb\nweb", 1),
            ([{"a": 1, "b": ["x", "y"]}, {"a": 2}], [{"a": 2.0}, {"a": 1, "b": ["y", "x"]}], 0),
            ([{"a": 1, "b": 1}, {"a": 2, "b": 2}], [{"a": 1, "b": 2}, {"a": 2, "b": 1}], 1),
            ({"score": [1, 2]}, {"score": [2, 1]}, 1),
        ],
    )
    async def test_only_the_order_of_a_list_is_ignored(self, tmp_path, old, new, count):
        source = Watch(tmp_path, format="text" if isinstance(old, str) else "json")
        await source.see(old)
        assert len(await source.see(new)) == count

    async def test_an_addition_to_a_shuffled_list_comes_first(self, tmp_path):
        source = Watch(tmp_path)
        await source.see("\n".join("abcdef"))
        (item,) = await source.see("\n".join("fedxcba"))
        assert (item.subject, item.text[:8]) == (
            "source changed: 1 line added, 0 removed, others moved",
            "Added: x",
        )


class TestRows:
    @pytest.mark.parametrize("keys", [{}, {"where": "n > 0"}])
    @pytest.mark.parametrize(("old", "new"), [(7, 7.0), (7.0, 7), ("7", "7.0")])
    async def test_a_whole_number_is_one_id_however_it_is_written(self, tmp_path, keys, old, new):
        source = Watch(tmp_path, id="id", **keys)
        await source.see([{"id": old, "n": 1}])
        assert await source.see([{"id": new, "n": 1}]) == []
        assert len(await source.see([{"id": new, "n": 1}, {"id": 7.5, "n": 1}])) == 1

    async def test_two_spellings_side_by_side_are_two_ids(self, tmp_path):
        source = Watch(tmp_path, id="id")
        await source.see([{"id": "2"}])
        assert [item.text for item in await source.see([{"id": "2"}, {"id": "2.0"}])] == ["id: 2.0"]

    @pytest.mark.parametrize("keys", [{"format": "json"}, {"id": "id"}, {"id": "id", "where": "id > 0"}])
    async def test_nested_text_has_no_escapes(self, tmp_path, keys):
        source = Watch(tmp_path, **keys)
        await source.see([])
        (item,) = await source.see([{"id": 1, "log": ["step 3\tfailed"]}])
        assert "step 3 failed" in " ".join(item.text.split())


class TestFeeds:
    @pytest.mark.parametrize("at", [MAY, None])
    async def test_regenerated_ids_are_not_news(self, see, at):
        def feed(host, titles):
            return rss(*(entry(f"{host}/{t}", t, link=f"https://{host}/{t}", at=at) for t in titles))

        await see(feed("a.example", "xy"), feed("b.example", "xyz"), feed("c.example", "xyz"), kind="feed")
        assert subjects(see.source.items) == ["z"]

    async def test_a_repeated_alert_is_news(self, see):
        def feed(*ids):
            return rss(*(entry(id, "Backup failed", link="https://nas.example/") for id in ids))

        await see(feed("1"), feed("2", "1"), feed("3", "2"), kind="feed")
        assert len(see.source.items) == 2

    async def test_json_feed(self, see):
        def feed(*items):
            return json.dumps({"version": "https://jsonfeed.org/version/1.1", "title": "Lab", "items": items})

        new = {"id": 2, "url": "/2", "content_html": "<p>Hi &amp; bye", "date_published": MAY.isoformat()}
        (item,) = await see(feed({"id": "1"}), feed(new, {"id": "1"}), kind="feed")
        assert (item.text, item.sender_name, item.at, item.url[-2:]) == ("Hi & bye", "Lab", MAY, "/2")
        with pytest.raises(Transient, match="other than"):
            await see('{"items": []}', kind="feed")
