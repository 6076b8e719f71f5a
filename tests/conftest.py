import gc
import inspect
import os
from contextlib import aclosing
from functools import cache

import pytest
import structlog
from structlog.testing import capture_logs

from tests.fakes.contracts import breaches
from tests.fakes.messages import FakeMessages
from tests.fakes.server import FakeServer
from tests.support import ntfy
from tests.support.rig import Rig

LAUNCHERS = (
    "subprocess",
    "playwright",
    "benchmarks.faults",
    "tests.fakes.imap",
    "tests.support.alertmanager",
    "tests.support.dovecot",
    "tests.support.ntfy",
    "tests.web.site",
    "tests.worlds",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark a test `slow` if it, or one of its fixtures, uses a process, a browser or a server."""
    for item in items:
        fixtures = [definitions[-1].func for definitions in item._fixtureinfo.name2fixturedefs.values()]
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if any(map(is_slow, [item.function, *fixtures, *filter(is_code, values)])):
            item.add_marker("slow")


def pytest_collection_finish():
    """Spare the collector the loaded modules, as the daemon does."""
    gc.freeze()
    gc.set_threshold(10_000)


def is_code(thing):
    return inspect.isfunction(thing) or inspect.isclass(thing) or inspect.ismodule(thing)


def names_in(code):
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from names_in(inner)


@cache
def is_slow(start):
    """Follow the global names that a function uses, through the tests' own helpers, to a launcher.

    The fake Messages API does not count, because most tests of the pipeline need a model.
    A process that the product itself starts is not seen, so mark such a test by hand if it takes long.
    """
    found, seen = [start], set()
    while found:
        thing = inspect.unwrap(found.pop())
        if id(thing) in seen or thing is FakeMessages:
            continue
        seen.add(id(thing))
        module = thing.__name__ if inspect.ismodule(thing) else thing.__module__ or ""
        if module.startswith(LAUNCHERS) or (inspect.isclass(thing) and issubclass(thing, FakeServer)):
            return True
        if not module.startswith("tests."):
            continue
        if inspect.isclass(thing):
            found += filter(inspect.isfunction, vars(thing).values())
        elif inspect.isfunction(thing):
            found += filter(is_code, map(thing.__globals__.get, names_in(thing.__code__)))
    return False


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """No test may find a proxy, a model credential or the owner's files."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("ANTHROPIC", "OPENAI", "CLAUDE", "XDG_")):
            monkeypatch.delenv(name)
    for name in ("HEARTBEATD_CONFIG", "STATE_DIRECTORY", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def new_topic(tmp_path_factory):
    with ntfy.serve(tmp_path_factory.mktemp("ntfy")) as new_topic:
        yield new_topic


@pytest.fixture
def topic(new_topic):
    """An empty topic on a real ntfy server."""
    return new_topic()


@pytest.fixture(autouse=True)
def contracts_kept():
    """Fail a test in which an adapter or a fake departed from the service's own documents."""
    breaches.clear()
    yield
    assert sorted(set(breaches)) == []


@pytest.fixture
def logs():
    structlog.reset_defaults()  # an earlier test's command may have raised the level
    with capture_logs() as entries:
        yield entries


@pytest.fixture
async def rig(tmp_path, logs):
    async with aclosing(Rig(tmp_path, logs)) as rig:
        yield rig
