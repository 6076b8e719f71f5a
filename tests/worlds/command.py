"""A script that prints a file of JSON lines."""

import json


class World:
    server = None

    def __init__(self, folder, clock):
        self._rows = folder / "tickets.jsonl"
        self._script = folder / "list-tickets"
        self._count = 0
        self.table = {"kind": "command", "command": [str(self._script), str(self._rows)]}
        self.table |= {"format": "jsonl", "id": "id"}

    def __enter__(self):
        self._rows.touch()
        self._script.write_text('#!/bin/sh\nexec cat "$1"\n')
        self.restore()
        return self

    def __exit__(self, *_):
        pass

    def publish(self, marker):
        self._count += 1
        row = {"id": self._count, "subject": "A ticket", "from": "customer@acme.example", "text": marker}
        self._write(self._rows.read_text() + json.dumps(row) + "\n")

    def keep_newest(self, count):
        self._write("".join(self._rows.read_text().splitlines(keepends=True)[-count:]))

    def _write(self, text):
        draft = self._rows.with_suffix(".draft")  # a poll must not see half a line
        draft.write_text(text)
        draft.replace(self._rows)

    def revoke(self):
        self._script.chmod(0o644)

    def restore(self):
        self._script.chmod(0o755)
