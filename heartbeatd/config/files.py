"""Finds and parses config files. It imports little, since every command starts here."""

import glob
import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from heartbeatd.base.units import MIB

SYSTEM_CONFIG = Path("/etc/heartbeatd/config.toml")
SYSTEM_STATE = Path("/var/lib/heartbeatd")
_LARGEST = 16 * MIB


class ConfigError(Exception):
    """An invalid config. The message has one line for each problem, naming the file and the key."""


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    raw: bytes = field(repr=False)
    tables: dict[str, Any] = field(repr=False)
    secrets: set[str] = field(default_factory=set, repr=False)
    """The literal secrets in the file, collected during validation."""


def user_config() -> Path:
    return platformdirs.user_config_path("heartbeatd") / "config.toml"


def find_config(given: Path | None) -> Path:
    if named := given or os.environ.get("HEARTBEATD_CONFIG"):
        return Path(named).expanduser().absolute()
    # os.path.exists is false, not an error, where a folder is closed to us
    system_only = not os.path.exists(user_config()) and os.path.exists(SYSTEM_CONFIG.parent)  # noqa: PTH110
    return SYSTEM_CONFIG if system_only else user_config()


def read_text(path: Path) -> tuple[bytes, str]:
    try:
        with path.open("rb") as file:
            raw = file.read(_LARGEST + 1)
        if len(raw) > _LARGEST:
            raise ConfigError(f"{path}: it is larger than {_LARGEST // MIB} MiB")
        return raw, raw.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: cannot read it ({error.strerror})") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: it is not UTF-8 text; save it as UTF-8") from None
    except ValueError:
        raise ConfigError(f"{str(path)!r}: no file can have that name; correct it") from None


def read_config_file(path: Path) -> ConfigFile:
    return parse_config_file(path, read_text(path)[0])


def parse_config_file(path: Path, raw: bytes) -> ConfigFile:
    text = raw.decode("utf-8-sig")
    try:
        return ConfigFile(path, raw, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}{_likely_cause(text, str(error))}") from None
    except RecursionError:
        raise ConfigError(f"{path}: not valid TOML: it is nested too deeply") from None


def _likely_cause(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1 if number else -1]
    causes = {
        r"[\u201c\u201d\u2018\u2019]": 'it has curly quotes; use straight ones (")',
        r"[\u00a0\u200b\ufeff]": "it has an invisible character, such as a no-break space; retype the line",
        r"\r.": "its lines end in a bare carriage return; save it with Unix or Windows line ends",
        r"\x00": "it is not UTF-8 text; save it as UTF-8",
        r"=\s*(True|False|TRUE|FALSE|yes|no)\b": "write true or false, in lower case",
        r"""=[\s\[]*(?!true|false)[^\s"'\[{][^"']*$""": 'text needs quotes, as in every = "5m"',
    }
    return next((f"; {cause}" for sign, cause in causes.items() if re.search(sign, line)), "")


def included_paths(main: ConfigFile) -> list[Path]:
    patterns = main.tables.get("include", [])
    patterns = [patterns] if isinstance(patterns, str) else patterns
    if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
        raise ConfigError(f'{main.path}: include: expected a list of paths, such as ["seats/*.toml"]')
    folder = main.path.parent
    names = []
    for written in patterns:
        pattern = os.path.expanduser(written.strip())  # noqa: PTH111 (a pattern, not a path)
        # Path.glob would refuse an absolute pattern, and match editors' hidden lock files.
        matches = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        names += sorted(matches) if glob.has_magic(pattern) else [pattern]
    return [path for name in dict.fromkeys(names) if (path := folder / name) != main.path]


def default_state_dir(config: Path) -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd.split(":")[0])
    # Commands run outside the system unit lack its variables, and must still find its database.
    return (
        SYSTEM_STATE if config.parent == SYSTEM_CONFIG.parent else platformdirs.user_state_path("heartbeatd")
    )


def find_state_dir(config: Path) -> Path:
    """Find the state directory even if the config is invalid, so `status` and `config show` work."""
    with suppress(ConfigError, RuntimeError, KeyError, TypeError, AttributeError):
        return (
            config.parent
            / Path(_parse_partly(read_text(config)[1])["daemon"]["state_dir"].strip()).expanduser()
        )
    return default_state_dir(config)


def _parse_partly(text: str) -> dict[str, Any]:
    """Parse as much of the file as possible, down to the line that names the state directory."""
    # Thousands of sources take a tenth of a second to parse, so the part above them is tried first.
    top, *rest = re.split(r"(?m)^\[(?=seats|sources)", text, maxsplit=1)
    for part in (text,) if any("state_dir" in below for below in rest) else (top, text):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(part)
    for value in re.findall(r"""(?m)^[^#\n]*?\bstate_dir\s*=\s*(".*?"|'.*?')""", text):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"daemon.state_dir = {value}")
    return {}
