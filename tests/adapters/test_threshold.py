"""The `where` gate, driven through a command that prints a file."""

import random

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import NeedsOperator
from tests.adapters.watching import Watch
from tests.fakes.web import FakeWeb
from tests.support.driver import Driver
from tests.support.rig import OPUS
from tests.worlds.sql import execute

TRAFFIC = {"where": "base >= 20 and now < 0.75 * base", "min_rows": 2, "severe": "now < 0.5 * base"}


@pytest.fixture
def gate(tmp_path):
    return lambda **keys: Watch(tmp_path, **{"id": "id"} | keys)


def pages(**now):
    return [{"id": name, "base": 100, "now": clicks} for name, clicks in now.items()]


async def firings(source, *polls):
    return [len(await source.see(rows)) for rows in polls]


class TestFiring:
    async def test_small_pages_that_wobble_never_fire(self, gate):
        source, dice = gate(**TRAFFIC), random.Random(1)
        for _ in range(20):
            bases = [dice.randrange(3, 30) for _ in range(400)]
            await source.see(
                [{"id": n, "base": b, "now": b + dice.randint(-3, 3)} for n, b in enumerate(bases)]
            )
        assert source.emitted == []

    async def test_two_drops_fire_once_at_the_first_poll_and_name_the_rows(self, gate):
        source = gate(**TRAFFIC)
        (item,) = await source.see(pages(a=70, b=100, c=60))
        assert (
            item.text == f"id a: base 100, now 70\nid c: base 100, now 60\n\nWatched for: {TRAFFIC['where']}"
        )
        assert (item.subject, item.thread, item.requested) == ("2 rows to look at", "source", True)
        await source.restart()
        assert await source.see(pages(a=65, b=100, c=55)) == []

    async def test_one_drop_fires_only_if_severe(self, gate):
        assert await firings(gate(**TRAFFIC), pages(a=70), pages(a=40), pages(a=30)) == [0, 1, 0]

    async def test_an_item_is_severe_only_if_a_row_is(self, gate):
        source = gate(**TRAFFIC)
        await firings(source, pages(a=70, b=70), pages(a=70, b=40))
        assert [item.severe for item in source.items] == [False, True]

    async def test_a_new_row_or_a_severe_turn_fires_again_with_the_news_first(self, gate):
        source = gate(**TRAFFIC)
        await firings(source, pages(a=70, b=70), pages(a=70, b=70, c=70), pages(a=70, b=40, c=70))
        _, joined, turned = (item.text.splitlines()[:-2] for item in source.items)
        assert (joined[0], len(joined)) == ("[new] id c: base 100, now 70", 3)
        assert (turned[0], len(turned)) == ("[severe] id b: base 100, now 40", 3)

    @pytest.mark.parametrize(("clear", "again"), [(1, 0), (2, 0), (3, 1)])
    @pytest.mark.parametrize("calm", [pages(a=100), pages(a=70), []], ids=["clear", "mild", "gone"])
    async def test_a_row_must_be_clear_for_rearm_polls(self, gate, calm, clear, again):
        cycle = [*[calm] * clear, pages(a=40)]
        assert sum(await firings(gate(**TRAFFIC), pages(a=40), *cycle, *cycle)) == 1 + 2 * again

    async def test_it_repeats_while_it_stands(self, gate):
        source = gate(where="now < 50", repeat="2h")
        await source.see(pages(a=1))
        assert [len(await source.poll(after=seconds)) for seconds in (7000, 200, 60, 7139)] == [0, 1, 0, 1]
        await source.see([])
        assert await source.poll(after=86_400) == []

    async def test_one_more_row_with_the_same_id_is_news(self, gate):
        assert await firings(gate(where="now < 50"), pages(a=1), pages(a=2) * 2, pages(a=3) * 2) == [1, 1, 0]

    async def test_a_lost_commit_repeats_the_id(self, gate):
        source = gate(where="now < 50")
        await source.see(pages(a=1))
        committed = source.stored_cursor
        await source.see(pages(a=1, b=1))
        source.stored_cursor = committed
        await source.poll()
        assert (len(source.emitted), len(source.items)) == (3, 2)

    async def test_editing_where_tells_only_of_rows_not_yet_told(self, gate):
        source = gate(where="now < 50")
        await source.see(pages(a=1, b=70))
        for limit, count in ((60, 0), (80, 1)):
            await source.edit(id="id", where=f"now < {limit}")
            assert len(await source.poll()) == count

    async def test_a_long_list_is_cut_and_says_so(self, gate):
        (item,) = await gate(where="id >= 0").see([{"id": n, "note": "x" * 50} for n in range(5000)])
        assert "5,000 rows" in item.subject
        assert len(item.text) <= 20_000
        assert item.text.splitlines()[-3].startswith("… and 4,")

    async def test_an_unchanged_http_reply_still_counts_as_a_poll(self, tmp_path):
        with FakeWeb() as web:
            table = {"kind": "http", "url": web.url, "id": "id", "where": "now < 50"}
            async with Driver(table, folder=tmp_path) as source:
                counts = []
                for clicks in (1, 99, 99, 99, 1, 1):
                    web.serve(pages(a=clicks))
                    counts.append(len(await source.poll()))
                assert [*counts, len(await source.poll(after=86_400))] == [1, 0, 0, 0, 1, 0, 1]


@pytest.mark.parametrize(
    ("where", "match", "other"),
    [
        ("a / 4 > 0.5", 3, 1),
        ("10 / a / 2 = 1.25", 4, 5),
        ("A between 1 and 5 and not a in (2, 3)", 4, 3),
        ("\"a\" = 'it''s / \"b\"' -- a remark", 'it\'s / "b"', "x"),
        ("a", True, False),
        ("not a", False, True),
        ("a = true", True, None),
        ("a is null", None, 0),
        ("a is not 'ok'", None, "ok"),
        ("a like '5%'", 503, 404),
        ("a = '404'", "404", "200"),
        ("a > 1e+18", 10**30, 5),
        ("cast(a as real) > 85", "93%", "9%"),
        ("cast(a as real) < -1", " -2.5 °C", 7),
        ("cast(replace(replace(a, '$', ''), ',', '') as real) > 1000", "$1,500.00", "$900"),
        ("cast(a as text) = '1,5'", "1,5", 2),
        ("nullif(a, '') < date('now')", "2020-01-01", ""),
        ("a ->> 'depth' > 5", {"depth": 9}, {}),
        ("a * 1 > 85", "93.50", "9"),
        ("a ->> 'depth' > 5", {"depth": 9}, {"depth": 1}),
        ("json_array_length(a) > 1", [1, 2], []),
        ("case when a > 5 then 'high' else 'low' end = 'high'", 9, 1),
        ("a < '2027-03-01 10:00:00'", "2027-03-01T09:00:00Z", "2027-03-01T09:00:00-02:00"),
        ("a < date('now', '-30 days')", "2020-01-01", "2999-01-01"),
        ("julianday('now') - julianday(a) > 30", "2020-01-01", None),
        ("a > 'm'", "z\ud83d", "b"),
    ],
)
async def test_expressions_mean_what_they_say(gate, where, match, other):
    source = gate(where=where)
    (item,) = await source.see([{"id": "other", "a": other}, {"id": "match", "a": match}])
    assert ("id match" in item.text, "id other" in item.text, source.problem) == (True, False, None)


@pytest.mark.parametrize(
    ("keys", "value", "message"),
    [
        ({"where": "usde > 90"}, 1, 'names "usde", which no row has; did you mean "used"'),
        ({"where": '"usde" > 90'}, 1, "which no row has"),
        ({"where": "rowid > 0"}, 1, "which no row has"),
        ({"where": 'used = "full"'}, "full", "single quotes"),
        ({"where": "used > 90", "severe": "usde > 99"}, 1, "`severe` names"),
        ({"where": "used > 90", "id": "name"}, 1, "correct `id`"),
        ({"where": "used > 90"}, "95", "compares a number as text in `used > 90`"),
        ({"where": "used > '90'"}, 95, "number as text"),
        ({"where": "used > '85%'"}, "9%", "number as text"),
        ({"where": "id = 1 and (used in (500, 503))"}, "503", "number as text"),
        ({"where": "used not between 1 and '9'"}, 5, "number as text"),
        ({"where": "used = 'true'"}, True, "number as text"),
        ({"where": "used < date('now')"}, 1_700_000_000, "number as text"),
        ({"where": "used < date('now')"}, "31/12/2020", "a time with other text"),
        ({"where": "used < date('now', '-30 days')"}, "Mar 3, 2020", "a time with other text"),
        ({"where": "used < date('now', '-30 days')"}, "Tue, 03 Mar 2020 10:00:00 GMT", "a time with other"),
        ({"where": "used < date('now', '-30 days')"}, "", "a time with other text"),
        ({"where": "used between '09:00' and '17:00'"}, "2020-01-01", "a time with other text"),
        ({"where": "used ->> 'usde' > 90"}, {"used": 95}, "`used ->> 'usde'`, which is null in every row"),
        ({"where": "json_extract(used, '$.usde') > 90"}, {"used": 95}, "null in every row"),
        ({"where": "cast(used as real) > 1000"}, "$1,500.00", "not a plain number"),
        ({"where": "cast(used as real) > 1000"}, "1,500", "not a plain number"),
        ({"where": "cast(used as integer) < 5"}, "dummy-private", "not a plain number"),
        ({"where": "used < strftime('%s', 'now')"}, 5, "number as text"),
        ({"where": "abs(used * 2) > 90"}, "dummy-private", "`used` is text, not a number"),
        ({"where": "date('now') - used > 30"}, "2020-01-01", "julianday"),
        ({"where": "used"}, "true", "not true or false"),
        ({"where": "not used"}, "true", "not true or false"),
        ({"where": "julianday(used) < 5"}, "dummy-private", "gets no date"),
        ({"where": "used < date('now', '-30 dyas')"}, "2020-01-01", "gets no date"),
        ({"where": "used ->> 'a' > 1"}, "dummy-private", "cannot be applied"),
        ({"where": "used > 90", "rows": "[].{id: id, used: usde}"}, 95, "null in every row"),
        ({"where": "used > 90", "rows": "[?usde > `0`]"}, 95, 'has no "usde"'),
        ({"where": "used > 90", "rows": "[].disks[]"}, 95, 'has no "disks"'),
    ],
)
async def test_what_cannot_be_judged_is_an_error_and_never_a_quiet_poll(gate, keys, value, message):
    with pytest.raises(NeedsOperator, match=message) as failure:
        await gate(**keys).see([{"id": 1, "used": value}])
    assert "dummy-private" not in str(failure.value)


@pytest.mark.parametrize(
    ("keys", "rows"),
    [
        ({"where": "used > 90", "rows": "[].{id: id, used: used}"}, []),
        ({"where": "used > 90", "rows": "[?used > `5`]"}, [{"id": 1, "used": 1}]),
        ({"where": "used > 90", "rows": "[?alarm] || `[]`"}, [{"id": 1}]),
        ({"where": "used is not null and used > 90"}, [{"id": 1, "used": None}]),
        ({"where": "coalesce(used ->> 'a', 0) > 90"}, [{"id": 1, "used": {}}]),
        ({"where": "(used ->> 'a') is not null and used ->> 'a' > 90"}, [{"id": 1, "used": {}}]),
        ({"where": "used is not null and used ->> 'a' > 90"}, [{"id": 1, "used": None}]),
        ({"where": "coalesce(used, 0) > 90"}, [{"id": 1, "used": None}]),
        ({"where": "used > 90"}, [{"id": 1, "used": 1}, {"id": 2}]),
    ],
)
async def test_nothing_where_nothing_is_normal_is_quiet(gate, keys, rows):
    assert await gate(**keys).see(rows) == []


@pytest.mark.parametrize("bad", [{"id": 2, "used": "n/a"}, "half a line"])
async def test_one_bad_row_is_told_of_and_does_not_block_the_rest(gate, bad):
    source = gate(where="used > 90")
    (item,) = await source.see([{"id": 1, "used": 95}, bad])
    assert ("1 row " in item.subject, isinstance(source.problem, NeedsOperator)) == (True, True)
    assert await firings(source, *([{"id": 1, "used": n}, bad] for n in (95, 10, 10, 10, 99))) == [
        0,
        0,
        0,
        0,
        1,
    ]
    assert isinstance(source.problem, NeedsOperator)


async def test_a_row_that_cannot_be_judged_is_not_clear(gate):
    polls = ([{"id": 1, "used": n}, {"id": 2, "used": 0}] for n in (95, "n/a", "n/a", 95))
    assert await firings(gate(where="used > 90", rearm=1), *polls) == [1, 0, 0, 0]


async def test_a_bad_row_keeps_the_pace_and_the_journal_short(rig):
    (rig.folder / "rows").write_text('[{"id": 1, "n": 5}, {"id": 2, "n": "n/a"}]')
    await rig.start(
        sources={"it": {"kind": "command", "command": ["cat", "rows"], "id": "id", "where": "n > 90"}}
    )
    await rig.run("9m30s")
    runs = [(run["decision"], run["polls"]) for run in rig.json("journal", "it")]
    assert runs == [("clear", 9), ("error", 1), ("clear", 1)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"where": "a >"}, "not an SQL expression"),
        ({"where": ""}, "not an SQL expression"),
        ({"where": "limit > 5"}, "needs double quotes"),
        ({"where": "a > ?"}, "not an SQL expression"),
        ({"where": "a > 1; drop table rows"}, "not an SQL expression"),
        ({"where": "count(*) > 1"}, "not an SQL expression"),
        ({"where": "sqroot(a) > 1"}, "no such function"),
        ({"where": "a > 1) or (b"}, "do not pair up"),
        ({"where": "(" * 5000 + "a" + ")" * 5000}, "nested too deeply"),
        ({"where": "a = 'b"}, "never closed"),
        ({"where": "a in (select 1)"}, "cannot hold a query"),
        ({"where": "1 < a < 5"}, "cannot be chained"),
        ({"where": "a = null"}, "is null"),
        ({"where": "disk.used > 1"}, "reaches into a field"),
        ({"where": "a > 1", "severe": "a >"}, "not an SQL expression"),
        ({"where": "a > 1", "id": None}, "needs `id`"),
        ({"where": "a > 1", "rearm": 0}, "greater than or equal to 1"),
        ({"severe": "a > 1"}, "`severe` needs `where`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_keys_are_refused(gate, keys, message):
    with pytest.raises(ValidationError, match=message):
        gate(**keys)


async def test_a_sample_reads_like_an_alert_and_shows_the_nearest_rows_not_yet_told(rig):
    db = rig.folder / "pages.db"
    rows = [(f"/small-{n}", 5, 4) for n in range(400)] + [("/near", 1000, 760), ("/told", 100, 10)]
    execute(db, "CREATE TABLE pages (id, base, now)")
    execute(db, "INSERT INTO pages VALUES (?, ?, ?)", rows)
    rig.models()
    table = {"kind": "sql", "url": "sqlite:///pages.db", "query": "SELECT * FROM pages", "id": "id"}
    await rig.start(audit={"gate_rate": 1.0, "rate": 1.0, "wait": 0}, sources={"traffic": table | TRAFFIC})
    await rig.run("5m")
    rig.publish("noise")
    await rig.run("20m")
    alert, sample = [i for call in rig.calls(OPUS) for i in call.request["items"] if i["source"] == "traffic"]
    assert sample["text"].startswith("id /near: base 1000, now 760\n")
    assert ["/told" in alert["text"], "/told" in sample["text"]] == [True, False]
    assert sample["text"].splitlines()[-1] == alert["text"].splitlines()[-1]
    assert sample["last_told"]["message"] == f"See to {alert['subject']}"
    await rig.stop()
    standing, tripped = rig.json("journal", "traffic")
    assert (standing["decision"], tripped["decision"], tripped["polls"]) == ("standing", "tripped", 1)
    assert standing["numbers"] == {"rows": 402, "matched": 1, "severe": 1}
