"""What the tests of the sources on a service share."""

from dataclasses import replace
from functools import partial

from heartbeatd.adapter import Failure
from tests.support import driver

TRIES = 4
"""How often a failing call is made in one poll."""


class Driver(driver.Driver):
    """A pause between two tries moves the clock, and takes no real time. `notices` holds those given."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.notices = []
        self._context = replace(self._context, sleep=self._sleep)

    async def poll_page(self):
        if not self._adapter:
            self._adapter = self._type(self.settings, self._context)
            self._adapter.changes = partial(self._noting, self._adapter.changes)
        return await super().poll_page()

    async def _noting(self, changes, cursor):
        result = await changes(cursor)
        self.notices += [result.notice] if result.notice else []
        return result

    async def _sleep(self, seconds):
        self.clock.advance(seconds=seconds)


def texts(items):
    return [item.text for item in items]


def sorted_texts(items):
    return sorted(text.strip() for text in texts(items))


async def failure_of(source):
    """Of the next poll, whether it fails whole or in part."""
    try:
        await source.poll()
    except Failure as failure:
        return failure
    return source.problem
