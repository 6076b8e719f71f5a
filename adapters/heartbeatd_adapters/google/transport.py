"""Sends the HTTP requests of every Google source, through shared urllib3 pools.

The SDK's own transport, httplib2, is not thread-safe and loads a TLS context per connection.
"""

import ssl
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from heartbeatd.adapter import MIB, NeedsOperator, Transient, certificate_problem, tls_context
from heartbeatd_adapters.google.errors import TooLarge, garbled

_MAX_BYTES = 16 * MIB  # anyone can send a huge mail
_POOL_SIZE = 128  # one connection for each thread, so that a burst of polls needs no new TLS handshake


class Reply(NamedTuple):
    """A response, in the shape that google-auth expects."""

    status: int
    headers: Mapping[str, str]
    data: bytes


def send(
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: str | bytes | None,
    timeout: float,
    ca_file: Path | None = None,
) -> Reply:
    """Send one blocking request, and return the reply whatever its status."""
    sent = urllib3.HTTPHeaderDict(headers)
    sent["Accept-Encoding"] = "gzip"
    try:
        parts = urlsplit(url)
        response = _pool(parts.scheme, parts.netloc, tls_context(ca_file)).urlopen(
            method,
            url,
            headers=sent,
            body=body,
            timeout=timeout,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        try:
            zipped = response.headers.get("Content-Encoding", "").lower() == "gzip"
            data = response.read(_MAX_BYTES + 1, decode_content=zipped)  # it decompresses no more than this
        finally:
            response.close()  # a reply that was read to its end has given its connection back already
            response.release_conn()
    except urllib3.exceptions.DecodeError:
        raise garbled() from None
    except ValueError:
        raise NeedsOperator("`token_uri` in the Google JSON is not a web address; correct it") from None
    except urllib3.exceptions.HTTPError as error:
        unreachable = f"cannot reach Google ({type(error).__name__}); check the network if it lasts"
        raise Transient(certificate_problem(error, "Google") or unreachable) from None
    if len(data) > _MAX_BYTES:
        raise TooLarge(
            f"Google's reply was over {_MAX_BYTES // MIB} MB; if this lasts, check the network and `base_url`"
        )
    return Reply(response.status, response.headers, data)


@cache
def _pool(scheme: str, host: str, tls: ssl.SSLContext) -> urllib3.PoolManager:
    """Return the connection pool for a host. It uses the proxy that the environment names."""
    if scheme not in ("http", "https"):  # urllib3 would guess
        raise ValueError
    if proxy_bypass(host) or not (proxy := getproxies().get(scheme)):
        return urllib3.PoolManager(maxsize=_POOL_SIZE, ssl_context=tls)
    url = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=url.auth and unquote(url.auth))
    return urllib3.ProxyManager(url.url, proxy_headers=login, maxsize=_POOL_SIZE, ssl_context=tls)
