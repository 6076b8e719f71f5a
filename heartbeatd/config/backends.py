"""The keys that choose a model backend, shared by `[triage]`, `[agent]` and `[audit]`."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import ip_address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from heartbeatd.base.fields import Duration, Table, WebUrl
from heartbeatd.base.programs import Program
from heartbeatd.base.secrets import MostlySettings, Secret


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a kind of backend needs and can do. Code asks this, and never tests `kind` itself."""

    backend: str = ""
    """The name of its class in `heartbeatd.llm.backends`. Empty for a kind that calls nothing."""
    needs: Mapping[str, str] = field(default_factory=dict)
    """The keys that it requires, each with an example."""
    tool_less: bool = False
    """Whether it has no tools and can only answer."""
    billed_by_token: bool = False
    """Whether a call's worst case can be priced beforehand, given the model's price."""
    on_subscription: bool = False
    """Whether its calls are already paid for, so that the dollar caps ignore them."""
    caches: bool = False
    """Whether heartbeatd controls its prompt cache."""
    runs_claude: bool = False
    """Whether `model` defaults to a Claude model."""
    key_variable: str = ""
    """The environment variable that holds its key, if neither `api_key` nor `base_url` is set."""
    program: str = ""
    """What it runs if `command` is not set."""

    @property
    def is_called(self) -> bool:
        return bool(self.backend)

    @property
    def can_act(self) -> bool:
        return self.is_called and not self.tool_less


_LOCAL_DOMAINS = (".localhost", ".local", ".lan", ".home", ".internal", ".home.arpa", ".ts.net")

KINDS = {
    "none": Traits(),
    "builtin": Traits(),
    "anthropic": Traits(
        backend="anthropic:Anthropic",
        tool_less=True,
        billed_by_token=True,
        caches=True,
        runs_claude=True,
        key_variable="ANTHROPIC_API_KEY",
    ),
    "openai": Traits(
        backend="openai:OpenAI",
        needs={"model": '"qwen3:8b"', "base_url": '"http://localhost:11434/v1"'},
        tool_less=True,
        billed_by_token=True,
    ),
    "claude-code": Traits(
        backend="claude_code:ClaudeCode",
        tool_less=True,
        on_subscription=True,
        runs_claude=True,
        program="claude",
    ),
    "command": Traits(backend="command:Command", needs={"command": '["./agent.sh"]'}),
    "webhook": Traits(backend="webhook:Webhook", needs={"url": '"http://localhost:18789/hooks/agent"'}),
}


def _workspace_id(text: str) -> str:
    if not re.fullmatch(r"[\w-]*", text, re.ASCII):
        raise ValueError('expected the id of a workspace, such as "wrkspc_01AbC"')
    return text


class BackendConfig(Table):
    kind: str
    model: str = ""
    api_key: Secret | None = None
    base_url: WebUrl | None = None
    workspace: Annotated[str, AfterValidator(_workspace_id)] = ""
    timeout: Duration = Field(timedelta(seconds=60), gt=timedelta(0))
    command: Program | None = None
    env: Annotated[dict[str, Secret], MostlySettings] = Field(default_factory=dict)
    delivers: bool = False
    url: Secret | None = None
    secret: Secret | None = None
    style: Literal["plain", "openclaw", "hermes"] = "plain"
    channel: str = ""
    to: str = Field("", coerce_numbers_to_str=True)
    agent_id: str = ""

    @property
    def traits(self) -> Traits:
        return KINDS[self.kind]

    @property
    def key(self) -> Secret | None:
        """Return the API key. A key from the environment goes only to the kind's own service."""
        variable = "" if self.base_url else self.traits.key_variable
        return self.api_key or (Secret("env", variable) if variable else None)

    @property
    def tells_the_owner(self) -> bool:
        """Whether it is an agent that notifies the owner itself."""
        return self.traits.can_act and (self.delivers or self.style != "plain")

    @property
    def confirms_delivery(self) -> bool:
        """Whether it reports that its message arrived, as OpenClaw does when it is given a destination."""
        return bool(self.to)

    @property
    def is_hosted(self) -> bool:
        """Whether items leave the owner's network. A program of the owner's own counts as local."""
        if not self.traits.billed_by_token or not self.base_url:
            return self.traits.tool_less
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ip_address(host).is_global
        except ValueError:
            return "." in host and not host.endswith(_LOCAL_DOMAINS)

    @property
    def has_local_server(self) -> bool:
        """Whether it calls a server with a loopback or private address. A program may call any."""
        return self.traits.billed_by_token and not self.is_hosted

    @property
    def connection(self) -> Hashable:
        """Return a value that is equal for tables that can share a connection, whatever their model."""
        shared = (
            getattr(self, key) for key in BackendConfig.model_fields if key not in ("model", "env", "timeout")
        )
        return (*shared, *self.env.items())

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        for key, example in self.traits.needs.items():
            if key not in self.model_fields_set or getattr(self, key) is None:
                raise ValueError(f'kind "{self.kind}" needs `{key}`, such as {example}')
        return self

    @model_validator(mode="after")
    def _has_a_whole_destination(self) -> Self:
        if (self.channel or self.to or self.agent_id) and (self.kind, self.style) != ("webhook", "openclaw"):
            raise ValueError('`channel`, `to` and `agent_id` are only for a webhook with style = "openclaw"')
        if bool(self.channel) != bool(self.to):
            raise ValueError('`channel` and `to` go together, such as "telegram" and your chat\'s id')
        return self


class Price(Table):
    """US dollars per million tokens. A cache price left out is the input price."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write_5m: float | None = Field(None, ge=0)
    cache_write_1h: float | None = Field(None, ge=0)
