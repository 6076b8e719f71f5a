"""Whatever a model answers, only a clear verdict on an item keeps it from the owner."""

import json

from hypothesis import given
from hypothesis import strategies as st

from heartbeatd.domain import Item, QueuedItem
from heartbeatd.gates import agent, triage
from heartbeatd.llm import protocol
from heartbeatd.llm.backend import Reply
from heartbeatd.notify.notes import build_notifications
from heartbeatd.notify.render import render
from tests.properties.seeded import examples

BATCH = [QueuedItem(id=n, seat="", source="mail", route="", seen_at=0, item=Item(id="x")) for n in (1, 2)]
junk = st.sampled_from([None, 0, 1, -1, 2.0, "false", "no", "0.9", [], {}, float("nan"), 10**30])
texts = st.text(max_size=9) | st.sampled_from(["\ud800", "\x1b[2J", "see https://else.example/x"])
verdict = st.fixed_dictionaries(
    {
        "id": st.sampled_from(["1", 1, "2", "3", True, 1.0, None]),
        "wake": st.booleans() | junk,
        "needed": st.booleans() | junk,
        "confidence": st.floats(0, 1) | st.just(0.9) | junk,
    },
    optional={"why": texts, "message": texts | junk},
)
verdicts = st.lists(verdict, max_size=3)


def only_one(verdicts, id):
    [named] = [verdict for verdict in verdicts if str(verdict["id"]) == str(id)]
    return named


@examples(200)
@given(verdicts)
def test_an_item_sleeps_only_on_one_sure_no(verdicts):
    said = protocol.answers(json.dumps({"verdicts": verdicts}), protocol.TriageAnswer)
    for queued in BATCH:
        if (answer := said.get(str(queued.id))) and triage.from_answer(answer, 0.7).name == "sleep":
            named = only_one(verdicts, queued.id)
            assert named["wake"] is False
            assert 0.7 <= named["confidence"] <= 1


@examples(200)
@given(verdicts, st.booleans())
def test_the_agent_dismisses_only_with_one_no_and_adds_no_link(verdicts, outside):
    outcomes = agent.read_reply(BATCH, Reply(text=json.dumps({"verdicts": verdicts})), outside=outside)
    assert [outcome.queued for outcome in outcomes] == BATCH
    for outcome in outcomes:
        assert outcome.told or only_one(verdicts, outcome.queued.id)["needed"] is False
    for note in build_notifications(outcomes, 0):
        sent = "".join(render([note])[0]).encode()
        assert b"://" not in sent
        assert b"\x1b" not in sent


@examples(100)
@given(verdicts, st.integers(1, 200), st.text(max_size=20), st.booleans())
def test_a_reply_that_is_cut_off_or_no_json_hides_nothing(verdicts, cut, prose, outside):
    for text in (json.dumps({"verdicts": verdicts})[:-cut], prose, "[" * cut * 100):
        assert protocol.answers(text, protocol.TriageAnswer) is None
        outcomes = agent.read_reply(BATCH, Reply(text=text), outside=outside)
        assert [outcome.told for outcome in outcomes] == [True, True]
