"""An RSS feed behind a token."""

from itertools import count

from tests.fakes.feed import FakeFeed, entry
from tests.worlds import ServedWorld

TOKEN = "Bearer dummy-feed-token"


class World(ServedWorld):
    def __init__(self, folder, clock):
        self.server = FakeFeed()
        self.table = self.server.table | {"headers": {"Authorization": TOKEN}}
        self._clock = clock
        self._numbers = count(1)
        self.restore()

    def publish(self, marker):
        number = next(self._numbers)
        self.server.add(entry(f"post-{number}", f"Post {number}", marker, f"/{number}", self._clock()))

    def keep_newest(self, count):
        self.server.show(*self.server.entries[:count])

    def revoke(self):
        self.server.token = "Bearer another-dummy-token"

    def restore(self):
        self.server.token = TOKEN
