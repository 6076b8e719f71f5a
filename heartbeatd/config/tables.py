"""The tables of the config file, with their defaults. docs/configuration.md describes each key."""

import math
import re
from datetime import time, timedelta
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from heartbeatd.base.fields import ConfigPath, Duration, OneOrMany, Table, WebUrl, parse_duration
from heartbeatd.base.patterns import Pattern, from_entry, ignore_entry
from heartbeatd.base.secrets import Secret
from heartbeatd.base.senders import sender_pattern
from heartbeatd.base.units import DAY, HOUR, MINUTE
from heartbeatd.config.backends import KINDS, BackendConfig
from heartbeatd.config.times import Cron, Deadline, DigestTime, Quiet, Seconds, ZoneName

DEFAULT_RUBRIC = "It needs a reply, a decision or an action within 24 hours, or it sets a deadline."


class Address(NamedTuple):
    host: str
    port: int


def _address(value: object) -> Address:
    """Parse a listen address. A bare port means loopback."""
    parts = re.fullmatch(r"(?:(?:\[([\da-fA-F:]+)\]|([\w.-]*)):)?(\d{1,5})", str(value).strip())
    if not parts or not 0 < int(parts[3]) < 65536:
        raise ValueError(f'"{value}" is not an address; write it like "127.0.0.1:8787"')
    return Address(parts[1] or parts[2] or "127.0.0.1", int(parts[3]))


def _cap(value: object) -> float:
    if value is False:
        return math.inf
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise ValueError("expected a number that is 0 or more, such as 5, or false for no cap")
    return value


def _backfill(value: object) -> float | None:
    return math.inf if value is True else None if value is False else parse_duration(value).total_seconds()


def _at_least_a_second(seconds: float) -> float:
    if seconds < 1:
        raise ValueError('the shortest is "1s"')
    return seconds


def _pause_reason(value: object) -> object:
    return "no reason given" if value is True else "" if value is False else value


Lowered = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Senders = Annotated[tuple[Annotated[str, AfterValidator(sender_pattern)], ...], OneOrMany]
Files = Annotated[tuple[ConfigPath, ...], OneOrMany]
Share = Annotated[float, Field(ge=0, le=1)]
Cap = Annotated[float, PlainValidator(_cap)]
Interval = Annotated[Seconds, AfterValidator(_at_least_a_second)]


class Daemon(Table):
    state_dir: ConfigPath | None = None
    timezone: ZoneName | None = None
    listen: Annotated[Address | None, PlainValidator(_address)] = None
    public_url: WebUrl | None = None
    ping_url: Secret | None = None
    keep: Seconds = 30 * DAY


class Rules(Table):
    vips: Senders = ()
    keywords: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMany] = ()
    ignore: Annotated[tuple[Annotated[str, AfterValidator(ignore_entry)], ...], OneOrMany] = ()

    def bare_names(self) -> list[tuple[str, str]]:
        """Return the key and the pattern of each sender that is named without an address."""
        vips = [("vips", name) for name in self.vips if Pattern("sender", name).is_bare_name]
        return vips + [("ignore", name) for name in self.ignore if from_entry(name).is_bare_name]


class _Gate(BackendConfig):
    claude_model: ClassVar[str] = "claude-opus-5-5"

    @model_validator(mode="before")
    @classmethod
    def _default_model(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        if "kind" not in keys and (
            stray := sorted(keys.keys() & {"api_key", "base_url", "command", "model", "url", "workspace"})
        ):
            raise ValueError(f'`{stray[0]}` has no effect without a `kind`, such as kind = "anthropic"')
        traits = KINDS.get(str(keys.get("kind")).strip().lower())
        return {"model": cls.claude_model} | keys if traits and traits.runs_claude else keys


class Triage(_Gate):
    claude_model = "claude-haiku-5-5"
    kind: Annotated[Literal["builtin", "anthropic", "openai", "claude-code", "command"], Lowered] = "builtin"
    about: str = ""
    rubric: str = DEFAULT_RUBRIC
    threshold: Share = 0.7


class Agent(_Gate):
    kind: Annotated[Literal["none", "anthropic", "openai", "claude-code", "command", "webhook"], Lowered] = (
        "none"
    )
    timeout: Duration = Field(timedelta(minutes=5), gt=timedelta(0))
    simple_model: str = ""
    context: Files = ()
    shared_context: Files = ()
    keep_warm: bool = True
    batch_wait: Seconds = 20
    cooldown: Seconds = 10 * MINUTE
    fallback_after: Seconds = 15 * MINUTE


class Audit(_Gate):
    kind: Annotated[Literal["none", "anthropic", "openai", "claude-code", "command"], Lowered] = "none"
    timeout: Duration = Field(timedelta(minutes=5), gt=timedelta(0))
    rate: Share = 1.0
    gate_rate: Share = 0.02
    wait: Seconds = 12 * HOUR
    screen: bool = False
    context: Files = ()

    @model_validator(mode="after")
    def _only_judges(self) -> Self:
        if self.delivers:
            raise ValueError("an auditor only judges, so it cannot have `delivers`")
        if (self.screen or self.context) and not self.traits.is_called:
            raise ValueError('`screen` and `context` need a model of their own, such as kind = "anthropic"')
        return self


class Budget(Table):
    daily_usd: Cap = 5.0
    daily_calls: Cap = 50
    daily_triage_calls: Cap = 2000
    total_daily_usd: Cap = math.inf


class Route(Table):
    """Where notifications go: a seat's, or those of a source with its own `notify`."""

    urls: Annotated[tuple[Secret, ...], OneOrMany] = ()
    quiet_hours: Quiet = None
    max_per_hour: int = Field(12, ge=1)
    buttons: bool = True


class Notify(Route):
    digest: DigestTime = time(8)
    briefing: DigestTime = False


class SourceKeys(Table):
    """The keys that every source has. The rest belong to its adapter."""

    kind: Annotated[str, Field(min_length=1), Lowered]
    every: Interval = MINUTE
    cron: Cron | None = None
    timeout: Interval = 2 * MINUTE
    seat: str = ""
    backfill: Annotated[float | None, PlainValidator(_backfill)] = None
    paused: Annotated[str, BeforeValidator(_pause_reason)] = ""
    expect_every: Interval | None = None
    expect_by: Deadline | None = None
    unanswered_after: Interval | None = None
    secret: Secret | None = None
    urgent: bool = False
    purpose: str = ""
    rejected: Annotated[tuple[str, ...], OneOrMany] = ()
    triage: bool | None = None
    agent: bool = True
    rules: Rules = Rules()
    rubric: str = ""
    notify: Route | None = None

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        if self.cron and "every" in self.model_fields_set:
            raise ValueError("it has both `every` and `cron`; keep one")
        return self
