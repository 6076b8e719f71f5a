"""What GitHub, Calendar, Gmail and Slack say came of an item. IMAP and files are with their replies."""

from datetime import timedelta

import pytest

from heartbeatd.adapter import FollowUp
from tests.fakes import calendar, github, slack
from tests.support.driver import Clock, Driver
from tests.worlds import world


@pytest.fixture
def open_world(tmp_path):
    return lambda kind: world(kind, tmp_path, Clock())


async def polled(seat, table, folder, publish):
    source = Driver(table, folder=folder, clock=seat.server.clock)
    await source.poll()
    source.clock.advance(seconds=5)
    thing = publish()
    (item,) = await source.poll()
    source.clock.advance(minutes=10)
    return source, thing, item


ME = github.OWNER
ON_GITHUB = {
    "nothing": (lambda hub, issue: None, "nothing"),
    "another's comment": (lambda hub, issue: hub.comment(issue, "+1"), "nothing"),
    "a comment": (lambda hub, issue: hub.comment(issue, "On it", ME), "commented"),
    "an inline comment": (lambda hub, issue: hub.comment(issue, "Typo", ME, path="a.py"), "commented"),
    "a review": (lambda hub, issue: hub.review(issue, "approved", by=ME), "commented"),
    "a merge": (lambda hub, issue: hub.close(issue, ME, merged=True), "closed"),
    "closed by another": (lambda hub, issue: hub.close(issue), "moot"),
    "deleted": (lambda hub, issue: hub.issues.clear(), "unknown"),
}


@pytest.mark.parametrize(("happen", "result"), ON_GITHUB.values(), ids=ON_GITHUB)
async def test_github(open_world, tmp_path, happen, result):
    with open_world("github") as seat:
        hub = seat.server
        source, issue, item = await polled(
            seat, seat.table, tmp_path, lambda: hub.open_issue("Look", pull=True)
        )
        happen(hub, issue)
        at, before = source.clock(), len(hub.requests)
        source.clock.advance(hours=1)
        found = await source._adapter.follow_up(item)
        assert found == FollowUp(result, at if found.acted else None)
        assert len(hub.requests) - before <= (4 if issue["updated_at"] != issue["created_at"] else 1)


@pytest.mark.parametrize(
    ("before", "after", "result"),
    [
        ("needsAction", "needsAction", "nothing"),
        ("needsAction", "declined", "answered"),
        ("needsAction", "accepted", "answered"),
        ("accepted", "accepted", "unknown"),
    ],
)
async def test_calendar(open_world, tmp_path, before, after, result):
    def guests(status):
        return [calendar.BOSS, calendar.ME | {"responseStatus": status}]

    with open_world("calendar") as seat:
        source, id, item = await polled(
            seat, seat.calendar_table, tmp_path, lambda: seat.server.invite(attendees=guests(before))
        )
        seat.server.edit(id, attendees=guests(after))
        found = await source._adapter.follow_up(item)
        assert found == FollowUp(result, source.clock() if found.acted else None)


async def test_gmail_dates_the_first_reply_and_takes_deleting_for_no_action(open_world, tmp_path):
    with open_world("gmail") as seat:
        gmail = seat.server
        source, _, item = await polled(
            seat, seat.table, tmp_path, lambda: gmail.deliver("Sign?", thread="deal")
        )
        assert await source._adapter.follow_up(item) == FollowUp("nothing")
        gmail.relabel(item.id, add=["TRASH"])
        assert await source._adapter.follow_up(item) == FollowUp("moot")
        first = source.clock()
        for _ in range(2):
            gmail.deliver("Yes", labels=["SENT"], thread="deal")
            source.clock.advance(hours=1)
        assert await source._adapter.follow_up(item) == FollowUp("replied", first)


async def test_gmail_is_not_certain_of_incoming_mail_from_the_owners_address(open_world, tmp_path):
    with open_world("gmail") as seat:
        gmail = seat.server
        source, _, item = await polled(
            seat, seat.table, tmp_path, lambda: gmail.deliver("Sign?", thread="deal")
        )
        gmail.deliver("Forged", labels=["SENT", "INBOX"], thread="deal")
        assert not (await source._adapter.follow_up(item)).certain


@pytest.mark.parametrize("in_thread", [True, False])
async def test_slack_is_certain_only_of_a_reply_to_the_message(open_world, tmp_path, in_thread):
    with open_world("slack") as seat:
        server, channel = seat.server, seat.ops
        source, ts, item = await polled(
            seat, seat.table, tmp_path, lambda: server.post(channel, f"<@{slack.OWNER}> can we sign?")
        )
        server.post(channel, "yes", slack.OWNER, ts if in_thread else None)
        at = source.clock()
        source.clock.advance(hours=1)
        found = await source._adapter.follow_up(item)
        assert [found.result, found.certain] == ["replied", in_thread]
        assert abs(found.at - at) < timedelta(seconds=1)
