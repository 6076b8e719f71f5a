"""A JSON list of rows behind a token."""

from itertools import count

from tests.fakes.web import FakeWeb
from tests.worlds import ServedWorld

TOKEN = "Bearer dummy-web-token"


class World(ServedWorld):
    def __init__(self, folder, clock):
        self.server = FakeWeb()
        self.table = {
            "kind": "http",
            "url": f"{self.server.url}/tickets",
            "headers": {"Authorization": TOKEN},
            "rows": "tickets",
            "id": "id",
        }
        self._rows = []
        self._numbers = count(1)
        self.server.serve({"tickets": []})
        self.restore()

    def publish(self, marker):
        row = {"id": next(self._numbers), "subject": "A ticket", "from": "customer@acme.example"}
        self._rows.append(row | {"text": marker})
        self.server.serve({"tickets": self._rows})

    def keep_newest(self, count):
        del self._rows[:-count]
        self.server.serve({"tickets": self._rows})

    def revoke(self):
        self.server.token = "Bearer another-dummy-token"

    def restore(self):
        self.server.token = TOKEN
