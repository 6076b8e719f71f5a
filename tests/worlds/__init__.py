"""One small world per source kind, for the contract suite, the end-to-end test and the benchmarks.

`tests/worlds/KIND.py` defines `World(folder, clock)`, a context manager with:

- `table`: the source's TOML table as a dict, `kind` included
- `server`: its `FakeServer`, or None if it has none
- `publish(marker)`: make one thing happen, from a person, with `marker` in its text and not in its subject
- `revoke()` and `restore()`: break the source in a way that only its owner can fix, and fix it
- `keep_newest(count)`, if the source lists all that it holds at each poll: let the older things go
- `calendar_table` and `schedule(title, start, place, declined, daily)`, if it has a calendar
"""

from importlib import import_module


class ServedWorld:
    """Runs its `server` for as long as it is entered."""

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *error):
        self.server.__exit__(*error)


def world(kind, folder, clock):
    return import_module(f"{__name__}.{kind}").World(folder, clock)
