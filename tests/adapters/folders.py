"""What the tests of the `files` source share."""

import os

from tests.support.driver import Driver


def mail(word):
    return f"From: a@acme.example\nSubject: {word}\nMessage-ID: <{word}@acme.example>\n\nAbout {word}.\n"


def write(path, content, mtime=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if mtime is not None:
        os.utime(path, (mtime, mtime))
    return path


def driver(path, glob=None, **context):
    table = {"kind": "files", "path": str(path)} | ({"glob": glob} if glob is not None else {})
    return Driver(table, folder=path.parent, **context)


async def watching(path, glob=None):
    source = driver(path, glob)
    assert await source.poll() == []
    return source
