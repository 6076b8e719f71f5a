"""Sets up PyGithub's connection, and stops the loops that PyGithub would never leave."""

import ssl
from urllib.parse import urlsplit

from github.Requester import HTTPRequestsConnectionClass, HTTPSRequestsConnectionClass
from requests import Response
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies

from heartbeatd.adapter import Lasting, Transient

Connection = HTTPRequestsConnectionClass | HTTPSRequestsConnectionClass

_MAX_REDIRECTS = 4
# All sources share one pool. A TLS connection for each would load the CAs again, at about 1 MB each.
_POOL = HTTPAdapter(pool_maxsize=128)


def connect(origin: str) -> Connection:
    """Create a connection to `origin` that trusts the machine's CAs and uses the environment's proxy."""
    url, trusted = urlsplit(origin), ssl.get_default_verify_paths()
    kind = HTTPSRequestsConnectionClass if url.scheme == "https" else HTTPRequestsConnectionClass
    host = url.netloc.removesuffix(f":{url.port}")  # an IPv6 address keeps its brackets
    connection: Connection = kind(host, url.port, verify=trusted.cafile or trusted.capath or True)
    connection.session.mount(f"{url.scheme}://", _POOL)
    connection.session.trust_env = False  # or `requests` would scan the environment on every call
    connection.session.proxies = get_environ_proxies(origin)
    return connection


class LoopGuard:
    """A response hook for one request. PyGithub repeats a 202 and follows a 301 without a limit."""

    def __init__(self) -> None:
        self._redirects = 0

    def __call__(self, response: Response, **_: object) -> None:
        self._redirects += response.is_redirect
        if self._redirects > _MAX_REDIRECTS:
            response.close()
            raise Lasting("GitHub redirects in a circle; check `base_url`")
        if response.status_code == 202:
            response.close()
            raise Transient("GitHub is still preparing its answer; it will be asked again")
