"""Random traffic, limits, quiet hours, snoozes, budgets and reloads, against the bounds in the manual."""

import tempfile
from contextlib import aclosing
from pathlib import Path

import anyio
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from heartbeatd.base.units import DAY, HOUR, MINUTE
from tests.properties.seeded import examples
from tests.support.rig import BOSS, MONDAY_NOON, OPUS, Rig

NOON = MONDAY_NOON.timestamp()
LONGEST_WAIT = {1: HOUR, 3: 30 * MINUTE, 12: 7.5 * MINUTE}
"""For the hourly limit, by `max_per_hour`."""
TO_THE_AGENT = 5 * MINUTE + 25
"""A poll's interval, `batch_wait`, and the gathering of plain deliveries."""
COOLDOWN, FALLBACK_AFTER = 10 * MINUTE, 15 * MINUTE
KINDS = {
    "news": {},
    "thread": {"thread": "one"},
    "dull": {},
    "noise": {},
    "outage": {},
    "dull outage": {},
    "vip": {"sender": BOSS},
    "severe": {"severe": True},
    "paged": {"feed": "pager"},
}
PASS_QUIET_HOURS = {"vip", "paged"}
PRESSING = {*PASS_QUIET_HOURS, "severe", "outage", "dull outage"}

traffic = st.tuples(st.just("traffic"), st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=8))
change = (
    st.tuples(st.just("limit"), st.sampled_from(list(LONGEST_WAIT)))
    | st.tuples(st.just("quiet"), st.sampled_from([None, (12, 13), (13, 15)]))
    | st.tuples(st.just("snooze"), st.sampled_from([0, 10, 90]))
    | st.tuples(st.just("budget"), st.sampled_from([0, 5]))
    | st.tuples(st.sampled_from(["reload", "start"]), st.none())
    | st.tuples(st.just("wait"), st.sampled_from(["7m", "40m"]))
)


class Story:
    def __init__(self, rig, limit):
        self.rig, self.published, self.limits, self.ran_out = rig, [], [(NOON, limit)], False
        self.pauses = {"quiet": [], "snooze": []}

    async def do(self, action, value):
        rig, now = self.rig, self.rig.clock.now()
        match action:
            case "traffic":
                for kind in value:
                    self.published.append((rig.publish(kind, **KINDS[kind]), rig.clock.now()))
                    await rig.run("3m")
            case "limit":
                self.limits.append((now, value))
                await rig.reload(notify={"max_per_hour": value})
            case "quiet":
                self.pause("quiet", *(NOON + (hour - 12) * HOUR for hour in value or (0, 0)))
                await rig.reload(notify={"quiet_hours": bool(value) and "{}:00-{}:00".format(*value)})
            case "snooze":
                self.pause("snooze", now, now + value * MINUTE)
                rig.cli("snooze", "--source", "mail", "--for", f"{value}m")
                await rig.pipeline.resume()
            case "budget":
                self.ran_out |= not value
                await rig.reload(budget={"daily_usd": value})
            case "wait":
                await rig.run(value)
            case _:
                await getattr(rig, action)()

    def pause(self, why, start, end):
        """Replace the pause of this kind from now on."""
        now = self.rig.clock.now()
        self.pauses[why] = [*((a, min(b, now)) for a, b in self.pauses[why]), (max(start, now), end)]

    def bound(self, kind, start, end):
        """The longest that an item may take, if it was on its way between these times."""
        asked_for = [
            *self.pauses["quiet"] * (kind not in PASS_QUIET_HOURS),
            *self.pauses["snooze"] * (kind not in PASS_QUIET_HOURS),
        ]
        limits = [limit for at, limit in self.limits if at <= start][-1:]
        limits += [limit for at, limit in self.limits if start < at <= end]
        return (
            TO_THE_AGENT
            + sum(max(min(b, end) - max(a, start), 0) for a, b in asked_for)
            + COOLDOWN * (kind == "thread")
            + FALLBACK_AFTER * (self.ran_out and kind not in PRESSING)
            + LONGEST_WAIT[min(limits)]
        )

    def check_items(self):
        rig = self.rig
        for item, at in self.published:
            told = [sent for sent in rig.sent if item.subject in sent.text]
            asked = [call for call in rig.calls(OPUS) if item.subject in str(call.request["items"])]
            if item.text == "dull" and asked:
                assert not told
                continue
            (sent,) = told
            end = sent.at.timestamp()
            # A digest is the last part of a message.
            in_digest = item.subject in sent.text.partition("heartbeatd digest")[2]
            assert not in_digest or item.text in ("noise", "dull outage")
            assert end - at <= DAY * in_digest + self.bound(item.text, at, end), item

    def check_limits(self):
        pressing = [item.subject for item, _ in self.published if item.text in PRESSING]
        for (start, limit), (end, _) in zip(
            self.limits, [*self.limits[1:], (NOON + 9 * DAY, 0)], strict=True
        ):
            posts = [sent for sent in self.rig.sent if start < sent.at.timestamp() < end]
            ordinary = [sent for sent in posts if not any(subject in sent.text for subject in pressing)]
            for some, most in ((ordinary, limit), (posts, 2 * limit)):
                gaps = [(b.at - a.at).total_seconds() for a, b in zip(some, some[most:], strict=False)]
                assert min(gaps, default=HOUR) >= HOUR - 0.001


async def play(limit, rounds):
    with tempfile.TemporaryDirectory() as folder, capture_logs() as logs:
        async with aclosing(Rig(Path(folder), logs)) as rig:
            rig.models()
            story, pager = Story(rig, limit), {"kind": "scripted", "feed": "pager", "urgent": True}
            await rig.start(
                rules={"keywords": ["outage"]},
                notify={"max_per_hour": limit, "digest": "23:00"},
                sources={"mail": {"every": "5m"}, "pager": pager | {"every": "5m"}},
            )
            for step in (step for steps in rounds for step in steps):
                await story.do(*step)
            await rig.run("13h")
            story.check_items()
            story.check_limits()


@examples(15)
@given(
    st.sampled_from(list(LONGEST_WAIT)), st.lists(st.tuples(change, traffic, change), min_size=2, max_size=5)
)
def test_every_item_is_told_listed_or_dismissed_within_its_bound_and_the_limits_hold(limit, rounds):
    anyio.run(play, limit, rounds)
