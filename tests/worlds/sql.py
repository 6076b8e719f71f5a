"""A table of tickets in an SQLite file."""

import sqlite3
from contextlib import closing


def execute(file, statement, rows=((),)):
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        for row in rows:
            db.execute(statement, row)


class World:
    server = None

    def __init__(self, folder, clock):
        self._file, self._away = folder / "tickets.db", folder / "tickets.away"
        self.table = {"kind": "sql", "url": f"sqlite:///{self._file}", "id": "id"}
        self.table["query"] = 'SELECT id, subject, sender AS "from", text FROM tickets'

    def __enter__(self):
        execute(self._file, "CREATE TABLE tickets (id INTEGER PRIMARY KEY, subject, sender, text)")
        return self

    def __exit__(self, *_):
        pass

    def publish(self, marker):
        insert = "INSERT INTO tickets VALUES (NULL, 'A ticket', 'customer@acme.example', ?)"
        execute(self._file, insert, [(marker,)])

    def keep_newest(self, count):
        execute(self._file, "DELETE FROM tickets WHERE id <= (SELECT max(id) FROM tickets) - ?", [(count,)])

    def revoke(self):
        self._file.rename(self._away)

    def restore(self):
        self._away.rename(self._file)
