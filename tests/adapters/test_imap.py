"""The `imap` source, on a real server."""

import re
from datetime import timedelta
from functools import partial

import anyio
import pytest
from pydantic import ValidationError

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd.base import net
from heartbeatd_adapters.imap import page
from tests.fakes.imap import PASSWORD, FakeImap
from tests.fakes.server import HANG, RESET
from tests.fakes.tls import server_context
from tests.support.driver import EVERYTHING, TRIES, Clock, Driver, failure_of, texts


def fetch_of(uid):
    return rf"FETCH \S*\b{uid}\b"


def once(fault):
    return partial(next, iter([fault]), None)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def server(clock):
    with FakeImap(clock) as server:
        server.owner.create_folder("Work")
        for folder in ("INBOX", "Work"):
            server.deliver("old", folder)
        clock.advance(hours=1)
        yield server


@pytest.fixture
def driver(tmp_path, clock):
    def driver(server, backfill=None, **keys):
        return Driver(server.table | keys, folder=tmp_path, clock=clock, backfill_since=backfill)

    return driver


@pytest.fixture
async def source(server, driver):
    source = driver(server, folders=["inbox", "Work"])
    assert await source.poll() == []
    return source


async def test_neither_the_baseline_nor_a_quiet_poll_fetches_anything(server, source):
    stored = source.stored_cursor
    for _ in range(2):
        assert await source.poll(after=86400) == []
    assert not any("FETCH" in command for command in server.commands)
    assert source.stored_cursor == stored


async def test_each_poll_looks_afresh_only_reads_and_logs_out(server, source):
    for text in ("one", "two"):
        server.deliver(text)
        assert texts(await source.poll()) == [text]
    verbs = [command.removeprefix("UID ").split()[0] for command in server.commands]
    assert set(verbs) - {"CAPABILITY"} == {"CONNECT", "LOGIN", "EXAMINE", "SEARCH", "FETCH", "LOGOUT"}
    assert verbs.count("CONNECT") == verbs.count("LOGOUT") == 3
    server.owner.select_folder("INBOX", readonly=True)
    assert server.owner.search("SEEN") == []


async def test_a_message_as_an_item(server, source, clock):
    server.deliver("read on a phone", flags=[r"\Seen"], Date="Mon, 1 Jan 2001 00:00:00 +0900")
    server.deliver("a draft", flags=[r"\Draft"])
    arrived = clock()
    (item,) = await source.poll()
    assert (item.sender, item.at, item.read, item.to_me) == ("colleague@acme.example", arrived, True, True)


@pytest.mark.parametrize(
    ("addresses", "to_me"), [([], [None, None]), (["Alias@acme.example"], [True, False])]
)
async def test_mail_to_an_unknown_address_may_be_to_the_owner(server, source, addresses, to_me):
    await source.restart(server.table | {"addresses": addresses})
    for to in ("alias@acme.example", "team@acme.example"):
        server.deliver("hello", To=to)
    assert [item.to_me for item in await source.poll()] == to_me


async def test_a_deletion_hides_nothing(server, source):
    first = server.deliver("first")
    await source.poll()
    server.delete(first)
    server.deliver("second")
    server.delete(server.deliver("gone"))
    assert texts(await source.poll()) == ["second"]


async def test_a_message_that_vanishes_before_it_is_fetched_is_skipped(server, source):
    server.faults[fetch_of(server.deliver("gone"))] = b"* 1 FETCH (FLAGS (\\Seen))\r\nTAG OK done"
    server.deliver("kept")
    assert (texts(await source.poll()), source.problem) == (["kept"], None)


async def test_a_message_is_told_once_whatever_folders_it_is_in(server, source):
    raw = server.mail("filed")
    server.deliver(raw)
    await source.poll()
    server.deliver(raw, "Work")
    assert await source.poll() == []


async def test_neither_a_reused_message_id_nor_a_repeated_alert_is_taken_for_a_copy(server, source):
    for text in ("one", "two"):
        server.deliver(text, Message_ID="<same@acme.example>", Subject="Scan")
        server.deliver(b"Subject: Alert\r\n\r\ndisk full")
        assert texts(await source.poll()) == [text, "disk full"]


@pytest.mark.parametrize("same_validity", [False, True], ids=["recreated", "restored"])
async def test_a_folder_whose_uids_start_again_has_no_gap_and_no_flood(server, driver, clock, same_validity):
    if same_validity:
        server.rewrite = lambda data: re.sub(rb"UIDVALIDITY \d+", b"UIDVALIDITY 7", data)
    source, long_ago = driver(server, folders="Work"), clock() - timedelta(days=90)
    server.deliver(skipped := server.mail("before the baseline"), "Work", at=(before := clock()))
    await source.poll()
    server.deliver(told := server.mail("told"), "Work")
    server.deliver("deleted", "Work")
    await source.poll()
    server.recreate("Work")
    server.deliver("missed", "Work")
    server.deliver(told, "Work")
    server.deliver(skipped, "Work", at=before)
    assert texts(await source.poll(after=14 * 86400)) == ["missed"]
    server.deliver("still being migrated", "Work", at=long_ago)
    server.deliver("later", "Work")
    assert texts(await source.poll()) == ["later"]


async def test_a_server_that_omits_uidnext(server, driver):
    server.rewrite = lambda data: re.sub(rb"\* OK \[UIDNEXT.*\n", b"", data)
    server.owner.create_folder("Empty")
    source = driver(server, folders=["INBOX", "Empty"])
    await source.poll()
    server.deliver("one")
    server.deliver("two", "Empty")
    assert texts(await source.poll()) == ["one", "two"]


async def test_a_backlog_comes_in_pages_that_survive_a_restart(server, driver, clock, monkeypatch):
    monkeypatch.setattr(page, "_PAGE_MESSAGES", 2)
    monkeypatch.setattr(page, "_MAX_SEARCHED", 3)
    for text in (backlog := list("abcdefg")):
        server.deliver(text)
    source = driver(server, backfill=clock() - timedelta(minutes=5), folders=["INBOX", "Work"])
    while await source.poll_page():
        assert len(source.items) < len(backlog)
        await source.restart()
    assert texts(source.emitted) == backlog


async def test_an_added_folder_gets_its_own_baseline(server, driver):
    source = driver(server, backfill=EVERYTHING)
    assert texts(await source.poll()) == ["old"]
    server.deliver("meanwhile")
    identity = source.settings.identity()
    await source.restart(server.table | {"folders": ["INBOX", "Work"]})
    assert (texts(await source.poll()), source.settings.identity()) == (["meanwhile"], identity)


@pytest.mark.parametrize("name", ["Entwürfe & Co", 'A "B" (c)', "2027"])
async def test_a_missing_folder_is_reported_and_its_first_mail_is_not_lost(server, driver, name):
    source = driver(server, folders=[name, "INBOX"])
    await source.poll()
    server.deliver("goes on")
    assert texts(await source.poll()) == ["goes on"]
    assert isinstance(source.problem, NeedsOperator)
    assert re.search(f'no folder "{re.escape(name)}".*it has INBOX, Work', str(source.problem))
    server.owner.create_folder(name)
    server.deliver("first", name)
    assert (texts(await source.poll()), source.problem) == (["first"], None)


async def test_oversized_and_malformed_mail_still_arrives(server, source):
    server.deliver("the start\r\n" + ("x" * 998 + "\r\n") * 5000)
    server.deliver(b'From: "\r\nMessage-ID: <>\r\nContent-Type: text/plain; charset=unknown-8bit\r\n\r\nodd')
    large, odd = await source.poll()
    assert (large.text[:9], odd.text) == ("the start", "odd")
    assert "too large" in large.degraded


@pytest.mark.parametrize("fault", [b"TAG NO corrupt", RESET], ids=["refused", "reset"])
async def test_a_message_that_cannot_be_fetched_blocks_no_other_and_is_told_in_the_end(server, source, fault):
    server.faults[fetch_of(server.deliver("stuck"))] = fault
    server.deliver("behind it")
    assert isinstance(await failure_of(source), Transient)
    assert texts(await source.poll()) == ["behind it"]
    (item,) = await source.poll(after=900)
    assert item.subject == "A mail in INBOX could not be read"
    assert await failure_of(source) is None


@pytest.mark.parametrize("command", ["CONNECT", "LOGIN", "EXAMINE", "SEARCH", "FETCH"])
@pytest.mark.parametrize(
    "fault",
    [RESET, b"<html>Sign in</html>", b"* BYE going down", b"TAG NO [UNAVAILABLE] " + PASSWORD.encode()],
    ids=["reset", "html", "bye", "no"],
)
async def test_an_outage_at_any_step_passes_and_loses_nothing(server, source, command, fault):
    server.deliver("news")
    server.faults[command] = fault
    failure = await failure_of(source)
    assert isinstance(failure, Transient)
    assert PASSWORD not in str(failure)
    server.faults.clear()
    await source.poll()
    assert texts(source.emitted) == ["news"]


@pytest.mark.parametrize("command", ["CONNECT", "LOGIN", "EXAMINE", "SEARCH", "FETCH"])
@pytest.mark.parametrize("fault", [RESET, b"TAG NO [UNAVAILABLE] Try later"], ids=["reset", "no"])
async def test_a_blip_at_any_step_costs_no_poll(server, source, command, fault):
    server.deliver("news")
    server.faults[command] = once(fault)
    assert (texts(await source.poll()), source.problem) == (["news"], None)
    assert server.faults[command]() is None


@pytest.mark.parametrize("command", ["CONNECT", "LOGIN", "EXAMINE", "SEARCH"])
async def test_a_server_that_is_down_is_not_hammered(server, source, command):
    server.faults[command] = RESET
    server.commands.clear()
    assert isinstance(await failure_of(source), Transient)
    assert server.commands.count("CONNECT") == TRIES


async def test_a_folder_replaced_between_two_connections_is_not_read_by_its_old_uids(server, source):
    def replace_and_reset():
        server.faults.clear()
        server.rewrite = lambda data: re.sub(rb"UIDVALIDITY \d+", b"UIDVALIDITY 7", data)
        return RESET

    server.deliver("news")
    server.faults["FETCH"] = replace_and_reset
    assert "was replaced" in str(await failure_of(source))
    assert texts(await source.poll()) == ["news"]


async def test_small_mail_shares_a_command_and_large_mail_is_still_whole(server, source):
    large = server.mail("<p>large</p>".rjust(2**18), Content_Type="text/html")
    for mail in ("one", large, "two"):
        server.deliver(mail)
    assert texts(await source.poll()) == ["one", "large", "two"]
    assert sum("FETCH" in command for command in server.commands) == 2


async def test_a_shared_command_brings_no_more_than_a_slow_link_can_carry_in_a_poll(server, source):
    sizes = []
    server.rewrite = lambda data: sizes.append(len(data)) or data
    for _ in range(10):
        server.deliver(body := ("x" * 998 + "\r\n") * 200)
    assert len(await source.poll()) == 10
    assert sum(sizes) - 10 * len(body) < 600_000


@pytest.mark.parametrize("command", ["LOGIN", "FETCH"])
async def test_a_hung_server_leaves_the_loop_free_and_is_hung_up_on(server, source, command):
    server.deliver("news")
    server.faults[command] = HANG
    server.commands.clear()
    with anyio.fail_after(20):  # sooner than the socket's own timeout
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(source.poll)
            while not any(command in sent for sent in server.commands):  # noqa: ASYNC110 (a thread adds them)
                await anyio.sleep(0.001)
            tasks.cancel_scope.cancel()
        while server.open_connections:  # noqa: ASYNC110
            await anyio.sleep(0.001)
    server.faults.clear()
    assert texts(await source.poll()) == ["news"]


async def test_a_wrong_password_needs_the_owner_and_a_full_server_does_not(server, driver):
    with pytest.raises(NeedsOperator, match="check `user` and `password`"):
        await driver(server, password="another-dummy-password").poll()
    assert server.commands.count("CONNECT") == 1
    server.faults["LOGIN"] = b"TAG NO [ALERT] Too many simultaneous connections."
    with pytest.raises(Transient):
        await driver(server).poll()


@pytest.mark.parametrize(
    ("user", "password"), [("ACME\\the owner", "dummy"), ("owner", 'dümmy "1"'), ("owner", 'dummy "\\" {1}')]
)
async def test_any_user_and_password_can_sign_in(clock, driver, user, password):
    with FakeImap(clock, user=user, password=password) as server:
        server.deliver("news")
        assert texts(await driver(server, backfill=EVERYTHING).poll()) == ["news"]


@pytest.fixture
def secured(tmp_path, monkeypatch, clock):
    def secured(*, trusted=True, issued_to="127.0.0.1", starttls):
        context = server_context(path := tmp_path / "server.pem", issued_to)
        if trusted:
            monkeypatch.setenv("SSL_CERT_FILE", str(path))
        return FakeImap(clock, tls=context, starttls=starttls)

    net._context.cache_clear()
    yield secured
    net._context.cache_clear()


@pytest.mark.parametrize("starttls", [False, True])
async def test_mail_is_read_over_tls(secured, driver, starttls):
    with secured(starttls=starttls) as server:
        server.deliver("news")
        assert texts(await driver(server, backfill=EVERYTHING).poll()) == ["news"]


@pytest.mark.parametrize("starttls", [False, True])
@pytest.mark.parametrize("flaw", [{"trusted": False}, {"issued_to": "127.0.0.2"}])
async def test_a_wrong_certificate_gets_no_password(secured, driver, starttls, flaw):
    with secured(starttls=starttls, **flaw) as server, pytest.raises(NeedsOperator, match="not trusted"):
        await driver(server).poll()
    assert not any(PASSWORD in command for command in server.commands)


@pytest.mark.parametrize(("keys", "message"), [({}, "does not use TLS"), ({"tls": "STARTTLS"}, "not offer")])
async def test_a_server_without_tls_gets_no_password_unless_tls_is_false(server, driver, keys, message):
    del server.table["tls"]
    with pytest.raises(NeedsOperator, match=message):
        await driver(server, **keys).poll()
    assert not any(PASSWORD in command for command in server.commands)


@pytest.mark.parametrize(
    "keys",
    [
        {"host": "imap.acme.example:993"},
        {"host": "imaps://imap.acme.example"},
        {"tls": "ssl"},
        {"folders": []},
        {"addresses": "The Owner"},
    ],
)
def test_a_wrong_key_is_named(tmp_path, keys):
    with pytest.raises(ValidationError) as error:
        Driver({"kind": "imap", "host": "::1", "user": "a", "password": "b"} | keys, folder=tmp_path)
    assert [problem["loc"][0] for problem in error.value.errors()] == list(keys)
