"""The words of a message."""

import pytest

from tests.fakes.slack import PEER
from tests.support.driver import EVERYTHING, texts


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}


WORDS = {
    "markup": (
        {"text": f"<@{PEER}> <@U0GONE> <@U9|old> <#C9|dev> <!here> <!date^1^{{date}}|May 1> &lt; &amp;lt;"},
        "@A Peer @U0GONE @old #dev @here May 1 < &lt;",
    ),
    "links": (
        {"text": "<https://a.example/?x=1&amp;y=2|plan> <https://b.example> <mailto:a@example|a@example>"},
        "plan (https://a.example/?x=1&y=2) https://b.example a@example",
    ),
    "an alert with empty text": (
        {
            "attachments": [
                {"pretext": "Firing", "title": "Disk", "fields": [{"title": "Host", "value": "db1"}]}
            ]
        },
        "Firing\nDisk\nHost: db1",
    ),
    "blocks behind a fallback": (
        {"attachments": [{"fallback": "[no preview]", "blocks": [section("db1 is down")]}]},
        "db1 is down\n[no preview]",
    ),
    "a person's rich text, once": (
        {"text": "*hi* there", "blocks": [rich({"type": "text", "text": "hi there"})]},
        "*hi* there",
    ),
    "an app's rich text": (
        {
            "text": "Alert",
            "bot_id": "B1",
            "blocks": [
                section("Alert"),
                rich(
                    {"type": "user", "user_id": PEER},
                    {"type": "text", "text": f" <@{PEER}> "},
                    {"type": "link", "url": "https://a.example", "text": "graph"},
                ),
            ],
        },
        f"Alert\n@A Peer <@{PEER}> graph (https://a.example)",
    ),
    "a table": ({"blocks": [{"type": "table", "rows": [[{"type": "raw_text", "text": "cell"}]]}]}, "cell"),
}


@pytest.mark.parametrize(("fields", "expected"), WORDS.values(), ids=WORDS)
async def test_words_are_gathered_and_made_readable(world, slack, source, fields, expected):
    slack.post(world.ops, **{"text": "", **fields})
    assert texts(await source.poll()) == [expected]


async def test_files_are_named(world, slack, source):
    slack.post(world.dm, None, subtype="file_share", files=[{"name": "q3.pdf", "title": "Q3 budget"}])
    (item,) = await source.poll()
    assert (item.text, item.attachments) == ("Q3 budget", ("q3.pdf",))


async def test_a_malformed_message_goes_on_degraded(world, slack, source):
    slack.post(world.ops, "still here", blocks=7, files="odd", bot_profile=[1])
    slack.post(world.ops, "next")
    odd, following = await source.poll()
    assert (odd.text, following.text) == ("still here", "next")
    assert odd.degraded


async def test_everything_can_be_backfilled(world, slack, start):
    slack.post(world.ops, f"see <#{world.random}>")
    assert texts((await start(backfill_since=EVERYTHING)).items) == ["see #random"]
