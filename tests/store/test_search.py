"""Search gives the same answers with and without its index, and the index keeps no deleted word."""

import sqlite3
import unicodedata
from contextlib import closing
from random import Random

import pytest

from heartbeatd.domain import Item
from heartbeatd.reports import items as reports
from heartbeatd.store import browse, queue, retention, search
from heartbeatd.store.browse import ItemFilter
from heartbeatd.store.database import DATABASE, open_in_memory

ITEMS = (
    {"subject": "Outing", "text": "The school is planning an aquarium\ntrip in May."},
    {"subject": "Café Müller", "sender": "dana@acme.example", "sender_name": "Dana Łukasz"},
    {"subject": "Invoices", "text": "2 are overdue", "attachments": ("Übersicht_Q3.pdf",)},
    {"subject": "Fix the build (#482)", "text": "Don\u2019t merge 🎉", "list_id": "dev.lists.example"},
    {"subject": "明日の会議", "text": "来週、水族\n館にバスで行きます。iPhoneを忘れずに"},
    {"text": "พรุ่งนี้ไปโรงเรียน 내일 학교에서 만나요"},
    {"text": unicodedata.normalize("NFD", "ΟΔΌΣ Straße Việt Ёлка Acme™ مَدْرَسَة हिन्दी soft\xadware")},
)
FOUND = {
    1: ("aquarium trip", "school aquarium", "TRIP school", '"aquarium trip"', "“aquarium trip”", "aqua pla"),
    2: (
        "cafe",
        "CAFÉ",
        "cafe\u0301",
        "muller",
        "lukasz",
        "dana@acme.example",
        "@acme.example",
        "#2",
        "#2 dana",
    ),
    3: ("invoice", "ubersicht", "Übersicht_Q3.pdf", "pdf", "2", '"overdue'),
    4: ("#482", "482", "don't", "🎉", "dev.lists.example"),
    5: ("会議", "水族館", "バス", "ﾊﾞｽ", "会", "iphone", "水族館 明日"),
    6: ("โรงเรียน", "학교", "만나"),
    7: ("οδος", "strasse", "viet", "елка", "acme viet", "مدرسة", "हिन्दी", "software"),
    None: (
        *('"trip aquarium"', '"aqua"', "quarium", "school cafe", '"outing the"', "#48", "#2 school", "議会"),
        *("パス", "school OR cafe", "school NOT cafe", "subject:outing", "*", '""', "\x00", "\udcff", "#"),
    ),
}


def add(db, seat="default", **fields):
    return queue.add(db, Item(id="", **fields), seat=seat, source=seat, route="", urgent=False, now=0).id


def index(db):
    while (partition := search.unindexed(db)) is not None:
        search.index_some(db, partition)


def find(db, text, limit=-1, **filters):
    return [row["id"] for row in browse.items(db, ItemFilter(text=text, **filters), limit)]


def on_disk(rig):
    return b"".join(path.read_bytes() for path in (rig.folder / "state").glob(f"{DATABASE}*"))


@pytest.fixture(params=["indexed", "scanned"])
def db(request):
    with closing(open_in_memory()) as db:
        for fields in ITEMS:
            add(db, **fields)
        if request.param == "indexed":
            index(db)
        yield db


def test_what_each_search_finds(db):
    expected = {text: [id] if id else [] for id, texts in FOUND.items() for text in texts}
    assert {text: find(db, text) for text in expected} == expected


def test_any_text_is_a_valid_search(db):
    random, parts = Random(1), [*"\"'*^:(){}+-,#% \n\x00\udcff\u0301“”会é♯", "AND", "NEAR", "zebra", "9" * 30]
    for _ in range(500):
        assert find(db, "".join(random.choices(parts, k=random.randint(1, 8))) + " zebra") == []
        assert find(db, "".join(random.choices("\"'*^:(){}+-,#%", k=5)) + " school") == [1]
    words = " ".join(f"word{number}" for number in range(3000))
    id = add(db, text=words)
    assert find(db, words) == find(db, f'"{words}"') == [id]


def test_a_search_is_right_at_every_step_of_indexing_and_deleting(monkeypatch):
    monkeypatch.setattr(search, "PARTITION", 300)
    random, held = Random(1), {}
    with closing(open_in_memory()) as db:
        for _ in range(40):
            step = random.choice(("add", "add", "index", "index", "index", "erase"))
            if step == "add":
                for _ in range(random.choice((1, 150, 290))):
                    seat, text = random.choice("ab"), random.choices(("hay", "needle"), (9, 1))[0]
                    held[add(db, seat, text=text)] = seat, text
            elif step == "erase":
                retention.erase_seat(db, "b")
                held = {id: its for id, its in held.items() if its[0] != "b"}
            elif (partition := search.unindexed(db)) is not None:
                search.index_some(db, partition)
            needles = [id for id in reversed(held) if held[id][1] == "needle"]
            assert find(db, "needle", 20) == needles[:20]
            assert find(db, "needle", seat="b") == [id for id in needles if held[id][0] == "b"]
            pages = [reports.search(db, ItemFilter(text="needle"), 25, patience=0)]
            while before := pages[-1].before:
                pages.append(reports.search(db, ItemFilter(text="needle", before=before), 25, patience=0))
            assert [item.id for page in pages for item in page.items] == needles


async def test_an_interrupted_build_goes_on_after_a_restart(rig):
    await rig.start()
    for _ in range(700):
        add(rig.db, text="needle")
    rig.db.execute("UPDATE items SET state = 'done', seen_at = ?", (rig.clock.now(),))
    search.index_some(rig.db, 0)
    assert search.unindexed(rig.db) == 0
    await rig.start()
    assert search.unindexed(rig.db) is None
    assert find(rig.db, "needle") == list(range(700, 0, -1))


async def test_a_pruned_item_leaves_no_word_in_the_files(rig):
    await rig.start(daemon={"keep": "3h"}, rules={"ignore": "*@acme.example"})
    rig.publish("XYLOPHONIST")  # only the index has it in lower case
    await rig.run("2h")
    rig.publish("kept")
    assert b"xylophonist" in on_disk(rig)
    await rig.run("150m")
    assert b"xylophonist" not in on_disk(rig).lower()
    assert [find(rig.db, "kept"), search.unindexed(rig.db)] == [[2], None]


async def test_an_erased_seat_leaves_no_word_in_the_files(rig):
    await rig.start()
    add(rig.db, "gone", text="XYLOPHONIST")
    rig.publish("kept")
    await rig.run("5m")
    await rig.stop()
    assert b"xylophonist" in on_disk(rig)
    assert rig.cli("seat", "erase", "gone", "--yes").out == "Erased seat gone.\n"
    assert b"xylophonist" not in on_disk(rig).lower()
    assert [item["id"] for item in rig.json("items", "--text", "kept")] == [2]
    with closing(sqlite3.connect(rig.folder / "state" / DATABASE)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
