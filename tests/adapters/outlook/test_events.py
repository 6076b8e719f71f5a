"""The Outlook calendar."""

from datetime import timedelta

import pytest

from heartbeatd.adapter import FollowUp, Transient
from tests.fakes.graph import ME, times
from tests.fakes.server import Response
from tests.support.driver import EVERYTHING, Driver, failure_of

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture
def table(graph, tmp_path):
    return graph.source_table(tmp_path) | {"watch": "calendar"}


@pytest.fixture
def start(graph):
    return graph.clock().replace(hour=9, minute=0, second=0) + 2 * DAY


async def subjects(source, **options):
    return [item.subject for item in await source.poll(**options)]


async def test_an_event_is_new_moved_changed_and_cancelled(graph, source, start):
    id = graph.invite("Budget", start, body={"content": "Bring figures."})
    (item,) = await source.poll()
    assert (item.subject, item.sender, item.to_me) == ("New event: Budget", "boss@acme.example", True)
    assert item.text.endswith("Your reply: none yet\n\nBring figures.")
    assert not await source._adapter.answered(item)
    graph.edit(id, responseStatus={"response": "accepted"})
    assert await subjects(source) == [] and await source._adapter.answered(item)
    assert await source._adapter.follow_up(item) == FollowUp("answered")
    for moved in (start + HOUR, start, start + HOUR, start + 100 * DAY, start):
        graph.edit(id, **times(moved))
        assert await subjects(source) == ["Moved event: Budget"]
    assert await source._adapter.follow_up(source.items[-1]) == FollowUp("unknown")
    graph.edit(id, location={"displayName": "Room 2"})
    assert await subjects(source) == ["Changed event: Budget"]
    graph.edit(id, isCancelled=True)
    assert await subjects(source) == ["Cancelled event: Budget"]
    del graph.events[id]
    assert await subjects(source) == []


@pytest.mark.parametrize("thin", [False, True], ids=["whole", "occurrences-hold-only-times"])
async def test_a_changed_series_is_one_item(graph, source, start, thin):
    graph.thin_occurrences = thin
    id = graph.invite("Standup", start, every=2)
    assert await subjects(source) == ["New series: Standup"]
    assert [one.title for one in source.agenda(start, start + HOUR)] == ["Standup"]
    graph.edit(id, **times(start + HOUR))
    assert await subjects(source) == ["Moved series: Standup"]
    graph.edit(id, subject="Sync")
    assert await subjects(source, after=3600) == ["Changed series: Sync"]
    del graph.events[id]
    assert await subjects(source) == ["Cancelled series: Sync"]


async def test_a_deleted_occurrence_is_noticed_though_graph_does_not_announce_it(graph, unstarted, start):
    id = graph.invite("Standup", start, every=7)
    await unstarted.poll()
    graph.exceptions[f"{id}{start + 7 * DAY:%Y%m%d}"] = None
    (item,) = await unstarted.poll()
    assert item.subject == "Cancelled event: Standup" and f"{start + 7 * DAY:%d %b %Y} 09:00" in item.text
    for days in (1, 100):
        graph.edit(f"{id}{start:%Y%m%d}", **times(start + days * DAY))
        assert await subjects(unstarted) == ["Moved event: Standup"]
    assert await subjects(unstarted, after=86400) == []


async def test_the_moving_window_brings_only_what_was_made_since_the_baseline(graph, unstarted, start):
    graph.invite("Soon", start), graph.invite("Weekly", start, every=7), graph.invite("Old", start + 70 * DAY)
    await unstarted.poll()
    graph.invite("Recent", start + 70 * DAY)
    assert await subjects(unstarted) == []
    assert await subjects(unstarted, after=20 * 86400) == ["New event: Recent"]


async def test_a_page_that_repeats_under_new_links_cancels_nothing(graph, unstarted, start):
    graph.invite("Budget", start)
    await unstarted.poll()
    graph.outage = Response(
        {"value": [{"id": "a"}], "@odata.nextLink": f"{graph.url}/v1.0/me/calendarView?n"}
    )
    graph.requests.clear()
    assert isinstance(await failure_of(unstarted), Transient) and len(graph.requests) == 2
    graph.outage = None
    assert await subjects(unstarted) == []


async def test_a_meeting_is_reminded_of_once_and_ones_own_is_no_news(graph, table, source, start):
    await source.restart(table | {"remind_before": "10m"})
    graph.invite("Dentist", start, isOrganizer=True, organizer=ME, attendees=[])
    assert await subjects(source) == []
    graph.clock.time = start - timedelta(minutes=10)
    assert await subjects(source) == ["Starting soon: Dentist"]
    await source.restart()
    await source.poll()
    assert len(source.emitted) == 1


async def test_a_lost_commit_gives_the_same_ids_and_a_quiet_poll_is_one_request(graph, source, start):
    committed = source.stored_cursor
    graph.invite("Budget", start)
    await source.poll()
    source.stored_cursor = committed
    await source.restart()
    assert await subjects(source) == []
    committed, before = source.stored_cursor, len(graph.requests)
    await source.poll(after=0)
    assert (source.stored_cursor, len(graph.requests)) == (committed, before + 1)


async def test_backfill_tells_of_a_malformed_event_beside_the_others(graph, table, tmp_path, start):
    graph.invite("Odd", start, location="nowhere"), graph.invite("Budget", start)
    async with Driver(table, folder=tmp_path, clock=graph.clock, backfill_since=EVERYTHING) as source:
        told = {item.subject: bool(item.degraded) for item in await source.poll()}
    assert told == {"New event: Odd": True, "New event: Budget": False}
