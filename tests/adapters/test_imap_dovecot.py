"""The `imap` source on a real Dovecot, over TLS with a private authority."""

import ssl
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from imapclient import IMAPClient

from heartbeatd.adapter import NeedsOperator
from tests.support import dovecot
from tests.support.driver import Clock, Driver, texts


@pytest.fixture(scope="module")
def server():
    with dovecot.serve() as server:
        yield server


@pytest.fixture
def user():
    return f"{uuid4().hex}@acme.example"


@pytest.fixture
def owner(server, user):
    """The owner's mail program."""
    context = ssl.create_default_context(cafile=server.ca_file)
    with IMAPClient("127.0.0.1", server.tls_port, ssl_context=context, timeout=60) as client:
        client.login(user, dovecot.PASSWORD)
        for folder in ("Büro", "Junk"):
            client.create_folder(folder)
        yield client


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def deliver(owner, user, clock):
    def deliver(text, folder="INBOX"):
        headers = f"From: dana@acme.example\nTo: {user}\nSubject: Hello\nMessage-ID: <{uuid4()}@acme.example>"
        owner.append(folder, f"{headers}\n\n{text}\n", msg_time=max(clock(), datetime.now(UTC)))

    return deliver


@pytest.fixture
def watch(server, user, clock, tmp_path):
    table = {"kind": "imap", "host": "127.0.0.1", "port": server.tls_port, "ca_file": server.ca_file}
    table |= {"user": user, "password": dovecot.PASSWORD}
    return lambda **keys: Driver(table | keys, folder=tmp_path, clock=clock)


def move_all(owner, origin, destination):
    owner.select_folder(origin)
    owner.move(owner.search(), destination)


@pytest.mark.parametrize("starttls", [False, True])
async def test_a_new_mail_arrives_once_and_stays_unread(server, owner, deliver, watch, starttls):
    deliver("old")
    source = watch(port=server.starttls_port, tls="starttls") if starttls else watch()
    assert await source.poll() == []
    deliver("news")
    (item,) = await source.poll()
    assert (item.text, item.sender, item.subject) == ("news", "dana@acme.example", "Hello")
    await source.restart()
    await source.poll()
    assert source.emitted == [item] and source.problem is None
    owner.select_folder("INBOX", readonly=True)
    assert len(owner.search("UNSEEN")) == 2


async def test_a_move_between_watched_folders_is_no_news_and_a_move_into_one_is(owner, deliver, watch):
    source = watch(folders=["INBOX", "Büro"])
    await source.poll()
    deliver("filed")
    deliver("rescued", "Junk")
    assert texts(await source.poll()) == ["filed"]
    move_all(owner, "INBOX", "Büro")
    assert await source.poll() == []
    move_all(owner, "Junk", "INBOX")
    assert texts(await source.poll()) == ["rescued"]


async def test_a_folder_that_is_made_anew_loses_no_mail(owner, deliver, watch):
    deliver("old", "Büro")
    source = watch(folders="Büro")
    await source.poll()
    owner.delete_folder("Büro")
    owner.create_folder("Büro")
    deliver("news", "Büro")
    assert texts(await source.poll()) == ["news"]


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"ca_file": None}, r"certificate of 127.0.0.1 is not trusted.*`ca_file`"),
        ({"password": "wrong"}, "refused the sign-in"),
    ],
)
async def test_a_refusal_says_what_to_fix(watch, keys, says):
    with pytest.raises(NeedsOperator, match=says):
        await watch(**keys).poll()
