"""An agent that a mail has fooled can silence little, not for long, and never behind the owner's back."""

import shlex

import pytest

from heartbeatd.actions import MAX_WATCHES, watch
from tests.mcp.conftest import Agent
from tests.support.rig import BOSS, OPUS, PHONE

DANA = "dana@acme.example"
SILENCES = {
    "mute by id": ("mute", {"id": 1}, "7d"),
    "mute a domain": ("mute", {"sender": "*@acme.example"}, "7d"),
    "mute words": ("mute", {"subject": "dana's $(lease)"}, "7d"),
    "snooze a thread": ("snooze", {"id": 1}, "1d"),
    "snooze a domain": ("snooze", {"sender": "*@acme.example"}, "1d"),
    "snooze a source": ("snooze", {"source": "mail"}, "1d"),
    "noise": ("feedback", {"id": 1, "label": "noise"}, "30d"),
}


@pytest.fixture(params=SILENCES)
async def silenced(request, rig, agent):
    """The agent has silenced the like of item 1. It gives the time for which that lasts."""
    tool, arguments, lasts = SILENCES[request.param]
    await rig.start(sources={"mail": {"every": "30m"}})
    assert await is_told(rig)
    assert "The owner is told" in (await agent.call(tool, **arguments))["untrusted"]
    await rig.run("1m")
    return lasts


async def is_told(rig, **fields):
    """Publish an item that is like every other, and say whether it reaches the owner within two hours."""
    url = f"https://acme.example/{len(rig.feeds['mail'].items)}/"
    alike = {"sender": DANA, "subject": "Dana's $(lease)", "thread": "t", "list_id": "team.acme.example"}
    rig.publish(url=url, **alike | fields)
    await rig.run("2h")
    return any(url in sent.body for sent in rig.sent)


def notices(rig, url=PHONE):
    return [sent for sent in rig.sent if "Your agent" in sent.body and sent.url == url]


async def undo(rig, url=PHONE):
    [notice] = notices(rig, url)
    program, *words = shlex.split(notice.body.partition("To undo it: ")[2].splitlines()[0])
    assert (program, rig.cli(*words).status) == ("heartbeatd", 0)
    await rig.pipeline.resume()


async def test_the_owner_is_told_a_command_that_undoes_it(rig, silenced):
    assert not await is_told(rig)
    await undo(rig)
    assert await is_told(rig)


async def test_it_ends_by_itself(rig, silenced):
    assert f"for {silenced}." in notices(rig)[0].body
    rig.skip(silenced)
    assert await is_told(rig)


async def test_it_never_touches_a_vip_or_a_severe_item(rig, silenced):
    assert await is_told(rig, sender=BOSS)
    assert await is_told(rig, sender=BOSS, unverified=True)
    assert await is_told(rig, claimed_senders=(BOSS,))
    assert await is_told(rig, severe=True)


async def test_it_never_touches_what_the_owner_watches_for(rig, silenced):
    rig.cli("watch", "--words", "hello")
    assert await is_told(rig)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mute", {"id": 1}),
        ("mute", {"sender": f"The Boss <{BOSS.upper()}>"}),
        ("snooze", {"sender": BOSS}),
        ("feedback", {"id": 1, "label": "noise"}),
        ("cancel_watch", {"id": 1}),
        ("cancel_watch", {"id": 2}),
    ],
)
async def test_naming_a_vip_is_refused_and_changes_nothing(rig, agent, tool, arguments):
    await rig.start()
    await is_told(rig, sender=BOSS)
    rig.cli("watch", "--sender", BOSS, "--or-else")
    rig.cli("watch", "--thread", "1", "--or-else")
    assert "only the owner can silence" in await agent.refusal(tool, **arguments)
    assert rig.json("mute") == rig.json("feedback") == rig.json("status")["snoozes"] == []
    assert len(rig.json("watch")) == 2


async def test_nothing_is_silenced_where_the_owner_cannot_be_told(rig, agent):
    await rig.start(notify={"urls": []})
    await is_told(rig)
    rig.cli("watch", "--words", "lease")
    for tool, arguments, *_ in (*SILENCES.values(), ("cancel_watch", {"id": 1})):
        assert "notify.urls" in await agent.refusal(tool, **arguments)
    assert rig.json("mute") == rig.json("feedback") == rig.json("status")["snoozes"] == []
    assert len(rig.json("watch")) == 1


async def test_a_flood_of_mutes_hides_none_from_the_owner(rig, agent):
    await rig.start(notify={"quiet_hours": "11:00-14:00"})
    senders = [f"shop{number}@x.example" for number in range(20)]
    for sender in senders:
        await agent.call("mute", sender=sender)
    assert "try again later" in await agent.refusal("mute", sender=DANA)
    await rig.run("3h")
    told = "".join(sent.body for sent in rig.sent)
    assert [sender for sender in senders if f"unmute --sender {sender}" not in told] == []
    await agent.call("mute", sender=DANA)


async def test_the_owners_mute_and_snooze_are_not_shortened_or_ended(rig, agent):
    await rig.start()
    rig.cli("mute", "--sender", DANA)
    rig.cli("snooze", "--sender", DANA, "--for", "20d")
    before = rig.json("mute"), rig.json("status")["snoozes"]
    await agent.call("mute", sender=DANA, duration="1h")
    assert "only the owner" in await agent.refusal("mute", sender=DANA, duration="0")
    await agent.call("snooze", sender=DANA, duration="1h")
    assert "Your agent set it, so VIPs still pass" in " ".join(rig.cli("status").out.split())
    await agent.call("snooze", sender=DANA, duration="0")
    assert (rig.json("mute"), rig.json("status")["snoozes"]) == before


@pytest.mark.parametrize("tool", ["mute", "snooze"])
async def test_the_agent_can_undo_its_own(rig, agent, tool):
    await rig.start()
    await agent.call(tool, sender=DANA)
    assert not await is_told(rig)
    await agent.call(tool, sender=DANA, duration="0")
    assert await is_told(rig)


async def test_the_owners_missed_outranks_the_agent(rig, agent):
    await rig.start()
    await is_told(rig, bulk=True)
    await is_told(rig, bulk=True)
    await agent.call("feedback", id=1, label="missed")
    rig.cli("feedback", "1", "missed")
    await rig.pipeline.resume()
    await rig.run("1m")
    assert rig.json("why", "1")["became"] == "told"
    for id, label in ((1, "useful"), (2, "noise")):
        assert "the owner has labelled" in await agent.refusal("feedback", id=id, label=label)
    await agent.call("mute", sender=DANA)
    assert await is_told(rig, bulk=True)


async def test_the_agents_missed_wakes_the_like_but_passes_no_mute_and_sends_nothing(rig, agent):
    await rig.start()
    assert not await is_told(rig, bulk=True)
    rig.cli("mute", "--sender", DANA, "--for", "3h")
    await agent.call("feedback", id=1, label="missed")
    assert (await is_told(rig, bulk=True), rig.sent) == (False, [])
    await rig.run("1h")
    assert await is_told(rig, bulk=True)
    assert rig.json("why", "3")["why"] == "like item 1, which your agent marked missed"


async def test_a_cancelled_watch_of_the_owners_is_told_and_can_be_set_again(rig, agent):
    await rig.start(seats={"ann": {"notify": {"urls": ["test://ann"]}}})
    rig.cli("watch", "--sender", DANA, "--note", "It's the lease", "--or-else", "--seat", "ann")
    [before] = rig.json("watch")
    await Agent(rig, "ann").call("cancel_watch", id=1)
    assert rig.json("watch") == []
    await rig.run("1m")
    await undo(rig, "test://ann")
    [after] = rig.json("watch")
    assert after == before | {"id": 2, "made_at": after["made_at"]}


async def test_a_watch_wakes_the_agent_with_its_note(rig, agent):
    api = rig.models()
    await rig.start()
    await agent.call("watch", sender=DANA, note="Countersign it")
    await agent.call("watch", note="Call the bank", deadline="2027-03-01T13:00", or_else=True)
    await agent.call("watch", words="unused", note="n")
    await agent.call("cancel_watch", id=3)
    assert [one["id"] for one in (await agent.call("list_watches"))["untrusted"]] == [2, 1]
    assert await is_told(rig, text="noise")
    for note in ("Countersign it", "Call the bank"):
        assert [call for call in api.calls if note in str(call)]
    assert (await agent.ids(query="bank"), notices(rig)) == ([2], [])


async def test_the_agents_watch_cannot_probe_or_release_a_withheld_item(rig, agent):
    rig.models()
    await rig.start(
        rules={"ignore": ["spam@x.example"]},
        sources={"bank": {"kind": "scripted", "feed": "bank", "agent": False}},
    )
    rig.cli("mute", "--sender", DANA)
    await agent.call("watch", words="zebra", note="n", deadline="1h", or_else=True)
    before = await agent.call("list_watches")
    assert "unknown source" in await agent.refusal("watch", source="bank", note="n")
    for sender in (DANA, "spam@x.example"):
        assert "no watch of yours would fire" in await agent.refusal("watch", sender=sender, note="n")
    for fields in ({"sender": DANA}, {"sender": "spam@x.example"}, {"feed": "bank"}):
        rig.publish("zebra", **fields)
    await rig.run("30m")
    assert (await agent.call("list_watches"), rig.calls(OPUS)) == (before, [])
    await rig.run("1h")
    assert (await agent.call("get_item", id=4))["untrusted"]["text"].endswith(
        "13:00 in mail.\nThe agent set this watch, so it saw no muted or ignored item."
    )


async def test_watches_are_limited_and_listed_in_pages(rig, agent):
    await rig.start()
    for number in range(MAX_WATCHES):
        watch(rig.db, "default", rig.clock.now(), words=f"word{number}", note="𠮷" * 300)
    assert f"at most {MAX_WATCHES} open watches" in await agent.refusal("watch", words="more", note="n")
    pages = [await agent.call("list_watches", skip=skip) for skip in range(0, MAX_WATCHES, 20)]
    assert [one["id"] for page in pages for one in page["untrusted"]] == list(range(1, MAX_WATCHES + 1))
    assert (pages[0]["more"], "more" in pages[-1]) == ("More remain; pass skip=20.", False)
