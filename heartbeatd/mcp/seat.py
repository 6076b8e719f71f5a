"""Opens the database for one seat's agent, with the confinement that `dashboard --seat` has."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection

from heartbeatd.actions import ActionError
from heartbeatd.config.load import load_config
from heartbeatd.config.model import Config
from heartbeatd.domain import QueuedItem
from heartbeatd.store import access, configs, queue
from heartbeatd.store.browse import seat_names
from heartbeatd.store.confinement import open_for_seat, writing_as
from heartbeatd.store.database import open_for_command, transaction


class ServedSeat:
    """Each call opens its own connection, so the server outlives restarts and reloads of the daemon."""

    def __init__(self, name: str, config_path: Path, state_dir: Path, changed: Callable[[], bool]) -> None:
        """`changed` tells the daemon of a write, and returns whether it is running."""
        self.name, self.state_dir, self.changed = name, state_dir, changed
        self._config_path = config_path
        self._loaded: tuple[int, Config] | None = None

    def access(self) -> access.Access:
        with open_for_command(self.state_dir) as db:
            found = self.name in seat_names(db) and access.load(db, self.name)
        if not found:
            raise ActionError(f"heartbeatd has not been started with the seat {self.name}; tell the owner")
        return found

    def config(self) -> Config:
        """Return the config, which is loaded again once the daemon has accepted another."""
        with open_for_command(self.state_dir) as db:
            version = configs.latest(db)
        if not self._loaded or self._loaded[0] != version:
            self._loaded = version, load_config(self._config_path, adapters=False)
        return self._loaded[1]

    @contextmanager
    def reading(self, *, to_count: bool = False) -> Iterator[Connection]:
        """Yield the seat's rows. The items that no model may read are there only `to_count` them."""
        self.access()
        with open_for_seat(self.state_dir, self.name, for_agent=not to_count) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Yield a transaction that changes only this seat. It can read all, so check ids with `item`."""
        self.access()
        with open_for_command(self.state_dir) as db, transaction(db), writing_as(db, self.name):
            yield db

    def item(self, id: int) -> QueuedItem:
        """Return an item. An unknown one, another seat's and a withheld one are refused alike."""
        with self.reading() as db:
            if found := 0 < id < 2**63 and queue.get(db, id):
                return found
        raise no_such_item(id)


def no_such_item(id: int) -> ActionError:
    return ActionError(f"there is no item {id} that you may read; search_items lists them")
