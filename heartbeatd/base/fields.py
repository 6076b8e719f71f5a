"""Field types that the core's tables and the adapters' settings share."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from heartbeatd.base.units import DAY, HOUR, MINUTE

_UNIT_NAMES = {
    1: "s sec secs second seconds",
    MINUTE: "m min mins minute minutes",
    HOUR: "h hr hrs hour hours",
    DAY: "d day days",
    7 * DAY: "w week weeks",
}
_UNITS = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_TERM = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"
_MAX_DURATION = timedelta(days=36500)


class Table(BaseModel):
    """A TOML table. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False, defer_build=True
    )


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    terms = re.findall(_TERM, text)
    if not re.fullmatch(f"(?:{_TERM})+", text) or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f'"{value}" is not a duration; write it like "30s", "5m", "1h30m" or "2d"')
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in terms)
    if seconds > _MAX_DURATION.total_seconds():
        raise ValueError(f'"{value}" is longer than 100 years')
    return timedelta(seconds=seconds)


def config_folder(info: ValidationInfo) -> Path:
    """Return the folder of the file being read, which relative paths start from."""
    return Path((info.context or {}).get("folder", "."))


def resolve_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value).strip():
        raise ValueError('expected a path, such as "~/mail"')
    try:
        return (config_folder(info) / Path(str(value).strip()).expanduser()).absolute()
    except RuntimeError:
        raise ValueError(f'"{value}" names a home directory that does not exist') from None


def _web_url(value: str) -> str:
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError('expected an http or https URL, such as "https://example.org/status"')
    return value


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
ConfigPath = Annotated[Path, BeforeValidator(resolve_path)]
WebUrl = Annotated[str, AfterValidator(_web_url)]
OneOrMany = BeforeValidator(_listed)
"""Annotates a tuple field so that a lone value needs no brackets."""
