"""A personal Microsoft account."""

from tests.fakes.graph import FakeGraph
from tests.worlds import ServedWorld


class World(ServedWorld):
    def __init__(self, folder, clock):
        self.server = FakeGraph(clock)
        self.table = self.server.source_table(folder)
        self.calendar_table = self.table | {"watch": "calendar"}

    def publish(self, marker):
        self.server.deliver(f"Could you look at {marker} today?")

    def schedule(self, title, start, place="", declined=False, daily=False):
        reply = {"response": "declined" if declined else "notResponded"}
        self.server.invite(
            title, start, every=int(daily), location={"displayName": place}, responseStatus=reply
        )

    def revoke(self):
        self.server.refusal = "AADSTS50173"

    def restore(self):
        self.server.refusal = None
