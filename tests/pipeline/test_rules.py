"""Rules, and a source's own say over the gates."""

import pytest

from tests.support.rig import BOSS, HAIKU, OPUS

RULES = {
    "vips": [" Boss@Acme.example ", "*@oncall.example", "github:Dependabot[bot]", "CEO <ceo@acme.example>"],
    "keywords": ["legal", "invoice overdue", "Straße", "срочно", "紧急", "c++", "acil yardım", "देय"],
    "ignore": ["@news.example", "ceo@acme.example"],
}
CASES = [
    ({"sender": "BOSS@acme.example", "bulk": True}, "rule"),
    ({"sender": "pager@oncall.example"}, "rule"),
    ({"sender": "github:dependabot[bot]"}, "rule"),
    ({"sender": "github:dependabotb"}, "triage"),
    ({"sender": "pager@oncall.example.evil.example"}, "triage"),
    ({"sender": "x@evil.example", "sender_name": BOSS}, "triage"),
    ({"sender": BOSS, "unverified": True}, "triage"),
    ({"sender": "ceo@acme.example"}, "rule"),
    ({"sender": "ceo@acme.example", "unverified": True}, "triage"),
    ({"sender": "daily@news.example"}, "ignore"),
    ({"sender": "daily@news.example", "text": "legal", "bulk": True}, "sleep"),
    ({"sender": "daily@news.example", "text": "legal"}, "triage"),
    ({"text": "LEGAL!", "bulk": True}, "rule"),
    ({"text": "\x1b[1;31mlegal\x1b[0m"}, "rule"),
    ({"subject": "ask _legal_"}, "rule"),
    ({"text": "an illegal legality"}, "triage"),
    ({"text": "légal, élegal"}, "triage"),
    ({"text": "ｌｅｇａｌ"}, "rule"),
    ({"text": "le\N{SOFT HYPHEN}gal"}, "rule"),
    ({"text": "Invoice\n  overdue"}, "rule"),
    ({"subject": "invoice", "text": "overdue"}, "triage"),
    ({"text": "die STRASSE"}, "rule"),
    ({"text": "СРОЧНО, пожалуйста"}, "rule"),
    ({"text": "несрочно"}, "triage"),
    ({"text": "这是紧急情况"}, "rule"),
    ({"text": "请联系legal部门"}, "rule"),
    ({"text": "about C++20"}, "rule"),
    ({"text": "ACİL YARDIM"}, "rule"),
    ({"text": "देयता"}, "triage"),
    ({"subject": "Re: plan", "text": "> ask legal\nDone."}, "triage"),
    ({"subject": "Fwd: plan", "text": "> ask legal"}, "rule"),
    ({"subject": "Re: plan", "text": "They sent this:\n> ask legal"}, "rule"),
    ({"text": "Done.", "quoted": "ask legal"}, "triage"),
    ({"sender": "daily@news.example", "claimed_senders": (BOSS,), "bulk": True}, "rule"),
    ({"claimed_senders": ("other@acme.example",), "bulk": True}, "sleep"),
    ({"sender": "daemon@news.example", "bounce": True}, "ignore"),
    ({"requested": True, "bulk": True}, "rule"),
]


async def test_each_item_gets_its_verdict(rig):
    await rig.start(rules=RULES)
    for fields, _ in CASES:
        rig.publish(**fields)
    await rig.run("2m")
    verdicts = [item["verdict"] for item in reversed(rig.json("items"))]
    assert list(zip((fields for fields, _ in CASES), verdicts, strict=True)) == CASES


async def test_a_sources_rules_add_to_the_seats(rig):
    own = {"keywords": ["deploy"], "ignore": ["ci@acme.example"]}
    await rig.start(sources={"chat": {"kind": "scripted", "feed": "chat", "rules": own}})
    for feed in ("chat", "mail"):
        for fields in ({"sender": BOSS}, {"text": "deploy"}, {"sender": "ci@acme.example"}):
            rig.publish(feed=feed, **fields)
    await rig.run("2m")
    verdicts = {source: [i["verdict"] for i in rig.json("items", "--source", source)] for source in rig.feeds}
    assert verdicts == {"chat": ["ignore", "rule", "rule"], "mail": ["triage", "triage", "rule"]}


@pytest.mark.parametrize(
    ("keys", "requested", "calls"),
    [
        ({}, True, [0, 1]),
        ({"triage": True}, True, [1, 1]),
        ({"triage": False}, False, [0, 1]),
        ({"agent": False}, False, [1, 0]),
        ({"agent": False}, True, [0, 0]),
    ],
)
async def test_a_source_can_skip_a_gate(rig, keys, requested, calls):
    rig.models()
    await rig.start(sources={"mail": keys})
    item = rig.publish(requested=requested)
    await rig.run("2m")
    assert [len(rig.calls(HAIKU)), len(rig.calls(OPUS)), rig.times_told(item)] == [*calls, 1]


async def test_a_source_has_its_own_rubric_purpose_and_destination(rig):
    rig.models()
    chat = {"kind": "scripted", "feed": "chat", "rubric": "Only deploys.", "purpose": "Guard the release."}
    await rig.start(sources={"chat": chat | {"notify": {"urls": ["test://team"]}}})
    mail, said = rig.publish(), rig.publish(feed="chat")
    await rig.run("2m")
    rubrics = {
        c.request["items"][0]["source"]: "Only deploys." in str(c.body["system"]) for c in rig.calls(HAIKU)
    }
    assert rubrics == {"mail": False, "chat": True}
    assert any("Guard the release." in str(call.request.get("sources")) for call in rig.calls(OPUS))
    told = [rig.times_told(item, url) for item in (mail, said) for url in ("test://phone", "test://team")]
    assert told == [1, 0, 0, 1]
