import pytest

from heartbeatd.base.clock import Clock
from tests.setup.conftest import configured, logging_restored  # noqa: F401 (fixtures)


@pytest.fixture(autouse=True)
def meanwhile(monkeypatch):
    """Functions to call in place of the pause between the two runs. Each is given its length."""
    events = []

    async def sleep(_, seconds):
        for event in events:
            event(seconds)

    monkeypatch.setattr(Clock, "sleep", sleep)
    return events
