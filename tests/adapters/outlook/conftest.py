import socket

import pytest

from tests.fakes.graph import FakeGraph
from tests.support.driver import Clock, Driver


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """msal can look for other hosts by itself, so fail before any name is resolved."""
    resolve = socket.getaddrinfo

    def checked(host, *args, **options):
        assert host in ("127.0.0.1", b"127.0.0.1")
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)


@pytest.fixture
def graph():
    with FakeGraph(Clock()) as graph:
        yield graph


@pytest.fixture
def table(graph, tmp_path):
    return graph.source_table(tmp_path)


@pytest.fixture
async def unstarted(graph, table, tmp_path):
    async with Driver(table, folder=tmp_path, clock=graph.clock) as source:
        yield source


@pytest.fixture
async def source(unstarted):
    await unstarted.poll()
    return unstarted
