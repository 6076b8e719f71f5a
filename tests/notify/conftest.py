import gzip
import threading
import tracemalloc
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from heartbeatd.base.units import MIB
from tests.fakes.phone import FakePhone

_FLOOD_MIB = 64


@pytest.fixture
def phone():
    with FakePhone() as phone:
        yield phone


@pytest.fixture(scope="session")
def gzip_bomb():
    return gzip.compress(bytes(_FLOOD_MIB * MIB))


@pytest.fixture(params=["streamed", "gzipped"])
def flood(request, gzip_bomb):
    """Starts a server that answers with a huge body of no stated length, and returns its URL."""
    gzipped = request.param == "gzipped"
    pieces = [gzip_bomb] if gzipped else [bytes(MIB)] * _FLOOD_MIB

    def start(status=200, headers=()):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                self.send_response_only(status)
                for header in dict(
                    headers, **{"Content-Encoding": "gzip" if gzipped else "identity"}
                ).items():
                    self.send_header(*header)
                self.end_headers()
                with suppress(OSError):  # the client hung up
                    self.wfile.writelines(pieces)

            do_POST = do_GET

        server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    with ExitStack() as servers:
        yield start


@pytest.fixture
def little_memory():
    @contextmanager
    def measured():
        tracemalloc.start()
        try:
            yield
            assert tracemalloc.get_traced_memory()[1] < _FLOOD_MIB * MIB / 4
        finally:
            tracemalloc.stop()

    return measured
