"""A muted item is kept, and reaches no model and no notification."""

import json

import pytest
from anyio import to_thread
from hypothesis import given
from hypothesis import strategies as st

from heartbeatd import actions
from heartbeatd.base import patterns
from heartbeatd.config.files import ConfigError
from heartbeatd.domain import Item
from heartbeatd.mail import read_mail
from tests.cost.seats import OPS
from tests.properties.seeded import examples
from tests.support.rig import BOSS

SHOP = {"sender": "News@shop.example", "list_id": "deals.shop.example", "subject": "Your weekly Café deals"}


async def steer(rig, *args):
    """Runs a command, and does what its signal does."""
    done = rig.cli(*args)
    assert done.status == 0, done.err
    await rig.pipeline.resume()
    return " ".join(done.out.split())


async def outcome(rig, *args, **fields):
    rig.publish(*args, **fields)
    await rig.run("10m")
    return rig.json("items")[0]["outcome"]


@pytest.mark.parametrize(
    "how",
    [
        ("--sender", "news@shop.example"),
        ("--sender", "@SHOP.example"),
        ("--sender", "n*s@*"),
        ("--list", "Deals <deals.shop.example>"),
        ("--list", "deals@shop.example"),
        ("--list", "*.shop.example"),
        ("--subject", "CAFÉ weekly"),
        ("--subject", "week*"),
    ],
)
async def test_a_mute_keeps_an_item_from_every_model_until_it_is_ended(rig, how):
    api = rig.models()
    await rig.start(audit={"rate": 1, "wait": 0})
    await steer(rig, "mute", *how)
    assert await outcome(rig, **SHOP) == "muted"
    assert (api.calls, rig.sent) == ([], [])
    assert "a mute covers" in rig.cli("why", 1).out
    assert await outcome(rig, subject="Biweekly café") == "needed"
    await steer(rig, "unmute", *how)
    assert await outcome(rig, **SHOP) == "needed"
    assert rig.cli("unmute", *how).status == 1


async def test_a_mute_ends_by_itself_and_is_listed_until_then(rig):
    await rig.start()
    config = rig.path.read_text()
    await steer(rig, "mute", "--subject", "deals", "--for", "1h")
    (listed,) = rig.json("mute")
    assert (listed["kind"], listed["pattern"], listed["made_by"]) == ("subject", "deals", "owner")
    assert "2027-03-01 13:00" in rig.cli("mute").out
    assert rig.path.read_text() == config
    await rig.start()
    assert await outcome(rig, **SHOP) == "muted"
    await rig.run("1h")
    assert (await outcome(rig, **SHOP), rig.json("mute")) == ("plain", [])


async def test_an_id_names_the_list_else_the_sender(rig):
    await rig.start()
    for fields in (SHOP, {}, {"sender": ""}, {"sender": "*@acme.example"}):
        await outcome(rig, **fields)
    assert "the list deals.shop.example until you unmute it. That matches 1 of" in await steer(rig, "mute", 1)
    assert "the sender colleague@acme.example" in await steer(rig, "mute", 2)
    assert [rig.cli("mute", id).status for id in (3, 4, 5)] == [1, 1, 1]
    assert await outcome(rig, sender="other@shop.example", list_id="deals.shop.example") == "muted"
    assert await outcome(rig, sender=SHOP["sender"]) == "plain"
    await steer(rig, "mute", "--subject", "deals")
    await steer(rig, "unmute", 1)
    assert [mute["kind"] for mute in rig.json("mute")] == ["sender"]


async def test_muting_a_forgery_does_not_silence_the_real_sender(rig):
    await rig.start()
    await outcome(rig, unverified=True)
    await steer(rig, "mute", 1)
    assert [await outcome(rig, unverified=True), await outcome(rig)] == ["muted", "plain"]


async def test_a_buttons_mute_never_shortens_one_in_force(rig):
    await rig.start()
    await outcome(rig)
    await steer(rig, "mute", 1)
    actions.mute_like(rig.db, 1, rig.clock.now(), rig.clock.now() + 60)
    assert rig.json("mute")[0]["until"] is None
    await steer(rig, "mute", 1, "--for", "1d")
    assert [bool(mute["until"]) for mute in rig.json("mute")] == [True]


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"sender": BOSS}, "rule"),
        ({"sender": BOSS, "unverified": True}, "triage"),
        ({"claimed_senders": (BOSS,)}, "rule"),
        ({"severe": True}, "rule"),
        ({"feed": "pager"}, "triage"),
        ({"text": "an outage"}, "triage"),
        ({"text": "an outage", "bulk": True}, "sleep"),
        ({"requested": True}, "ignore"),
    ],
)
async def test_what_passes_a_mute(rig, fields, verdict):
    await rig.start(
        rules={"keywords": "outage"}, sources={"pager": {"kind": "scripted", "feed": "pager", "urgent": True}}
    )
    await steer(rig, "mute", "--sender", "*@acme.example")
    await outcome(rig, **fields)
    assert rig.verdicts() == [verdict]


async def test_a_mute_takes_the_items_that_already_wait(rig):
    api = rig.models()
    await rig.start(audit={"rate": 1}, notify={"quiet_hours": "11:00-13:00"})
    for text in ("hello", "noise that matters"):
        rig.publish(text)
    spared = [
        rig.publish(severe=True),
        rig.publish(claimed_senders=(BOSS,)),
        rig.publish(sender="a@b.example"),
    ]
    await rig.run("5m")
    calls = len(api.calls)
    await steer(rig, "mute", "--sender", "colleague@acme.example")
    await rig.run("1d")
    assert [item["outcome"] for item in rig.json("items")] == ["needed"] * 3 + ["muted"] * 2
    assert [rig.times_told(item) > 0 for item in spared] == [True] * 3
    assert not any("subject-002" in json.dumps(call.body) for call in api.calls[calls:])


async def test_the_digest_counts_what_was_muted(rig):
    await rig.start(notify={"digest": "18:00"})
    await steer(rig, "mute", "--subject", "deals")
    await outcome(rig, **SHOP)
    await rig.run("7h")
    (digest,) = rig.sent
    assert "muted" in digest.text and "Café" not in digest.text


async def test_a_mute_is_one_seats_and_goes_with_it(rig):
    await rig.start(**OPS)
    await steer(rig, "mute", "--subject", "deals", "--seat", "ops")
    assert [await outcome(rig, **SHOP), await outcome(rig, feed="chat", **SHOP)] == ["plain", "muted"]
    assert rig.json("mute", "--seat", "default") == []
    await rig.stop()
    rig.cli("seat", "erase", "ops", "--yes")
    assert rig.json("mute") == []


@pytest.mark.parametrize(
    "args",
    [
        *[("--sender", text) for text in ("*", "*@*", "*@*.*", "@", "", "dana", "shop.example")],
        *[("--subject", text) for text in ("", " ", "*", "* *", "\u200b", "x" * 600)],
        *[("--list", text) for text in ("", "*", "<>", "*.*")],
        ("--subject", "a", "--list", "b"),
        ("--subject", "a", "--for", "0"),
        ("--subject", "a", "--for", "soon"),
        ("--subject", "a", "--seat", "nobody"),
        ("--for", "1d"),
    ],
)
async def test_a_mute_of_everything_or_nothing_is_refused(rig, args):
    await rig.start()
    refused = rig.cli("mute", *args)
    assert refused.status in (1, 2) and refused.err
    assert rig.json("mute") == []


@examples(300)
@given(st.sampled_from(patterns.KINDS), st.text("aß .*@日", max_size=5), st.text("aßS .@日", max_size=7))
def test_the_index_finds_every_pattern_that_matches(kind, text, field):
    pattern = patterns.Pattern(kind, text.casefold())
    item = Item(id="", sender=field, list_id=field, subject=field)
    assert not pattern.matches(item) or pattern.anchor in patterns.anchors(item)


def test_mail_names_its_list():
    raw = b"From: a@b.example\nList-Id: The <b> list\n <Dev.Acme.example>\n\nhi"
    assert read_mail(raw, id="1").list_id == "dev.acme.example"


@pytest.mark.parametrize(
    "entry", ["subject:weekly deals", "Subject: CAFÉ", "list:deals.shop.example", "list:*"]
)
async def test_ignore_takes_subjects_and_lists(rig, entry):
    await rig.start(rules={"ignore": [entry]})
    for fields in (SHOP, SHOP | {"sender": BOSS}, {}):
        await outcome(rig, **fields)
    assert rig.verdicts() == ["ignore", "rule", "triage"]


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({"vips": ["Dana"]}, 'rules.vips: "dana" would match no sender'),
        ({"vips": ["from:dana@acme.example"]}, "would match no sender"),
        ({"vips": ["subject:x"]}, "would match no sender"),
        ({"ignore": ["newsletter"]}, "rules.ignore"),
        ({"ignore": ["subject:*"]}, "names no subject"),
        ({"ignore": ["list:"]}, "names no list"),
    ],
)
async def test_a_rule_that_can_match_nothing_is_refused(rig, rules, said):
    with pytest.raises(ConfigError, match=said):
        rig.write_config(rules=rules, sources={"mail": {"kind": "files", "path": "."}})


async def test_a_bare_name_still_loads_where_a_row_can_have_it(rig):
    await rig.start(rules={"vips": ["dana"]}, sources={"inbox": {"kind": "files", "path": "inbox"}})
    await outcome(rig, sender="Dana")
    assert rig.verdicts() == ["rule"]


async def test_a_replay_says_that_it_leaves_muted_items_out(rig):
    await rig.start()
    await steer(rig, "mute", "--subject", "deals")
    for fields in (SHOP, {}):
        await outcome(rig, **fields)
    replayed = await to_thread.run_sync(rig.cli, "replay")
    assert "Left out: 1 item that you muted." in replayed.out
