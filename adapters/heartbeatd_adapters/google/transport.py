"""How every Google source sends its requests.

The SDK's own transport, httplib2, is not thread-safe and loads a TLS context per connection.
"""

import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import urllib3

from heartbeatd.adapter import MIB, NeedsOperator, Transient
from heartbeatd_adapters.google.errors import TooLarge, garbled
from heartbeatd_adapters.pools import pools_for

_LARGEST_REPLY_MB = 16
_pools_for = lru_cache(pools_for)  # reading the proxy variables would be a tenth of a quiet poll


class Reply(NamedTuple):
    """Has the shape that google-auth expects of a response."""

    status: int
    headers: Mapping[str, str]
    data: bytes


def send(
    method: str, url: str, headers: Mapping[str, str], body: str | bytes | None, timeout: float
) -> Reply:
    """Blocks. Any status is a reply."""
    sent = urllib3.HTTPHeaderDict(headers)
    sent["Accept-Encoding"] = "gzip"
    try:
        if not url.startswith(("https://", "http://")):  # urllib3 would guess
            raise ValueError
        response = _pools_for("/".join(url.split("/")[:3])).urlopen(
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
            return Reply(response.status, response.headers, _read(response))
        finally:
            response.close()  # a reply that was read to its end has given its connection back already
            response.release_conn()
    except zlib.error:
        raise garbled() from None
    except ValueError:
        raise NeedsOperator("`token_uri` in the Google JSON is not a web address; correct it") from None
    except urllib3.exceptions.HTTPError as error:
        raise Transient(
            f"cannot reach Google ({type(error).__name__}); check the network if it lasts"
        ) from None


def _read(response: urllib3.BaseHTTPResponse) -> bytes:
    """Inflates once, and no further than the limit."""
    data, most = bytearray(), _LARGEST_REPLY_MB * MIB
    zipped = response.headers.get("Content-Encoding", "").lower() == "gzip"
    gzip = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
    for chunk in response.stream(2**16, decode_content=False):
        data += gzip.decompress(chunk, most + 1 - len(data)) if zipped else chunk
        if len(data) > most:
            raise TooLarge(
                f"Google's reply was over {_LARGEST_REPLY_MB} MB; if this lasts, check the network "
                "and `base_url`"
            )
    return bytes(data)
