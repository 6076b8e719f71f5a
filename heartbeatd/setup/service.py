"""`service install`: writes the unit, and works out what is left for the owner to do."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.config.files import SYSTEM_CONFIG, SYSTEM_STATE
from heartbeatd.config.model import Config
from heartbeatd.setup import needs, unit
from heartbeatd.setup.ownership import (
    SERVICE_USER,
    Account,
    acting_for,
    nearest_existing,
    save,
    service_account,
    unreadable_to,
)

_SYSTEM_UNIT = Path("/etc/systemd/system/heartbeatd.service")
_STATE_FILES = ("heartbeatd.*", "dashboard.token", "sign-ins", "sign-ins/*")
_SYSUSERS = Path("/etc/sysusers.d/heartbeatd.conf")
_HOMES = (Path("/home"), Path("/root"), Path("/run/user"), Path("/var/home"))
_NOBODY = Account("nobody", 65534, 65534)
_OR_USER = "or run it as yourself, with `heartbeatd service install --user` and no sudo"


@dataclass(frozen=True)
class Installed:
    written: list[Path]
    to_do: list[str]
    commands: list[str]


def install(config: Config, *, system: bool, root: Path) -> Installed:
    """Write the unit. `root` is a prefix for the unit's own files, as when building an image."""
    _refuse_what_cannot_start(config, system)
    text = unit.unit_text(config, system=system)
    if system:
        files = {_SYSTEM_UNIT: text, _SYSUSERS: unit.shipped("heartbeatd.sysusers")}
    else:
        files = {platformdirs.user_config_path() / "systemd/user" / _SYSTEM_UNIT.name: text}
    written = []
    for place, content in files.items():
        path = root / place.relative_to("/")
        if (before := _text_of(path)) and before != content:  # it may have been edited by hand
            save(kept := path.with_name(f"{path.name}.old"), before, public=True)
            written.append(kept)
        save(path, content, public=True)
        written.append(path)
    variables, environment = needs.secret_names(config, "env"), unit.environment_file(config)
    if variables and not os.path.lexists(environment):
        save(environment, "# A line NAME=VALUE for each secret, with no `export`.\n", acting_for(config.path))
        written.append(environment)
    to_do = [*_missing_secrets(config, system), *(_closed_paths(config) if system else ())]
    return Installed(written, to_do, _system_commands(config) if system else _user_commands())


def _refuse_what_cannot_start(config: Config, system: bool) -> None:
    if not system:
        if not os.access(nearest_existing(config.state_dir), os.W_OK):
            raise NeedsOperator(f"you cannot write {config.state_dir}; set another daemon.state_dir")
        return
    private = (*_HOMES, *unit.PRIVATE_TMP)
    for path in (Path(sys.executable), Path(sys.executable).resolve(), Path(__file__).parents[1]):
        if unit.under(path, private):
            raise NeedsOperator(
                f"the system service cannot run from {path}, which is in a home or temporary folder. "
                "Install heartbeatd in a venv made by `/usr/bin/python3 -m venv /opt/heartbeatd`, "
                f"{_OR_USER}"
            )
    if unit.under(config.path, _HOMES):
        raise NeedsOperator(
            f"the system service should not read its config from a home. Move {config.path.name} and "
            f"the files that it names to {SYSTEM_CONFIG.parent}, {_OR_USER}"
        )
    if not config.daemon.state_dir and config.state_dir != SYSTEM_STATE:
        raise NeedsOperator(
            f"commands would not find the service's database. Move the config to {SYSTEM_CONFIG}, "
            f'or add state_dir = "{SYSTEM_STATE}" under [daemon]'
        )
    if unit.under(config.state_dir, _HOMES):
        raise NeedsOperator(f'the system service has no home; set daemon.state_dir = "{SYSTEM_STATE}"')


def _missing_secrets(config: Config, system: bool) -> Iterator[str]:
    environment = unit.environment_file(config)
    present = re.findall(r"(?m)^\s*(\w+)\s*=\s*\S", _text_of(environment))
    for name in needs.secret_names(config, "env"):
        if name not in present:
            yield f"Add a line {name}=... to {environment}"
    for name in needs.secret_names(config, "credential"):
        if not os.path.lexists(path := unit.credential_store(system=system) / name):
            yield f"Save the credential {name} as {path}, with mode 600"


def _closed_paths(config: Config) -> Iterator[str]:
    read = [config.path.parent, *needs.paths_read(config)]
    handed_over = _paths_to_chown(config)
    outside = [path for path in read if not unit.under(path, handed_over)]
    if any(unit.under(path, (Path.home(),)) for path in outside):
        yield f"Write out any path that begins with ~, which for the service means {SYSTEM_STATE}"
    if os.geteuid() == 0:
        for path in unreadable_to(service_account() or _NOBODY, outside):
            yield f"Let the user {SERVICE_USER} read {path}, by a group or an ACL; at present it cannot"


def _paths_to_chown(config: Config) -> tuple[Path, ...]:
    """List the paths to give to the service's user. The folder is included only if it is the config's."""
    folder = config.path.parent
    if "heartbeatd" in folder.name and not Path(sys.executable).is_relative_to(folder):
        return (folder,)
    return tuple(path for path in needs.own_files(config) if path.is_relative_to(folder) and path.exists())


def _system_commands(config: Config) -> list[str]:
    owner = f"{SERVICE_USER}:"
    commands: list[list[object]] = [
        ["systemd-sysusers", _SYSUSERS],
        ["chown", "-R", owner, *_paths_to_chown(config)],
    ]
    if (state := config.state_dir) != SYSTEM_STATE:
        commands += [
            ["mkdir", "-p", "-m", "700", state],
            ["chown", owner, state, *(path for pattern in _STATE_FILES for path in state.glob(pattern))],
        ]
    commands += [["systemctl", "daemon-reload"], ["systemctl", "enable", "heartbeatd"]]
    commands += [["systemctl", "restart", "heartbeatd"], ["journalctl", "-fu", "heartbeatd"]]
    sudo = "sudo " if os.geteuid() or "SUDO_USER" in os.environ else ""
    return [sudo + shlex.join(map(str, words)) for words in commands]


def _user_commands() -> list[str]:
    return [
        "loginctl enable-linger    # so that it runs while you are logged out",
        "systemctl --user daemon-reload",
        "systemctl --user enable heartbeatd",
        "systemctl --user restart heartbeatd",
        "journalctl --user -fu heartbeatd",
    ]


def _text_of(path: Path) -> str:
    with suppress(OSError):
        return path.read_text("utf-8", "replace")
    return ""
