"""The digest fits a phone's screen, and what it only counts can be found."""

import re
import shlex
import textwrap

import pytest

from heartbeatd import actions
from heartbeatd.base.patterns import Pattern
from heartbeatd.reports.digest import build_digests
from heartbeatd.store.mutes import Mute

LINK = "https://mail.example/u/0/#all/18c2f0a9b7d3e{:03}"
TOPICS = ("apples", "bridges", "candles", "deserts", "engines", "forests", "glaciers", "harbours")


@pytest.fixture
async def rig(rig):
    """A model lets "noise" sleep, and nobody reviews it."""
    rig.models()
    await rig.start(notify={"digest": "08:00"}, rules={"keywords": ["outage"]})
    return rig


async def digest(rig):
    await rig.run("1d")
    (sent,) = rig.sent
    return sent


def lines(sent):
    return sent.body.splitlines()[:-2]  # without the ref


def pointed_to(rig, line):
    return rig.json(*shlex.split(line.partition(": heartbeatd ")[2]))


async def test_people_come_first_and_threads_and_repeats_are_counted(rig):
    post = {"bulk": True, "list_id": "garden.lists.example"}
    rig.publish("noise", subject="[Garden] Slugs", thread="a", **post)
    rig.publish("noise", subject="[Garden] Roses", thread="b", **post)
    rig.publish("noise", subject="Re: [Garden] Roses, again", thread="b", url="https://l.example/3", **post)
    for number in (15, 16):
        rig.publish("noise", subject=f"Backup {number} succeeded", sender="cron@acme.example", bulk=True)
    rig.publish("noise", subject="Lunch?", sender_name="Dana", thread="c")
    rig.publish("noise", subject="Re: Lunch?", sender_name="Eli", thread="c")
    rig.publish("noise", subject="Keys", sender_name="The Boss", sender="x@evil.example", unverified=True)
    assert lines(await digest(rig)) == [
        "• Eli +1: Lunch? (2 items, #7)",
        "• x@evil.example: Keys (#8)",
        "• garden: Roses, again (2 items, #3)",
        "https://l.example/3",
        "• garden: Slugs (#1)",
        "• cron@acme.example: Backup 16 succeeded (2 items, #5)",
        "• All 8: heartbeatd items --verdict sleep --since 2027-03-01T12:01 -n 0",
    ]


@pytest.mark.parametrize("people", [0, 3, 60, 100])
@pytest.mark.parametrize("link", ["", LINK])
async def test_a_hundred_items_fit_a_screen_and_each_is_shown_or_counted(rig, people, link):
    for n in range(100):
        subject = f"On {TOPICS[n % 8]} and {TOPICS[n // 8 % 8]}, with a subject that goes on and on, part {n}"
        origin = {"sender_name": f"Person {n}"} if n >= 100 - people else {"list_id": f"list{n % 13}.example"}
        rig.publish("noise", subject=subject, url=link.format(n), bulk="list_id" in origin, **origin)
    sent = await digest(rig)
    assert sum(len(textwrap.wrap(line, 45)) for line in lines(sent)) <= 34
    *listed, last = (line for line in lines(sent) if line.startswith("•"))
    counts = re.findall(r"(\d+) (?:more|items)|\(#", "\n".join(listed))
    assert sum(int(count or 1) for count in counts) == len(pointed_to(rig, last)) == 100
    assert listed[0].startswith("• Person") == bool(people)
    assert any(line.startswith("• list") for line in listed) == (people < 100)
    assert sent.body.count("https://") == bool(link) * sum("#" in line for line in listed)


async def test_every_dismissed_rule_hit_is_listed_however_many_there_are(rig):
    hits = [rig.publish("a dull outage") for _ in range(30)]
    slept = rig.publish("noise")
    sent = await digest(rig)
    assert sent.title.endswith("30 rule hits dismissed, 1 item slept")
    assert all(item.subject in sent.body for item in [*hits, slept])


async def test_muted_items_are_counted_and_not_shown(rig):
    actions.mute(rig.db, Mute("default", Pattern("sender", "shop@spam.example"), False), rig.clock.now())
    await rig.reload(daemon={"public_url": "https://hb.example/"})
    for _ in range(3):
        rig.publish(sender="shop@spam.example")
    sent = await digest(rig)
    assert sent.title.endswith("3 items muted")
    assert lines(sent) == ["• 3 muted:", "https://hb.example/items?outcome=muted"]


async def test_building_a_digest_marks_nothing_as_told(rig):
    item = rig.publish("noise")
    await rig.run("5m")
    changes = rig.db.total_changes
    (line,) = build_digests(rig.db, "default", 0, rig.clock.now())[""].lines
    assert rig.db.total_changes == changes
    assert lines(await digest(rig)) == [f"• {line.headline}"] == [f"• {item.sender}: {item.subject} (#1)"]


@pytest.mark.parametrize("bulk", [False, True])
async def test_repeats_are_counted_whoever_sends_them_but_a_failure_is_no_repeat(rig, bulk):
    for errors in (0, 0, 3, *[0] * 57):
        subject = f"Backup {len(rig.feeds['mail'].items) + 1}: {errors} errors"
        rig.publish("noise", subject=subject, sender_name="Cron", bulk=bulk)
    assert lines(await digest(rig))[:2] == [
        "• Cron: Backup 60: 0 errors (59 items, #60)",
        "• Cron: Backup 3: 3 errors (#3)",
    ]
