"""What the tests of the sources that watch content share."""

import json

from tests.support.driver import Driver


class Watch(Driver):
    """A command that prints whatever `see` is given."""

    def __init__(self, folder, backfill_since=None, **keys):
        super().__init__(self.table(keys), folder=folder, backfill_since=backfill_since)

    @staticmethod
    def table(keys):
        return {"kind": "command", "command": ["cat", "output"], **keys}

    async def see(self, output):
        (self.folder / "output").write_text(output if isinstance(output, str) else json.dumps(output))
        return await self.poll()

    async def edit(self, **keys):
        await self.restart(self.table(keys))


def changed(item):
    return [line for line in item.text.splitlines() if line[0] in "+-"]


def subjects(items):
    return [item.subject for item in items]
