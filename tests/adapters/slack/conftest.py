from contextlib import AsyncExitStack

import pytest

from tests.support.driver import Clock, Driver
from tests.worlds.slack import World


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def world(tmp_path, clock):
    with World(tmp_path, clock) as world:
        yield world


@pytest.fixture
def slack(world):
    return world.server


@pytest.fixture
async def start(world, tmp_path, clock):
    """Makes a source and takes its baseline."""
    async with AsyncExitStack() as sources:

        async def start(clock=clock, thorough=False, backfill_since=None, **keys):
            driver = Driver(
                world.table | keys,
                folder=tmp_path,
                clock=clock,
                thorough=thorough,
                backfill_since=backfill_since,
            )
            await sources.enter_async_context(driver)
            await driver.poll(after=1)
            return driver

        yield start


@pytest.fixture
async def source(start):
    return await start()
