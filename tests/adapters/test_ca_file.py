"""Every source that connects to a server honours `ca_file`, over real TLS. PostgreSQL is in test_sql.py."""

import ssl
from functools import partial

import pytest
import tomlkit

from heartbeatd.adapter import NeedsOperator, NetworkSettings
from heartbeatd.config.kinds import adapter_type
from tests.adapters.test_contract import KINDS
from tests.fakes.imap import FakeImap
from tests.fakes.server import FakeServer
from tests.fakes.tls import issue
from tests.fakes.web import FakeWeb
from tests.support.cli import heartbeatd
from tests.support.driver import Clock, Driver, failure_of
from tests.worlds import world as make_world

CONNECTING = [kind for kind in KINDS if kind not in ("command", "files", "sql")]
every_kind = pytest.mark.parametrize("kind", CONNECTING)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """The context with which every fake now serves. Its authority is in ca.pem."""
    context, plain = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), FakeServer.__init__
    context.load_cert_chain(issue(tmp_path)[1])

    def secure(fake):
        plain(fake)
        fake._server.socket = context.wrap_socket(fake._server.socket, server_side=True)
        fake.url = fake.url.replace("http:", "https:")

    monkeypatch.setattr(FakeServer, "__init__", secure)
    monkeypatch.setattr("tests.worlds.imap.FakeImap", partial(FakeImap, tls=context))
    return context


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def world(kind, tls, tmp_path, clock):
    with make_world(kind, tmp_path, clock) as world:
        yield world


@pytest.fixture
def source(world, tmp_path, clock):
    return lambda **keys: Driver(world.table | keys, folder=tmp_path, clock=clock)


@every_kind
async def test_the_file_is_trusted_by_its_source_and_by_no_other(world, source, tmp_path):
    issue(tmp_path / "other")
    async with source(ca_file="ca.pem") as trusting:
        await trusting.poll()
        world.publish("first-news")
        assert ["first-news" in item.text for item in await trusting.poll()] == [True]
        for keys in ({}, {"ca_file": "other/ca.pem"}):  # while the first one's connection is open
            async with source(**keys) as other:
                message = str(await failure_of(other))
            assert "is not trusted (unable to get local issuer" in message and "`ca_file`" in message
            assert other.settings.identity() == trusting.settings.identity()


@every_kind
@pytest.mark.parametrize(
    ("flaw", "why"), [({"days": -1}, "has expired"), ({"address": "127.0.0.2"}, "mismatch")]
)
async def test_the_date_and_the_name_are_still_checked(world, source, tls, tmp_path, flaw, why):
    tls.load_cert_chain(issue(tmp_path, **flaw)[1])
    async with source(ca_file="ca.pem") as doubting:
        assert why in str(await failure_of(doubting))
    assert not (world.server and world.server.requests)


@every_kind
async def test_a_bad_file_is_explained_and_its_fix_needs_no_restart(source, tmp_path):
    file = tmp_path / "mine.pem"
    async with source(ca_file="mine.pem") as source:
        with pytest.raises(NeedsOperator, match=r"mine.pem \(No such file.*`ca_file`"):
            await source.poll()
        for content in (b"", b"\x30\x82 not PEM"):
            file.write_bytes(content)
            with pytest.raises(NeedsOperator, match=r"not a file of PEM certificates.*`ca_file`"):
                await source.poll()
        file.write_bytes(issue(tmp_path / "other")[0].read_bytes())
        assert "is not trusted" in str(await failure_of(source))
        file.write_bytes(file.read_bytes() + (tmp_path / "ca.pem").read_bytes())
        assert await failure_of(source) is None


async def test_a_site_check_trusts_the_file_and_a_bad_file_is_no_outage(tls, tmp_path):
    with FakeWeb() as site:
        site.serve("Welcome")

        def check(**keys):
            return Driver({"kind": "http", "url": site.url, "expect_status": 200} | keys, folder=tmp_path)

        async with (
            check(ca_file="ca.pem") as trusting,
            check() as doubting,
            check(ca_file="no.pem") as broken,
        ):
            for _ in range(2):
                await trusting.poll()
                await doubting.poll()
                assert "correct `ca_file`" in str(await failure_of(broken))
    assert trusting.items == broken.items == []
    assert "is not trusted" in doubting.items[0].text and "`ca_file`" in doubting.items[0].text


async def test_a_mail_server_is_not_offered_the_protocol_of_an_http_source(tls, tmp_path, clock):
    tls.set_alpn_protocols(["http/1.1"])
    connections = []
    tls.sni_callback = lambda connection, *_: connections.append(connection)
    for kind in ("http", "imap"):
        with make_world(kind, tmp_path, clock) as world:
            async with Driver(world.table | {"ca_file": "ca.pem"}, folder=tmp_path, clock=clock) as source:
                await source.poll()
                assert connections[-1].selected_alpn_protocol() == ("http/1.1" if kind == "http" else None)


@pytest.mark.parametrize(("file", "says"), [("no.pem", "is missing"), ("config.toml", "PEM"), (".", "PEM")])
def test_check_finds_a_bad_file_without_the_network(tmp_path, file, says):
    table = {"kind": "http", "url": "https://127.0.0.1:9", "ca_file": file}
    (config := tmp_path / "config.toml").write_text(tomlkit.dumps({"sources": {"site": table}}))
    assert says in heartbeatd("check", "--json", "-c", config).out


@pytest.mark.parametrize("kind", ["command", "files", "webhook"])
def test_a_source_that_connects_to_nothing_has_no_such_key(kind):
    assert not issubclass(adapter_type(kind).settings_type, NetworkSettings)
