"""The web server on a rig's pipeline, with a client for it."""

import socket
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import httpx
from selectolax.lexbor import LexborHTMLParser

from heartbeatd.web.server import serving

BROWSER = {"Accept": "text/html"}


def free_port():
    """Return a port that the kernel gives to nobody else for a minute, although a server can bind it.

    A port that is only probed and closed can go to a parallel test first. This one is left in TIME_WAIT.
    """
    with (
        socket.create_server(("127.0.0.1", 0), reuse_port=True) as probe,
        socket.create_connection(probe.getsockname()) as client,
    ):
        probe.accept()[0].close()
        client.recv(1)
        return probe.getsockname()[1]


def dom(response):
    return LexborHTMLParser(response.text)


def words(response, selector="main"):
    return " ".join(" ".join(node.text(separator=" ") for node in dom(response).css(selector)).split())


class Site:
    def __init__(self, rig):
        self.rig, self.port, self._stack = rig, free_port(), AsyncExitStack()
        self.url = f"http://127.0.0.1:{self.port}"
        self.stranger = self.owner = None

    async def start(self, daemon=None, **tables):
        """`owner` is then signed in, and `stranger` is not."""
        await self.rig.start(daemon={"listen": self.port, **(daemon or {})}, **tables)
        pipeline = self.rig.pipeline
        await self._stack.enter_async_context(serving(pipeline, pipeline.runtime.config.daemon.listen))
        self.stranger = await self.client()
        self.owner = await self.client(headers=BROWSER | {"Origin": self.url}, follow_redirects=True)
        await self.owner.get(f"/login?{urlsplit(self.link()).query}")

    def link(self, *args):
        return self.rig.cli("dashboard", *args).out.strip()

    async def item(self, text="hello", **fields):
        """Publishes one and lets it run its course. Returns its page's path."""
        self.rig.publish(text, **fields)
        await self.rig.run("3m")
        return f"/items/{self.rig.logged('verdict')[-1]['item']}"

    async def aclose(self):
        await self._stack.aclose()

    async def client(self, **options):
        client = httpx.AsyncClient(base_url=self.url, verify=False, trust_env=False, timeout=60, **options)
        return await self._stack.enter_async_context(client)
