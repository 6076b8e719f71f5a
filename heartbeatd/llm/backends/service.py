"""Turns a server's HTTP errors into failures. No message repeats its text, which may quote an item."""

import re
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import AliasPath, BaseModel, Field

from heartbeatd.base.errors import Failure, NeedsOperator, RetryAt, Transient
from heartbeatd.base.net import read_start, retry_after
from heartbeatd.base.units import MIB
from heartbeatd.llm.backend import MaybeBilled, Reply
from heartbeatd.llm.backends.outcomes import REFUSED, TOO_LARGE, parsed

CONNECT_SECONDS = 10
_MAX_BYTES = 4 * MIB
_TOO_LONG = re.compile(r"prompt is too long|context[ _](length|size|window|limit)", re.IGNORECASE)
_FLAGGED = re.compile(r"content_filter|flagged|usage policy", re.IGNORECASE)
_NO_CREDIT = re.compile(r"credit balance is too low|insufficient_quota", re.IGNORECASE)
_SPEND_LIMIT = re.compile(r"spend_limit_reached|reached your specified", re.IGNORECASE)
_CODE = re.compile(r"[a-z][a-z0-9_]{2,59}")


class _Error(BaseModel):
    """The places where services put an error's code, the most exact first."""

    error_code: object = Field(None, validation_alias=AliasPath("error", "details", "error_code"))
    code: object = Field(None, validation_alias=AliasPath("error", "code"))
    type: object = Field(None, validation_alias=AliasPath("error", "type"))


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    headers: Mapping[str, str]

    @property
    def label(self) -> str:
        """The status, and the service's own error code if it gave a single word."""
        codes = (code for _, code in parsed(_Error, self.text) or () if isinstance(code, str))
        code = next(filter(_CODE.fullmatch, codes), None)
        return f"HTTP {self.status}, {code}" if code else f"HTTP {self.status}"


@dataclass(frozen=True)
class Service:
    """A backend's server, with the name and config keys that its error messages use."""

    name: str
    url_key: str = "base_url"
    secret_key: str = "api_key"
    has_workspaces: bool = False

    async def read(self, chunks: AsyncIterable[bytes]) -> str:
        body = await read_start(chunks, _MAX_BYTES)
        if len(body) > _MAX_BYTES:
            raise MaybeBilled(f"{self.name} sent more than {_MAX_BYTES // MIB} MiB; check `{self.url_key}`")
        return body.decode("utf-8-sig", "replace")

    def lost(self, error: BaseException) -> Failure:
        """Classify a transport error. It goes by class name, since the Anthropic SDK has a fork of httpx."""
        if type(error).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError"):
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return Transient(f"{self.name} has a certificate that this machine does not trust; check it")
            return Transient(f"cannot connect to {self.name}; check the network and `{self.url_key}`")
        return MaybeBilled(f"the connection to {self.name} broke before it had answered")

    def garbled(self) -> Failure:
        return MaybeBilled(f"{self.name} sent a web page or a broken reply; check `{self.url_key}`")

    def model_error(self, response: Response, model: str, now: datetime) -> Reply:
        """Raise the failure for a model API's error, or return a `Reply` if a retry can never succeed."""
        status, said, label = response.status, response.text, response.label
        if status == 402 or _NO_CREDIT.search(said):
            raise NeedsOperator(f"the account at {self.name} is out of credit ({label}); add some")
        if _SPEND_LIMIT.search(said):
            raise NeedsOperator(
                f"the account at {self.name} has reached its spend limit ({label}); raise the limit"
            )
        if status in (400, 422) and _TOO_LONG.search(said):
            return TOO_LARGE
        if status in (400, 403) and _FLAGGED.search(said):
            return Reply(unusable=REFUSED, cost_usd=0.0)
        if status == 400 and "retention" in said:
            raise NeedsOperator(f"{model} needs data retention; allow it for the account or change `model`")
        if self.has_workspaces and status in (400, 403, 404) and "workspace" in said.lower():
            raise NeedsOperator(
                f"{self.name} needs a workspace that this key can use ({label}); set `workspace` to its id, "
                "which the Claude Console shows under Settings > Workspaces"
            )
        if status in (400, 404, 422):
            raise NeedsOperator(
                f'{self.name} rejected a request for "{model}" ({label}); check `model` and `base_url`'
            )
        return self.http_error(response, now)

    def http_error(self, response: Response, now: datetime) -> Reply:
        """Raise the failure for an HTTP status, or return a `Reply` if the request is too large."""
        status, label = response.status, response.label
        named = retry_after(response.headers.get("retry-after"), now)
        if status == 413:
            return TOO_LARGE
        if status == 429 or (named and status in (503, 529)):
            at = max(named or now + timedelta(seconds=30), now + timedelta(seconds=1))
            raise RetryAt(f"{self.name} asked for a pause ({label})", at)
        if status in (401, 403):
            raise NeedsOperator(f"{self.name} denied access ({label}); check `{self.secret_key}`")
        if status in (409, 500, 503, 529):
            raise Transient(f"{self.name} is busy or down ({label})")
        if status == 408 or status >= 500:  # a gateway gave up, perhaps on a call that went on
            raise MaybeBilled(f"{self.name} did not answer ({label})")
        raise NeedsOperator(f"{self.name} rejected the request ({label}); check `{self.url_key}`")
