"""The adapter verifies certificates against the machine's CAs."""

import pytest

from heartbeatd.adapter import Transient
from tests.fakes.github import TOKEN, FakeGitHub
from tests.fakes.tls import server_context
from tests.support.driver import Clock, Driver


@pytest.fixture
def github(tmp_path, monkeypatch, trusted, issued_to):
    context = server_context(path := tmp_path / "server.pem", issued_to)
    if trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
    github = FakeGitHub(Clock())
    github._server.socket = context.wrap_socket(github._server.socket, server_side=True)
    github.api = github.api.replace("http:", "https:")
    with github:
        yield github


@pytest.fixture
def source(github, tmp_path):
    table = {"kind": "github", "token": TOKEN, "base_url": github.api}
    return Driver(table, folder=tmp_path, clock=github.clock)


@pytest.mark.parametrize(("trusted", "issued_to"), [(True, "127.0.0.1")])
async def test_a_ca_that_the_machine_trusts_is_accepted(github, source):
    await source.poll()
    github.open_issue("news")
    assert [item.text for item in await source.poll()] == ["news"]


@pytest.mark.parametrize(("trusted", "issued_to"), [(False, "127.0.0.1"), (True, "127.0.0.2")])
async def test_a_wrong_certificate_gets_no_token(github, source):
    with pytest.raises(Transient, match="certificate of GitHub is not trusted"):
        await source.poll()
    assert github.requests == []
