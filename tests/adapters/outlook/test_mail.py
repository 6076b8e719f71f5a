"""Outlook mail, with the ways in which Graph's delta queries are known to go wrong."""

from datetime import timedelta

import pytest

from heartbeatd.adapter import MIB, NeedsOperator, Transient
from tests.fakes.graph import ME
from tests.fakes.microsoft import graph_error
from tests.fakes.server import Response
from tests.support.driver import EVERYTHING, Driver, failure_of, sorted_texts

DAY = timedelta(days=1)
UNSIGNED = "Authentication-Results: dkim=none (not signed) header.d=none;dmarc=none header.from=acme.example;"
AUTH_AS = "X-MS-Exchange-Organization-AuthAs: "


async def news(source, **options):
    return sorted_texts(await source.poll(**options))


async def test_a_message_is_read_as_mail(graph, source):
    id = graph.deliver(
        "Yes.\n\nOn Mon, 1 Mar 2027, Owner <owner@acme.example> wrote:\n> Shall we?",
        headers=["In-Reply-To: <1@acme.example>"],
    )
    graph.deliver("Unsent", isDraft=True)
    (item,) = await source.poll()
    assert (item.id, item.text, item.sender, item.to_me, item.read) == (
        id,
        "Yes.",
        "boss@acme.example",
        True,
        False,
    )
    assert (item.thread, item.url) == (graph.messages[id]["conversationId"], graph.messages[id]["webLink"])


@pytest.mark.parametrize(
    ("headers", "unverified"),
    [
        ([AUTH_AS + "Internal"], False),
        ([UNSIGNED, AUTH_AS + "Internal"], False),
        ([UNSIGNED, AUTH_AS + "Anonymous", AUTH_AS + "Internal"], True),
        (
            ["Authentication-Results: spf=pass (ok); dmarc=pass header.from=acme.example"],
            False,
        ),
    ],
)
async def test_internal_mail_is_verified_without_dmarc(graph, source, headers, unverified):
    graph.deliver(AUTH_AS + "Internal", headers=headers)
    assert [item.unverified for item in await source.poll()] == [unverified]


async def test_a_read_mark_a_removal_and_a_move_back_are_not_new_mail(graph, unstarted):
    old = graph.deliver("Old")
    await unstarted.poll()
    new = graph.deliver("New")
    await unstarted.poll()
    for change in (
        graph.mark_read,
        lambda id: graph.move(id, "junkemail"),
        lambda id: graph.move(id, "inbox"),
    ):
        change(old), change(new)
        await unstarted.poll()
    assert sorted_texts(unstarted.emitted) == ["New"]


async def test_mail_that_is_rescued_from_junk_is_new(graph, source):
    id = graph.deliver("Rescued", folder="junkemail")
    assert await news(source, after=2 * 86400) == []
    graph.expire_links()
    await source.poll()
    graph.move(id, "inbox")
    assert await news(source) == ["Rescued"]


async def test_each_link_is_saved_since_only_the_last_three_work(graph, source, logs):
    for _ in range(5):
        await source.poll()
    await source.restart()
    graph.deliver("New")
    assert (await news(source), logs) == (["New"], [])


@pytest.mark.parametrize(
    "expiry",
    [graph_error(410, "SyncStateNotFound"), Response("", 410), graph_error(400, "syncStateNotFound")],
)
async def test_an_expired_link_is_replaced_with_nothing_lost_or_repeated(graph, source, expiry):
    graph.deliver("Before")
    await source.poll()
    graph.deliver("During")
    graph.expiry = expiry
    graph.expire_links()
    assert await news(source, after=30 * 86400) == ["During"]
    assert (len(source.emitted), source.problem) == (2, None)


async def test_a_crash_in_the_middle_of_a_round_loses_nothing(graph, source):
    for n in range(60):
        graph.deliver(f"Mail {n}")
    await source.poll_page()
    committed = source.stored_cursor
    for _ in range(4):
        await source.poll_page()
    source.stored_cursor = committed
    await source.restart()
    await source.poll()
    assert len(source.emitted) == len(source.items) == 60


async def test_the_baseline_uses_a_filter_and_does_not_list_old_mail(graph, unstarted):
    for _ in range(30):
        graph.deliver()
    await unstarted.poll()
    (request,) = (request for request in graph.requests if request.path.endswith("delta"))
    assert request.param("$filter").startswith("receivedDateTime ge ") and not request.param("$deltatoken")


async def test_a_refused_filter_gives_way_to_a_full_listing(graph, unstarted):
    graph.refuses_filter = True
    for _ in range(30):
        graph.deliver("Old")
    assert await news(unstarted) == []
    graph.deliver("New")
    assert await news(unstarted) == ["New"]


async def test_a_filtered_round_that_ends_at_its_limit_is_read_again_in_full(graph, table, tmp_path):
    graph.page_size = 1000
    graph.deliver("Oldest")
    for _ in range(5000):
        graph.deliver(isDraft=True)
    async with Driver(table, folder=tmp_path, clock=graph.clock, backfill_since=EVERYTHING) as source:
        assert await news(source) == ["Oldest"]


async def test_an_empty_page_is_not_the_end(graph, source):
    graph.deliver("New")
    answer, sent = graph.handle, []

    def empty_first(request):
        sent.append(request)
        link = f"{graph.url}{request.path}?$deltatoken={request.param('$deltatoken')}"
        return Response({"value": [], "@odata.nextLink": link}) if len(sent) < 3 else answer(request)

    graph.handle = empty_first
    assert await news(source) == ["New"]


async def test_pages_without_end_are_given_up_and_the_round_starts_again(graph, source):
    graph.deliver("New")
    graph.outage = Response({"value": [{"id": "same"}], "@odata.nextLink": f"{graph.url}/v1.0/me/x?again"})
    assert isinstance(await failure_of(source), Transient) and len(graph.requests) < 30
    graph.outage = None
    assert await news(source) == ["New"]


async def test_a_link_to_another_server_is_followed_on_this_one(graph, source):
    graph.faults.append(Response({"value": [], "@odata.nextLink": "http://127.0.0.1:9/v1.0/me/x?page=2"}))
    await source.poll()
    assert "/v1.0/me/x" in [request.path for request in graph.requests]


async def test_a_message_that_cannot_be_fetched_blocks_none_and_is_told_in_the_end(graph, source):
    graph.raw[graph.deliver()] = graph_error(500, "ErrorMimeContentConversionFailed")
    graph.raw[graph.deliver()] = graph_error(404, "ErrorItemNotFound")
    graph.deliver("Fine")
    assert await news(source) == ["Fine"]
    await source.poll()
    (item,) = await source.poll(after=900)
    assert (item.subject, item.claimed_senders) == ("A question", ("boss@acme.example",)) and item.degraded


@pytest.mark.parametrize("length", [0, 30])
async def test_a_message_that_ends_in_its_headers_is_fetched_again(graph, source, length):
    id = graph.deliver("The roof is leaking.")
    whole, graph.raw[id] = graph.raw[id], graph.raw[id][:length]
    assert isinstance(await failure_of(source), Transient)
    graph.raw[id] = whole
    assert await news(source) == ["The roof is leaking."]


async def test_a_sign_in_that_ends_during_a_backlog_ends_the_poll(graph, source):
    graph.page_size = 40
    for n in range(100):
        graph.deliver(f"Mail {n}")
    await source.poll_page(), await source.poll_page()
    graph.refusal = "AADSTS50173"
    assert isinstance(await failure_of(source), NeedsOperator)
    graph.refusal = None
    await source.poll()
    assert len(source.items) == 100


async def test_a_huge_message_is_cut_short(graph, source):
    graph.deliver("Start " + "word " * MIB)
    (item,) = await source.poll()
    assert item.text.startswith("Start") and "too large" in item.degraded


async def test_folders_are_found_by_name_and_a_missing_one_stops_no_other(graph, table, source):
    graph.folders["id-1"] = ("inbox", "Clients")
    graph.deliver("Old", folder="id-1")
    await source.restart(table | {"folders": ["Missing", "Inbox", "Inbox/clients"]})
    await source.poll()
    graph.deliver("One"), graph.deliver("Two", folder="id-1")
    assert await news(source) == ["One", "Two"]
    assert isinstance(source.problem, NeedsOperator) and '"missing"' in str(source.problem)


async def test_only_a_later_reply_by_hand_or_a_deletion_answers_a_question(graph, source):
    def reply(item, **fields):
        graph.deliver(folder="sentitems", sender=ME, conversationId=item.thread, **fields)

    for _ in range(3):
        graph.deliver("Can you?")
    asked, binned, purged = await source.poll()
    reply(asked, at=asked.at - DAY)
    reply(asked, internetMessageHeaders=[{"name": "Auto-Submitted", "value": "auto-generated"}])
    assert not await source._adapter.answered(asked)
    reply(asked)
    graph.move(binned.id, "deleteditems"), graph.move(purged.id, None)
    assert [await source._adapter.answered(item) for item in (asked, binned, purged)] == [True] * 3
    found = [await source._adapter.follow_up(item) for item in (asked, binned, purged)]
    assert [one.result for one in found] == ["replied", "moot", "moot"]
