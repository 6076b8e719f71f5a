"""CSV rows, from a command, a URL and files."""

import pytest

from heartbeatd.adapter import NeedsOperator, Transient
from tests.adapters.folders import write
from tests.adapters.watching import Watch
from tests.fakes.web import FakeWeb
from tests.support.driver import EVERYTHING, Driver, texts


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("above", ["", "Orders, May\n\n", "sep=~\n"])
async def test_rows_are_read_with_any_separator_and_below_a_title(tmp_path, separator, above):
    source = Watch(tmp_path, EVERYTHING, format="csv", id="order")
    table = f'{above}Order~note\r\n007~"a, b; ""c""\nd"\r\n~\r\n'.replace("~", separator)
    assert texts(await source.see(table)) == ['order: 007\nnote: a, b; "c"\nd']


@pytest.mark.parametrize(
    "table", ['id,sum\na,"1,200.5"\nb,9\nc,NA', "id;sum\na;1.200,5\nb;9\nc;", "id\tsum\na\t1200.5\nb\t9"]
)
async def test_where_compares_numbers(tmp_path, table):
    (item,) = await Watch(tmp_path, format="csv", id="id", where="sum > 100").see(table)
    assert item.text.splitlines()[:2] == ["id a: sum 1200.5", ""]


async def test_an_ambiguous_number_is_not_guessed(tmp_path):
    with pytest.raises(NeedsOperator, match="number as text"):
        await Watch(tmp_path, format="csv", id="id", where="sum > 100").see("id;sum\na;1.200")


async def test_a_row_with_too_many_cells_arrives_degraded(tmp_path):
    items = await Watch(tmp_path, EVERYTHING, format="csv", id="id").see("id,name\n1,Ann\n2,Lee, Bo")
    assert [(item.text, bool(item.degraded)) for item in items] == [
        ("id: 1\nname: Ann", False),
        ("2,Lee,Bo", True),
    ]


@pytest.mark.parametrize(
    ("table", "kind", "message"),
    [
        ("", Transient, "got nothing"),
        ("<html>Sign in", Transient, "login page"),
        ('id,a\n1,"half\n2,b', Transient, "line 2"),
        ("key,a\n1,2", NeedsOperator, "one of key, a"),
    ],
)
async def test_bad_csv_fails_the_poll(tmp_path, table, kind, message):
    with pytest.raises(kind, match=message):
        await Watch(tmp_path, format="csv", id="id").see(table)


@pytest.mark.parametrize(("content_type", "keys"), [("text/csv", {}), ("text/plain", {"format": "csv"})])
async def test_rows_from_a_url(tmp_path, content_type, keys):
    with FakeWeb() as web:
        async with Driver(
            {"kind": "http", "url": f"{web.url}/page", "id": "n", **keys}, folder=tmp_path
        ) as source:
            for table in ("n;a\n1;x", "n;a\n2;y\n1;x"):
                web.serve(table, content_type)
                await source.poll()
    assert texts(source.items) == ["n: 2\na: y"]


async def test_rows_from_files(tmp_path):
    write(tmp_path / "in" / "may.csv", "n,a\n1,x")
    source = Driver({"kind": "files", "path": "in", "id": "n"}, folder=tmp_path)
    assert await source.poll() == []
    write(tmp_path / "in" / "june.csv", "n\ta\n1\tx\n2\té".encode("utf-16"))
    assert texts(await source.poll()) == ["n: 2\na: é"]
    await source.restart({"kind": "files", "path": "in"})
    assert await source.poll() == []


@pytest.mark.parametrize("cell", ["\u22121200", "(1.200)", "1.200-", "-1.200,00 €"])
async def test_numbers_as_spreadsheets_write_them(tmp_path, cell):
    source = Watch(tmp_path, format="csv", id="id", where="sum = -1200")
    assert len(await source.see(f"id;sum;rate\na;{cell};0,5")) == 1
