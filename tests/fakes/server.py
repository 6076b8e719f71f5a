"""The loopback HTTP server under every fake."""

import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit
from weakref import WeakSet


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: Message
    body: bytes

    def param(self, name, default=None):
        return self.query.get(name, [default])[0]

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    """A body that is not text or bytes is sent as JSON."""

    body: object = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


HANG = object()
RESET = object()
LOGIN_PAGE = Response(
    "<html><body>Sign in to the network</body></html>", headers={"Content-Type": "text/html"}
)
CUT_OFF = Response('{"ok": true, "items": [{"id', headers={"Content-Type": "application/json"})


class FakeServer:
    """Subclasses write `handle`, which runs for one request at a time.

    Responses (or HANG, RESET) put in `faults` answer the next requests, where None lets one through.
    `outage` answers all.
    """

    def __init__(self):
        self.requests = []
        self.faults = deque()
        self.outage = None
        self.lock = threading.RLock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake, self._server.connections = self, WeakSet()
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def handle(self, request):
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections:  # a shared pool would carry one into the next test
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _answer(self, request):
        with self.lock:
            self.requests.append(request)
            response = self.outage or (self.faults and self.faults.popleft()) or self.handle(request)
        if response is HANG:
            self._closing.wait()
            return RESET
        return response


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        query = parse_qs(url.query, keep_blank_values=True)
        response = self.server.fake._answer(Request(self.command, url.path, query, self.headers, body))
        if response is RESET:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        body, headers = response.body, dict(response.headers)
        if not isinstance(body, str | bytes):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json; charset=utf-8")
        body = body.encode() if isinstance(body, str) else body
        self.send_response(response.status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def handle(self):
        with suppress(OSError):  # the client hung up
            super().handle()

    def log_message(self, *_):
        pass
