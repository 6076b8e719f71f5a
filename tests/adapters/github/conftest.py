import pytest

from tests.support.driver import Clock, Driver
from tests.worlds.github import World


@pytest.fixture
def world(tmp_path):
    with World(tmp_path, Clock()) as world:
        yield world


@pytest.fixture
def github(world):
    return world.server


@pytest.fixture
def keys():
    return {}


@pytest.fixture
def driver(world, keys, tmp_path):
    def build(more=None, **options):
        table = world.table | keys | (more or {})
        return Driver(table, folder=tmp_path, clock=world.server.clock, **options)

    return build


@pytest.fixture
async def source(github, driver):
    github.open_issue("old")
    source = driver()
    await source.poll()
    github.clock.advance(seconds=5)
    github.statuses.clear()
    return source
