"""Connection pools for SDKs that run in threads. Shared by many, urllib3's cost less than httpx's."""

from functools import cache
from ssl import SSLContext
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from heartbeatd.adapter import tls_context

_KEPT_CONNECTIONS = 128  # one for each thread, so that a burst of polls needs no new TLS handshake


@cache
def _pools(proxy: str | None, tls: SSLContext) -> urllib3.PoolManager:
    if proxy is None:
        return urllib3.PoolManager(maxsize=_KEPT_CONNECTIONS, ssl_context=tls)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url.url, proxy_headers=login, maxsize=_KEPT_CONNECTIONS, ssl_context=tls)


def pools_for(origin: str) -> urllib3.PoolManager:
    """Shared by all sources, and through the proxy that the environment names."""
    parts = urlsplit(origin)
    return _pools(None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme), tls_context())
