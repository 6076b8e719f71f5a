"""The agent is shown what the owner was lately told about the same sender or subject."""

import json

import pytest

from tests.support.rig import HAIKU, OPUS

DANA = "dana@acme.example"


async def tell(rig, *args, **fields):
    item = rig.publish(*args, **fields)
    await rig.run("15m")
    return item


def remembered(rig):
    return [one["subject"] for one in rig.calls(OPUS)[-1].request.get("lately_told", ())]


async def test_memory_follows_the_sender_and_the_subject_in_the_user_turn_only(rig):
    rig.models()
    await rig.start(audit={"rate": 1.0, "wait": 0})
    await tell(rig, sender=DANA, subject="Contract", thread="a")
    await tell(rig, sender="eve@acme.example", subject="Lunch", thread="b")
    await tell(rig, "dull", sender=DANA, subject="Never told")
    await tell(rig, sender=DANA.upper(), subject="Invoice", thread="c")
    (memory,) = rig.calls(OPUS)[-1].request["lately_told"]
    assert [memory["from"], memory["message"]] == [DANA, "See to Contract"]
    await tell(rig, sender="joe@acme.example", subject="RE: Fwd: lunch", thread="d")
    assert remembered(rig) == ["Lunch"]
    await tell(rig, sender=DANA, subject="Re: Invoice", thread="c")
    assert remembered(rig) == ["Contract"]  # `last_told` has its own thread
    await tell(rig, "noise", sender=DANA)
    assert remembered(rig) == []  # a review
    assert not any("lately_told" in call.request for call in rig.calls(HAIKU))
    assert len({"".join(block["text"] for block in call.body["system"]) for call in rig.calls(OPUS)}) == 1


async def test_it_has_a_fixed_size_for_a_whole_request(rig):
    def wordy(request, _):
        verdict = {"wake": True, "confidence": 1.0, "needed": True}
        return {"verdicts": [verdict | {"id": i["id"], "message": i["id"] * 200} for i in request["items"]]}

    rig.models(wordy)
    await rig.start()
    for _ in range(2):
        for number in range(30):
            rig.publish(sender=f"p{number % 10}@acme.example", subject=f"{number} " + "long " * 90)
        await rig.run("15m")
    assert 1000 < len(json.dumps(rig.calls(OPUS)[-1].request["lately_told"], ensure_ascii=False)) < 2000


OTHER = {"kind": "scripted", "feed": "other"}
CASES = {
    "another seat": {
        "seats": {"ann": {"notify": {"urls": ["test://ann"]}}},
        "sources": {"other": OTHER | {"seat": "ann"}},
    },
    "another route": {"sources": {"other": OTHER | {"notify": {"urls": ["test://team"]}}}},
    "agent = false": {"sources": {"other": OTHER | {"agent": False}}},
}


@pytest.mark.parametrize("tables", CASES.values(), ids=CASES)
async def test_it_never_crosses(rig, tables):
    rig.models()
    await rig.start(**tables)
    await tell(rig, feed="other", subject="Secret")
    assert "Secret" in rig.sent[-1].text
    await rig.reload(sources={"other": {"agent": True}})
    await tell(rig)
    assert remembered(rig) == []


@pytest.mark.parametrize("since", ["nothing", "muted", "ignored", "agent = false", "keep", "forged"])
async def test_it_is_forgotten(rig, since):
    rig.models()
    await rig.start(daemon={"keep": "1d"}, sources={"other": OTHER})
    await tell(rig, feed="other", sender=DANA, subject="Secret", unverified=since == "forged")
    if since == "muted":
        rig.cli("mute", "--sender", DANA)
    elif since == "ignored":
        await rig.reload(rules={"ignore": [DANA]})
    elif since == "agent = false":
        await rig.reload(sources={"other": {"agent": False}})
    elif since == "keep":
        await rig.run("26h")
        assert not rig.db.execute("SELECT * FROM memories").fetchall()
    await tell(rig, subject="Re: Secret")
    assert remembered(rig) == ["Secret"] * (since == "nothing")
