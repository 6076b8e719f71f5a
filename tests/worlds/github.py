from tests.fakes.github import TOKEN, FakeGitHub
from tests.worlds import ServedWorld

NOTIFIED, WATCHED = {"repos": []}, {"notifications": False}
"""Keys that leave news one route alone."""


class World(ServedWorld):
    """Each piece of news is an issue, seen both as a notification and in a watched repository."""

    def __init__(self, folder, clock):
        self.server = FakeGitHub(clock)
        self.table = {"kind": "github", "token": TOKEN, "repos": ["acme/api"], "base_url": self.server.api}

    def publish(self, marker):
        with self.server.lock:
            self.server.open_issue(f"Could you look at {marker} today?")

    def revoke(self):
        self._tokens, self.server.tokens = self.server.tokens, {}

    def restore(self):
        self.server.tokens = self._tokens
