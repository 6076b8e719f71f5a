"""Any order of arrivals, outages, restarts and reloads, through the real pipeline on a virtual clock."""

import tempfile
from collections import Counter
from contextlib import aclosing
from pathlib import Path

import anyio
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from heartbeatd.base.errors import Transient
from tests.fakes.messages import OVERLOADED, rate_limited
from tests.properties.seeded import examples
from tests.support.rig import BOSS, HAIKU, OPUS, PHONE, Rig, judge

MAX_AN_HOUR = 3
REPLIES = {"down": OVERLOADED, "limited": rate_limited(90), "prose": "Sure!", "omits": {"verdicts": []}}
NEXT = {
    "triage": {"triage", "wake", "audit", "called", "done"},
    "wake": {"wake", "called", "done"},
    "audit": {"audit", "called", "done"},
    "called": {"called", "audit", "done"},
    "done": {"done"},
}
publish = st.tuples(st.just("publish"), st.sampled_from(["news", "easy", "noise", "maybe", "vip", "thread"]))
wait = st.tuples(st.just("wait"), st.sampled_from(["5s", "6m", "21m"]))
upset = (
    st.tuples(st.sampled_from(["triage", "agent"]), st.sampled_from([None, *REPLIES]))
    | st.tuples(st.sampled_from(["phone", "source"]), st.booleans())
    | st.tuples(st.just("restart"), st.sampled_from(["0s", "2h", "9d"]))
    | st.tuples(st.just("quiet"), st.sampled_from([False, "12:00-14:00"]))
    | st.tuples(st.just("audit"), st.sampled_from([0, 0.5, 1]))
)
rounds = st.lists(st.tuples(publish, upset, publish, wait), min_size=2, max_size=6)


class Story:
    def __init__(self, rig):
        self.rig, self.items, self.moods, self.states = rig, [], {}, {}
        rig.models(lambda request, body: REPLIES.get(self.moods.get(body["model"])) or judge(request, body))

    async def do(self, action, value):
        rig = self.rig
        match action:
            case "publish":
                fields = {"vip": {"sender": BOSS}, "thread": {"thread": "one"}}.get(value, {})
                self.items.append(rig.publish(value, **fields))
            case "wait":
                await rig.run(value)
            case "triage" | "agent":
                self.moods[HAIKU if action == "triage" else OPUS] = value
            case "phone":
                rig.send_faults[PHONE] = value and Transient("down")
            case "source":
                rig.feeds["mail"].outage = Transient("down") if value else None
            case "restart":
                await rig.stop()
                rig.skip(value)
                await rig.start()
            case "quiet":
                await rig.reload(notify={"quiet_hours": value})
            case "audit":
                await rig.reload(audit={"rate": value})
        states = dict(map(tuple, rig.db.execute("SELECT id, state FROM items")))
        assert all(states[id] in NEXT[before] for id, before in self.states.items())
        self.states = states


async def play(rounds):
    with tempfile.TemporaryDirectory() as folder, capture_logs() as logs:
        async with aclosing(Rig(Path(folder), logs)) as rig:
            story = Story(rig)
            await rig.start(
                daemon={"keep": "365d"},
                notify={"max_per_hour": MAX_AN_HOUR},
                sources={"mail": {"every": "5m"}},
            )
            fix = [("triage", None), ("agent", None), ("phone", False), ("source", False), ("wait", "5h")]
            for step in [*(step for steps in rounds for step in steps), *fix]:
                await story.do(*step)

            assert len(story.states) == len(story.items)
            assert set(story.states.values()) <= {"done", "audit"}
            for item in story.items:
                assert rig.times_told(item) in ((0, 1) if item.text == "noise" else (1,))
            for model in (HAIKU, OPUS):
                paid = Counter(item["id"] for call in rig.calls(model) for item in call.request["items"])
                assert set(paid.values()) <= {1}
            vips = [item.subject for item in story.items if item.text == "vip"]
            ordinary = [sent for sent in rig.sent if not any(subject in sent.text for subject in vips)]
            for posts, most in ((ordinary, MAX_AN_HOUR), (rig.sent, 2 * MAX_AN_HOUR)):
                times = [sent.at.timestamp() for sent in posts]
                assert all(b - a >= 3599.999 for a, b in zip(times, times[most:], strict=False))


@examples(12)
@given(rounds)
def test_what_matters_is_told_once_and_paid_for_once_without_a_flood(rounds):
    anyio.run(play, rounds)
