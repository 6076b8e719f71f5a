"""The base class of the backends that make one HTTP POST. It is apart because httpx is slow to import."""

import json
from collections.abc import Mapping

import httpx

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.base.net import http_client
from heartbeatd.llm.backend import Backend, MaybeBilled
from heartbeatd.llm.backends.service import CONNECT_SECONDS, Response, Service


def json_body(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode(errors="replace")


class Posting(Backend):
    _client: httpx.AsyncClient | None = None

    async def post(self, service: Service, url: str, body: bytes, headers: Mapping[str, str]) -> Response:
        self._client = self._client or http_client()
        try:
            async with self._client.stream(
                "POST",
                url,
                content=body,
                headers={"Content-Type": "application/json", "Accept-Encoding": "identity", **headers},
                # Sooner than the caller's deadline, which has to assume that the call was billed.
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            ) as response:
                # httpx inflates a chunk whole: a thousandfold for gzip, and without bound for the rest.
                if response.headers.get("Content-Encoding", "").lower() not in ("", "identity", "gzip"):
                    raise MaybeBilled(f"{service.name} compressed its answer unasked; fix the server")
                text = await service.read(response.aiter_bytes())
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise NeedsOperator(f"`{service.url_key}` is not an http or https URL; correct it") from None
        except httpx.HTTPError as error:
            raise service.lost(error) from None
        return Response(response.status_code, text, response.headers)

    async def aclose(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()
