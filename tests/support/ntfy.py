"""A real ntfy server on loopback, with its stock limits on messages."""

import itertools
import json
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.programs import require
from tests.web.site import free_port


class Topic:
    def __init__(self, client, name):
        self._client, self.name = client, name
        self.url = f"{client.base_url}".rstrip("/") + f"/{name}"
        self.apprise_url = self.url.replace("http://", "ntfy://") + "?mode=private"

    def messages(self):
        """What a subscriber gets, oldest first, in ntfy's own JSON."""
        reply = self._client.get(f"/{self.name}/json", params={"poll": 1}).raise_for_status()
        return [json.loads(line) for line in reply.content.splitlines()]

    def texts(self):
        return [f"{message.get('title', '')}\n{message['message']}" for message in self.messages()]


@contextmanager
def serve(folder, *options, port=None):
    """Yield a function that makes a new topic. `options` go to `ntfy serve`."""
    address, config, numbers = f"127.0.0.1:{port or free_port()}", folder / "server.yml", itertools.count()
    config.touch()
    command = [require("ntfy"), "serve", "-c", config, "--listen-http", address]
    command += ["--visitor-request-limit-exempt-hosts", "127.0.0.1", "--log-level", "error", *options]
    with (
        subprocess.Popen(command) as server,
        httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as client,
    ):
        try:
            _wait_until_up(server, client)
            yield lambda: Topic(client, f"dummy-topic-{next(numbers)}")
        finally:
            server.kill()


def _wait_until_up(server, client):
    deadline = time.monotonic() + 60
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            client.get("/v1/health")
            return
        time.sleep(0.05)
    raise AssertionError("ntfy did not start")
