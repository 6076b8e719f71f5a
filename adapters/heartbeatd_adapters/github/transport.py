"""The connection under PyGithub. Its own would give every source a pool and a TLS context."""

from collections.abc import ItemsView

import urllib3
from github.Requester import HTTPSRequestsConnectionClass, RequestsResponse

from heartbeatd.adapter import MIB, Lasting, Transient

_MAX_HOPS = 5
_MAX_MEGABYTES = 32


class _Reply(RequestsResponse):
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self.status = response.status
        self._headers = dict(response.headers)
        limit = _MAX_MEGABYTES * MIB
        self._body = bytearray()
        for chunk in response.stream(2**16):
            self._body += chunk
            if len(self._body) > limit:
                response.close()
                response.release_conn()
                raise Lasting(f"GitHub's reply is over {_MAX_MEGABYTES} MB; check `base_url`")

    def getheaders(self) -> ItemsView[str, str]:
        return self._headers.items()

    def read(self) -> str:
        return self._body.decode(errors="replace")


class Connection(HTTPSRequestsConnectionClass):
    """Carries one request and its redirects, to `origin` and nowhere else."""

    def __init__(self, origin: str, pools: urllib3.PoolManager, timeout: float) -> None:
        self._origin = origin
        self._pools = pools
        self._timeout = timeout
        self._hops = 0

    def getresponse(self) -> RequestsResponse:
        self._hops += 1
        if self._hops > _MAX_HOPS:
            raise Lasting("GitHub redirects in a circle; check `base_url`")
        response = self._pools.urlopen(
            self.verb,
            f"{self._origin}/{self.url.removeprefix('/')}",
            headers={**self.headers, "Accept-Encoding": "gzip"},
            timeout=self._timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        reply = _Reply(response)
        if reply.status == 202:  # PyGithub would sleep and ask again without end
            raise Transient("GitHub is still preparing its answer; it will be asked again")
        return reply
