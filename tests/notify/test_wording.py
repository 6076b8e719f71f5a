"""What a lock screen shows, read from a real ntfy server."""

import json
import re
from datetime import timedelta

import pytest

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.config.files import ConfigError
from tests.support.rig import BOSS, MONDAY_NOON

INVOICES = [
    {"number": 1041, "customer": "Initech", "amount": 1200.5, "days_late": 41, "note": None},
    {"number": 1042, "customer": "Globex", "amount": 80, "days_late": 33, "note": None},
    {"number": 1043, "customer": "Hooli", "amount": 9, "days_late": 2, "note": None},
]
OVERDUE = {"id": "number", "where": "days_late > 30"}


@pytest.fixture
def watch(rig, topic):
    """Has a command print each output in turn, and returns the titles and bodies that arrive."""
    rig.really_sends = True

    async def watch(*outputs, **keys):
        source = {"kind": "command", "command": ["cat", "output"], **keys}
        for output in outputs:
            (rig.folder / "output").write_text(output if isinstance(output, str) else json.dumps(output))
            if not rig.pipeline:
                await rig.start(notify={"urls": [topic.apprise_url]}, sources={"books": source})
            await rig.run("15m")
        return [(message["title"], message["message"]) for message in topic.messages()]

    return watch


async def test_a_threshold_names_its_rows_and_shows_no_sql(watch):
    assert await watch(INVOICES, **OVERDUE) == [
        (
            "books (2): Initech, Globex",
            "Initech: number 1041, amount 1200.5, days late 41\n"
            "Globex: number 1042, amount 80, days late 33\n#1",
        )
    ]


@pytest.mark.parametrize(
    ("rows", "title"),
    [
        (INVOICES, "2 invoices overdue: Initech, Globex"),
        (INVOICES[1:], "1 invoice overdue: Globex"),
        ([INVOICES[0] | {"customer": "{amount}(s)"}], "1 invoice overdue: {amount}(s)"),
        ([INVOICES[0] | {"customer": c} for c in "AABCDE"], "6 invoices overdue: A, B, C and 2 more"),
    ],
)
async def test_a_source_makes_its_own_title_from_its_rows(rig, watch, rows, title):
    ((told, _),) = await watch(rows, title="{count} invoice(s) overdue: {customer}", **OVERDUE)
    assert told == title == rig.json("why", "1")["subject"]


@pytest.mark.parametrize("keys", [OVERDUE, {"id": "number"}])
async def test_a_title_with_an_unknown_field_is_reported_and_loses_nothing(watch, keys):
    told = str(await watch([], INVOICES[:1], title="Late: {custmer}", **keys))
    assert '`title` names "custmer", which no row has; did you mean "customer"?' in told
    assert "Initech" in told


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"title": "{a", "id": "a"}, "brace"),
        ({"title": "{}", "id": "a"}, "brace"),
        ({"title": "{a}"}, "`id`"),
    ],
)
async def test_a_malformed_title_is_a_config_error(rig, keys, says):
    with pytest.raises(ConfigError, match=says):
        rig.write_config(sources={"books": {"kind": "command", "command": "true", **keys}})


async def test_a_new_row_reads_as_a_line(watch):
    assert await watch([], INVOICES[:1], id="number") == [
        ("New in books: Initech", "number 1041, amount 1200.5, days late 41\n#1")
    ]


async def test_output_and_diffs_are_quoted_in_the_title_but_not_in_the_log(rig, watch, logs):
    told = await watch("", "rsync: no space left\nexit 11\n", expect_empty=True)
    assert told == [("books: rsync: no space left (+1 more)", "rsync: no space left\nexit 11\n#1")]
    assert rig.logged("delivered") and "rsync" not in str(logs)


async def test_a_diff_says_what_came_or_went(watch):
    told = await watch("Plan\nPrice: $10", "Plan\nPrice: $12", "Plan")
    assert [title for title, _ in told] == ["books changed: Price: $12", "Gone from books: Price: $12"]


async def test_mail_has_its_number_its_link_on_a_tap_and_only_a_reason_that_says_something(rig, topic):
    rig.really_sends = True
    await rig.start(notify={"urls": [topic.apprise_url]}, rules={"keywords": ["outage"]})
    link = "https://mail.example/a%20b?x=1&y=%26,2;z#c"
    rig.publish("Lunch at one?", subject="Lunch", sender_name="Sam", url=link)
    await rig.run("2m")
    rig.publish("An outage.", url="https://mail.example/2")
    rig.publish("Another.", url="https://mail.example/3")
    await rig.run("2m")
    alone, merged = topic.messages()
    assert (alone["title"], alone["message"]) == ("Sam: Lunch", f"Lunch at one?\n#1\n{link}")
    assert alone["click"] == link and "click" not in merged
    assert re.findall(r"#\d|Why: .*", merged["message"]) == ["#2", 'Why: keyword "outage"', "#3"]


async def test_each_kind_of_message_has_its_priority(rig, topic):
    rig.really_sends = True
    await rig.start(
        notify={"urls": [topic.apprise_url], "digest": "13:00", "max_per_hour": 100},
        sources={"pager": {"kind": "scripted", "feed": "pager", "urgent": True}},
    )
    old = MONDAY_NOON - timedelta(hours=5)
    cases = [
        ({"sender": BOSS}, 4),
        ({"severe": True}, 4),
        ({"feed": "pager"}, 4),
        ({}, 3),
        ({"at": old}, 2),
        ({"at": old, "sender": BOSS}, 4),
    ]
    for fields, _ in cases:
        rig.publish(**fields)
        await rig.run("2m")
    rig.feeds["pager"].faults.append(NeedsOperator("sign in again"))
    rig.publish(bulk=True)
    await rig.run("1h")
    failure, all_clear, digest = 4, 2, 2
    expected = [*(priority for _, priority in cases), failure, all_clear, digest]
    assert [message.get("priority", 3) for message in topic.messages()] == expected


async def test_what_the_url_says_wins(rig, topic):
    rig.really_sends = True
    await rig.start(notify={"urls": [f"{topic.apprise_url}&Priority=min&click=https://home.example"]})
    rig.publish(sender=BOSS, url="https://mail.example/1")
    await rig.run("2m")
    assert [(m["priority"], m["click"]) for m in topic.messages()] == [(1, "https://home.example")]


async def test_the_echo_code_stays_where_a_source_reads_the_topic(rig, topic):
    reader = {"kind": "command", "command": ["true", f"{topic.url}/json"]}
    await rig.start(notify={"urls": [topic.apprise_url]}, sources={"reader": reader})
    rig.publish()
    await rig.run("2m")
    assert re.search(r"\n\nhb[0-9a-f]{10}$", rig.sent[0].body)


async def test_a_line_that_an_earlier_version_stored_is_still_sent(rig):
    await rig.start()
    content = ["", "", [["Pat: Hello", "", "Call me.", "it is old", "https://mail.example/1", "", 7]]]
    rig.db.execute(
        """INSERT INTO notes (seat, route, ref, kind, urgent, created_at, content)
           VALUES ('default', '', 'hb0123456789', 'wake', 0, ?, ?)""",
        (rig.clock.now(), json.dumps(content)),
    )
    await rig.start()
    assert rig.sent[0].text.startswith("Pat: Hello\nCall me.\nWhy: it is old\n#7\nhttps://mail.example/1")
