from datetime import timedelta
from email.message import EmailMessage

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import NeedsOperator, RetryAt, Transient
from tests.fakes.gmail import FakeGmail, mail
from tests.fakes.google import error
from tests.fakes.server import Response
from tests.support.driver import EVERYTHING, Clock, Driver, sorted_texts

THROTTLED = error(403, "userRateLimitExceeded")
BROKEN = error(500, "backendError")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def gmail(clock):
    with FakeGmail(clock) as gmail:
        gmail.labels["Label_7"] = "Clients/Acme"
        gmail.deliver("before the baseline")
        yield gmail


@pytest.fixture
def table(gmail, tmp_path):
    return gmail.source_table("gmail", tmp_path)


@pytest.fixture
def start(table, tmp_path, clock):
    async def start(*, backfill_since=None, thorough=False, **keys):
        options = {"backfill_since": backfill_since, "thorough": thorough}
        source = Driver(table | keys, folder=tmp_path, clock=clock, **options)
        clock.advance(seconds=1)
        await source.poll_page()
        return source

    return start


@pytest.fixture
async def source(start):
    return await start()


def fetched(gmail):
    return [request.path.rpartition("/")[2] for request in gmail.calls("/messages/")]


def answer(gmail, id, response, forms=("raw", "full", "metadata")):
    gmail.intercept = lambda r: response if r.path.endswith(id) and r.param("format") in forms else None


async def test_an_item_takes_its_facts_from_gmail(gmail, source, clock):
    message = mail("See https://evil.example", headers=[("Date", "Mon, 1 Jan 2001 00:00:00 +0000")])
    id = gmail.deliver(message, thread="thread-1", at=clock())
    gmail.deliver("already opened", labels=["INBOX"])
    arrived = clock()
    item, opened = await source.poll()
    assert (item.id, item.thread, item.at) == (id, "thread-1", arrived)
    assert item.url == f"https://mail.google.com/mail/?authuser=owner%40acme.example#all/{id}"
    assert (item.sender, item.to_me, item.read, opened.read) == ("boss@acme.example", True, False, True)


async def test_only_the_verdict_of_googles_own_server_counts(gmail, source):
    verdicts = ["mx.google.com; dmarc=pass", "mx.google.com; dmarc=fail"]
    for verdict in verdicts:
        gmail.deliver(mail("x", headers=[("Authentication-Results", f"{verdict} header.from=acme.example")]))
    assert [item.unverified for item in await source.poll()] == [False, True]


async def test_a_quiet_poll_is_one_request_and_moves_nothing(gmail, source):
    cursor = source._cursors.validate_json(source.stored_cursor)
    source.clock.advance(days=3)
    gmail.requests.clear()
    assert (await source._adapter.changes(cursor)).cursor is cursor
    assert len(gmail.requests) == 1


@pytest.mark.parametrize("labels_in_history", [True, False])
async def test_drafts_sent_mail_and_spam_are_not_news(gmail, start, labels_in_history):
    source = await start(labels=["inbox", "clients/acme"])
    gmail.labels_in_history = labels_in_history
    for labels in (["DRAFT", "Label_7"], ["SENT", "Label_7"], ["SPAM", "Label_7"], ["TRASH", "Label_7"], []):
        gmail.deliver("noise", labels=labels)
    gmail.deliver("to myself", labels=["SENT", "INBOX"])
    gmail.deliver("filed on delivery", labels=["Label_7"])
    assert sorted_texts(await source.poll()) == ["filed on delivery", "to myself"]
    assert len(fetched(gmail)) == (2 if labels_in_history else 7)


async def test_mail_rescued_from_spam_is_news_and_other_relabelling_is_not(gmail, source):
    id = gmail.deliver("not spam", labels=["SPAM"])
    gmail.relabel(next(iter(gmail.messages)), add=["STARRED"], remove=["UNREAD"])
    assert await source.poll() == []
    gmail.relabel(id, add=["INBOX"], remove=["SPAM"])
    assert sorted_texts(await source.poll()) == ["not spam"]
    gmail.relabel(id, remove=["INBOX"])
    gmail.relabel(id, add=["INBOX"])
    await source.poll()
    assert fetched(gmail) == [id]


async def test_history_pages_with_nothing_in_them_are_read_past(gmail, source):
    for _ in range(8):
        gmail.relabel(next(iter(gmail.messages)), remove=["UNREAD"])
    gmail.deliver("news")
    assert sorted_texts(await source.poll()) == ["news"]


async def test_a_restart_between_history_pages_loses_nothing(gmail, source):
    ids = [gmail.deliver("news") for _ in range(10)]
    while await source.poll_page():
        await source.restart()
    assert [item.id for item in source.emitted] == ids


async def test_the_date_of_a_mail_does_not_decide_whether_it_is_new(gmail, source, clock):
    gmail.deliver("future", at=clock() + timedelta(days=9))
    await source.poll()
    gmail.deliver("backdated", at=clock() - timedelta(days=900))
    await source.poll()
    assert sorted_texts(source.emitted) == ["backdated", "future"]


async def test_a_message_deleted_before_its_fetch_is_skipped(gmail, source):
    gone = gmail.deliver("gone")
    gmail.deliver("news")
    gmail.delete(gone)
    assert sorted_texts(await source.poll()) == ["news"]
    await source.poll()
    assert (fetched(gmail).count(gone), source.problem) == (1, None)


async def test_expired_history_is_recovered_with_no_gap_and_no_flood(gmail, source, clock):
    gmail.deliver("told")
    await source.poll()
    missed = [f"missed {day:02}" for day in range(14)]
    for text in missed:
        clock.advance(days=1)
        gmail.deliver(text)
    gmail.expire_history()
    assert sorted_texts(await source.poll()) == missed
    gmail.deliver("afterwards")
    assert sorted_texts(await source.poll()) == ["afterwards"]
    assert len(source.emitted) == 16


async def test_recovery_lets_nothing_through_from_just_before_the_baseline(gmail, start, clock):
    clock.advance(milliseconds=500)
    gmail.deliver("a moment before", at=clock() + timedelta(milliseconds=999))
    source = await start()
    gmail.deliver("a moment after")
    gmail.expire_history()
    assert sorted_texts(await source.poll()) == ["a moment after"]


async def test_mail_that_comes_during_a_recovery_is_kept(gmail, source):
    for _ in range(8):
        gmail.deliver("missed")
    gmail.expire_history()
    await source.poll_page()
    gmail.deliver("meanwhile")
    await source.restart()
    await source.poll()
    assert sorted_texts(source.emitted) == ["meanwhile"] + ["missed"] * 8


async def test_a_search_whose_page_token_went_stale_starts_again(gmail, source):
    for _ in range(8):
        gmail.deliver("missed")
    gmail.expire_history()
    await source.poll_page()
    stale = gmail.calls("/messages/")[0].path.rpartition("/")[2]
    source.stored_cursor = source.stored_cursor.replace(f"below-{stale}".encode(), b"stale")
    await source.poll()
    assert isinstance(source.problem, Transient)
    await source.poll()
    assert sorted_texts(source.emitted) == ["missed"] * 8


@pytest.mark.parametrize(("thorough", "after"), [(False, 3600), (True, 1)])
async def test_a_sweep_finds_mail_that_history_left_out(gmail, start, thorough, after):
    source = await start(thorough=thorough)
    gmail.deliver("trailing")
    gmail.history.pop()
    assert sorted_texts(await source.poll(after=after)) == ["trailing"]


async def test_a_throttled_catch_up_keeps_its_progress(gmail, source):
    gmail.page_size = 100
    ids = [gmail.deliver("news") for _ in range(12)]
    for blocked in (ids[4], ids[8]):
        answer(gmail, blocked, THROTTLED)
        assert len(await source.poll()) == 4
        assert isinstance(source.problem, RetryAt)
        assert gmail.requests[-1].path.endswith(blocked)
        await source.restart()
    gmail.intercept = lambda request: None
    await source.poll()
    assert [item.id for item in source.emitted] == ids


async def test_rate_limits_never_count_against_a_message(gmail, source):
    id = gmail.deliver("whole")
    answer(gmail, id, THROTTLED)
    for _ in range(5):
        assert await source.poll(after=900) == []
    answer(gmail, id, BROKEN, forms=["raw"])
    assert await source.poll() == []
    gmail.intercept = lambda request: None
    (item,) = await source.poll()
    assert (item.text.strip(), item.degraded) == ("whole", "")


@pytest.mark.parametrize(
    ("failing", "subject", "text", "degraded"),
    [
        (["raw"], "A question", "it's stuck", False),
        (["raw", "full"], "A question", "it's stuck", True),
        (["raw", "full", "metadata"], "A mail that could not be read", "", True),
    ],
)
async def test_a_message_that_keeps_failing_holds_up_nothing(gmail, source, failing, subject, text, degraded):
    id = gmail.deliver("it's stuck")
    answer(gmail, id, BROKEN, forms=failing)
    for n in range(3):
        gmail.deliver(f"news {n}")
        assert sorted_texts(await source.poll()) == [f"news {n}"]
        assert isinstance(source.problem, Transient)
    (item,) = await source.poll(after=900)
    assert (item.subject, item.text.strip(), bool(item.degraded)) == (subject, text, degraded)
    assert item.url.endswith(id)
    assert source.problem is None


async def test_an_oversized_mail_arrives_without_its_attachments(gmail, source):
    message = mail("", subject="Größe")
    message.set_content("Grüße", charset="iso-8859-1")
    message.add_attachment(b"film", maintype="video", subtype="mp4", filename="film.mp4")
    answer(gmail, gmail.deliver(message), Response(b" " * (17 << 20)), forms=["raw"])
    (item,) = await source.poll()
    assert (item.subject, item.text.strip(), item.attachments) == ("Größe", "Grüße", ("film.mp4",))
    assert item.sender == "boss@acme.example"


async def test_a_message_that_is_fetched_in_parts_keeps_its_html_and_its_invitation(gmail, source):
    message = EmailMessage()
    message["Subject"] = "Audit"
    message.set_content("Come.")
    message.add_alternative("<p>Come. Bring the keys.", "html")
    message.add_alternative("BEGIN:VEVENT\nLOCATION:Hall\nEND:VEVENT", "calendar")
    answer(gmail, gmail.deliver(message), BROKEN, forms=["raw"])
    for _ in range(4):
        await source.poll(after=900)
    (item,) = source.items
    assert item.text.endswith("Place: Hall\n\nCome. Bring the keys.")


async def test_a_malformed_message_goes_on_degraded(gmail, source):
    id = gmail.deliver("x")
    odd = {"id": id, "labelIds": ["INBOX"], "raw": "ü", "internalDate": "soon", "snippet": "a &amp; b"}
    answer(gmail, id, Response(odd))
    (item,) = await source.poll()
    assert (item.text.strip(), item.at, bool(item.degraded)) == ("a & b", None, True)


async def test_a_404_from_something_other_than_gmail_drops_no_mail(gmail, source):
    answer(gmail, gmail.deliver("news"), Response("<html>Not here</html>", 404))
    await source.poll()
    gmail.intercept = lambda request: None
    assert sorted_texts(await source.poll()) == ["news"]


async def test_backfill_reaches_back_as_far_as_asked(gmail, start, clock):
    clock.advance(days=5)
    gmail.deliver("recent")
    clock.advance(days=1)
    source = await start(backfill_since=clock() - timedelta(days=2))
    await source.poll()
    assert sorted_texts(source.emitted) == ["recent"]


async def test_new_mail_does_not_wait_for_a_backfill(gmail, start):
    for _ in range(12):
        gmail.deliver("old")
    source = await start(backfill_since=EVERYTHING)
    gmail.deliver("new")
    assert await source.poll_page()
    assert "new" in sorted_texts(source.items)
    await source.poll()
    assert len(source.emitted) == 14


async def test_an_added_label_takes_its_own_baseline(gmail, source, table, clock):
    gmail.deliver("filed earlier", labels=["Label_7"])
    await source.poll()
    gmail.deliver("during the reload")
    identity = source.settings.identity()
    await source.restart(table | {"labels": ["INBOX", "Label_7"]})
    await source.poll()
    gmail.deliver("filed later", labels=["Label_7"])
    gmail.expire_history()
    await source.poll()
    assert sorted_texts(source.emitted) == ["during the reload", "filed later"]
    assert source.settings.identity() == identity


async def test_a_renamed_label_stays_watched(gmail, start):
    source = await start(labels="Clients/Acme")
    gmail.labels["Label_7"] = "Customers"
    gmail.deliver("news", labels=["Label_7"])
    await source.restart()
    assert sorted_texts(await source.poll()) == ["news"]


async def test_a_missing_label_is_named_while_the_rest_go_on(gmail, start):
    with pytest.raises(NeedsOperator, match='no label "Typo"'):
        await start(labels="Typo")
    source = await start(labels=["INBOX", "Typo"])
    gmail.deliver("news")
    assert sorted_texts(await source.poll()) == ["news"]
    assert 'no label "Typo"' in str(source.problem)
    gmail.labels["Label_8"] = "Typo"
    await source.poll()
    assert source.problem is None


async def test_a_label_that_was_deleted_and_made_again_loses_nothing(gmail, start):
    source = await start(labels="Clients/Acme")
    gmail.labels["Label_8"] = gmail.labels.pop("Label_7")
    gmail.deliver("news", labels=["Label_8"])
    await source.poll(after=3600)
    assert sorted_texts(await source.poll()) == ["news"]


async def test_another_account_takes_a_new_baseline(gmail, source):
    gmail.account = "other@acme.example"
    gmail.deliver("already in the other mailbox")
    await source.restart()
    await source.poll()
    gmail.deliver("news")
    await source.poll(after=3600)
    assert sorted_texts(source.emitted) == ["news"]


@pytest.mark.parametrize("labels", [[], ["spam"]])
async def test_labels_that_can_never_match_are_refused(start, labels):
    with pytest.raises(ValidationError, match="labels"):
        await start(labels=labels)


async def test_a_change_of_account_is_told_once(gmail, source):
    gmail.account = "other@acme.example"
    await source.restart()
    for _ in range(2):
        await source.poll()
    assert ["another mailbox" in notice for notice in source.notices] == [True]


async def test_a_forbidden_message_holds_up_nothing_and_arrives_as_a_link(gmail, source):
    id = gmail.deliver("withheld")
    answer(gmail, id, error(403, "forbidden"))
    for n in range(3):
        gmail.deliver(f"news {n}")
        assert sorted_texts(await source.poll()) == [f"news {n}"]
    (item,) = await source.poll(after=900)
    assert (item.id, bool(item.degraded), source.problem) == (id, True, None)


async def test_a_failed_message_is_retried_while_search_is_down(gmail, source):
    answer(gmail, gmail.deliver("news"), BROKEN)
    assert await source.poll() == []
    gmail.intercept = lambda request: BROKEN if request.path.endswith("/messages") else None
    assert sorted_texts(await source.poll(after=3600)) == ["news"]
    assert isinstance(source.problem, Transient)


async def test_relabelled_mail_is_news_unless_it_is_both_read_and_old(gmail, source, clock):
    old = clock() - timedelta(days=900)
    ids = [
        gmail.deliver("old and read", labels=[], at=old),
        gmail.deliver("old and unread", labels=["UNREAD"], at=old),
        gmail.deliver("recent and read", labels=[]),
    ]
    await source.poll()
    for id in ids:
        gmail.relabel(id, add=["INBOX"])
    assert sorted_texts(await source.poll()) == ["old and unread", "recent and read"]


async def test_new_mail_does_not_wait_for_mail_relabelled_in_bulk(gmail, source, clock):
    gmail.page_size = 500
    old = [gmail.deliver("old", labels=[], at=clock() - timedelta(days=900)) for _ in range(600)]
    rescued = gmail.deliver("rescued", labels=["SPAM", "UNREAD"])
    await source.poll()
    for id in old:
        gmail.relabel(id, add=["INBOX"])
    gmail.intercept = lambda request: THROTTLED if request.path.rpartition("/")[2] in old else None
    for text in ("first", "second"):
        gmail.deliver(text)
        assert sorted_texts(await source.poll()) == [text]
    gmail.relabel(rescued, add=["INBOX"], remove=["SPAM"])
    assert sorted_texts(await source.poll()) == ["rescued"]
