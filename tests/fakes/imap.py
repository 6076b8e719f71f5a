"""pymap, a real IMAP server, on a thread of its own, with faults that can be switched on."""

import asyncio
import re
import socket
import threading
from argparse import Namespace
from contextlib import suppress
from email.utils import format_datetime
from itertools import count

from imapclient import IMAPClient
from proxyprotocol.sock import SocketInfoLocal
from pymap.backend.dict import Config, DictBackend, Login
from pymap.imap import IMAPServer
from pysasl.hashing import BuiltinHash

from tests.fakes.server import HANG, RESET

OWNER, PASSWORD = "owner@acme.example", "dummy-imap-password"


class FakeImap:
    """`faults` maps a pattern for a command to HANG, RESET or an answer, in which TAG stands for the tag.

    A function in its place returns one of those, or None to let the command through.
    The greeting is the answer to the command "CONNECT". `rewrite` edits what the server sends.
    `tls` is a server context, used from the start unless `starttls` is set.
    """

    def __init__(self, clock, *, user=OWNER, password=PASSWORD, tls=None, starttls=False):
        self.commands, self.faults, self.rewrite = [], {}, None
        self.open_connections = 0
        self._clock, self._numbers = clock, count(1)
        self._tls = None if starttls else tls
        self._socket = socket.create_server(("127.0.0.1", 0))
        port = self._socket.getsockname()[1]
        self.table = {"kind": "imap", "host": "127.0.0.1", "port": port, "user": user, "password": password}
        self.table["tls"] = "starttls" if starttls else bool(tls)
        self._config = _Config(
            Namespace(proxy_protocol=None),
            host=None,
            port=port,
            demo_data=False,
            demo_user=user,
            demo_password=password,
            hash_context=BuiltinHash(rounds=1),
            invalid_user_sleep=0,
            tls_enabled=starttls,
            ssl_context=tls,
        )
        self._ready = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._ready.wait(30)
        self.owner = IMAPClient("127.0.0.1", self._owner_port, ssl=False, timeout=30)
        """The owner's mail program, which no fault reaches."""
        self.owner.plain_login(self.table["user"], self.table["password"])
        return self

    def __exit__(self, *_):
        self.owner.logout()
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    def mail(self, text, **headers):
        number = next(self._numbers)
        defaults = {
            "From": "A Colleague <colleague@acme.example>",
            "To": OWNER,
            "Subject": f"Question {number}",
            "Date": format_datetime(self._clock()),
            "Message_ID": f"<{number}@acme.example>",
        }
        lines = (
            f"{name.replace('_', '-')}: {value}" for name, value in (defaults | headers).items() if value
        )
        return "\r\n".join([*lines, "", text, ""]).encode()

    def deliver(self, text, folder="INBOX", *, flags=(), at=None, **headers):
        """Takes a body or a whole message, and returns its UID."""
        raw = text if isinstance(text, bytes) else self.mail(text, **headers)
        reply = self.owner.append(folder, raw, flags, at or self._clock())
        return int(re.search(rb"APPENDUID \d+ (\d+)", reply)[1])

    def delete(self, uid, folder="INBOX"):
        self.owner.select_folder(folder)
        self.owner.delete_messages([uid])
        self.owner.close_folder()

    def recreate(self, folder):
        self.owner.delete_folder(folder)
        self.owner.create_folder(folder)

    async def _serve(self):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        login = Login(self._config)
        await DictBackend._add_demo_user(self._config, login)
        pymap = IMAPServer(login, self._config)

        async def plain(reader, writer):
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(asyncio.CancelledError):
                await pymap(reader, writer, SocketInfoLocal(writer))

        async def faulty(reader, writer):
            self.open_connections += 1
            line = _Line(self, reader, writer)
            with suppress(EOFError, OSError, asyncio.CancelledError):
                if await line.passes(b"* CONNECT"):
                    await plain(line, line)
                else:
                    await reader.read(1)
            writer.close()
            self.open_connections -= 1

        servers = [
            await asyncio.start_server(plain, "127.0.0.1", 0),
            await asyncio.start_server(faulty, sock=self._socket, ssl=self._tls),
        ]
        self._owner_port = servers[0].sockets[0].getsockname()[1]
        self._ready.set()
        await self._closing.wait()
        for server in servers:
            server.close()


class _Config(Config):
    greeting = b"Ready"  # pymap's own looks this machine's name up


class _Line:
    """Stands between pymap and a client, as both its reader and its writer."""

    def __init__(self, fake, reader, writer):
        self._fake, self._reader, self._writer = fake, reader, writer
        self._unsent = b""

    def __getattr__(self, name):
        return getattr(self._reader if name.startswith("read") else self._writer, name)

    async def readline(self):
        while (line := await self._reader.readline()) and not await self.passes(line):
            pass
        return line

    async def passes(self, line):
        tag, _, command = line.strip().partition(b" ")
        self._fake.commands.append(command := command.decode())
        faults = (fault for pattern, fault in self._fake.faults.items() if re.search(pattern, command))
        fault = next(faults, None)
        if (fault := fault() if callable(fault) else fault) is None:
            return True
        if fault is HANG:
            await self._reader.read()
        if fault in (HANG, RESET):
            self._writer.transport.abort()
            raise EOFError
        self._writer.write(fault.replace(b"TAG", tag) + b"\r\n")
        if fault.startswith(b"* BYE"):
            raise EOFError
        return False

    def write(self, data):
        self._unsent += bytes(data)

    async def drain(self):
        data, self._unsent = self._unsent, b""
        self._writer.write(self._fake.rewrite(data) if self._fake.rewrite else data)
        await self._writer.drain()
