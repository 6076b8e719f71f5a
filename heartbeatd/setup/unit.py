"""Fills in the units in systemd/ for one config."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs

from heartbeatd.base.errors import NeedsOperator
from heartbeatd.base.programs import Program
from heartbeatd.config.files import SYSTEM_STATE
from heartbeatd.config.model import Config, within
from heartbeatd.setup import needs

PRIVATE_TMP = (Path("/tmp"), Path("/var/tmp"))
_HERE = Path(__file__).parent


def shipped(name: str) -> str:
    """Find a shipped unit. A wheel has systemd/ beside this file, and a checkout has it at the top."""
    folder = _HERE / "systemd" if (_HERE / "systemd").is_dir() else _HERE.parents[1] / "systemd"
    return (folder / name).read_text("utf-8")


def environment_file(config: Config) -> Path:
    return config.path.with_name("secrets.env")


def credential_store(*, system: bool) -> Path:
    return (Path("/etc") if system else platformdirs.user_config_path()) / "credstore"


def under(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(map(path.is_relative_to, folders))


def unit_text(config: Config, *, system: bool) -> str:
    replaced = {
        "ExecStart": _command("run", config),
        "ExecReload": _command("reload", config),
        "EnvironmentFile": "-" + re.sub(r"[][*?\\]", r"\\\g<0>", _literal(environment_file(config))),
    }
    added = list(_credentials(config, system))
    if system:
        added += _shared_paths(config)
        if any(gate.backend.traits.program for s in config.seats.values() for gate in needs.gates(s)):
            replaced["MemoryDenyWriteExecute"] = "no"
    else:
        # Copy this shell's settings, so that the unit finds the same database and programs.
        search = os.pathsep.join(filter(os.path.isabs, os.get_exec_path()))
        added.append(f"Environment={_quoted(f'STATE_DIRECTORY={config.state_dir}')}")
        added.append(f"Environment={_quoted(f'PATH={search}')}")
    return _filled(shipped("heartbeatd.service" if system else "user/heartbeatd.service"), replaced, added)


def _filled(template: str, replaced: Mapping[str, str], added: list[str]) -> str:
    text = re.sub(f"(?m)^({'|'.join(replaced)})=.*", lambda line: f"{line[1]}={replaced[line[1]]}", template)
    block = "\n".join(["# For this config:", *added, "", ""]) if added else ""
    head, install, tail = text.rpartition("[Install]")
    return head + block + install + tail


def _command(name: str, config: Config) -> str:
    if re.search(r"""["'\\]""", sys.executable):
        raise NeedsOperator(f"systemd will not run {sys.executable}; install to a path without quotes")
    words = " ".join(map(_quoted, (sys.executable, "-P", "-m", "heartbeatd", name, "-c", str(config.path))))
    return f":{words}" if "$" in words else words  # the colon turns off variables


def _credentials(config: Config, system: bool) -> Iterator[str]:
    for name in needs.secret_names(config, "credential"):
        if not re.fullmatch(r"\w[\w.@+-]*", name, re.ASCII):
            raise NeedsOperator(f'name the credential {name!r} with letters, digits, "-" and "_"')
        yield f"LoadCredential={name}:{_literal(credential_store(system=system) / name)}"
        yield rf"SetCredential={name}:\n"  # a blank default, so that a missing file does not stop the unit


def _shared_paths(config: Config) -> Iterator[str]:
    """Open the sandbox to the state directory and the paths read in /tmp, which it otherwise blocks."""
    programs = (p.folder / p.argv[0] for p in within(needs.tables(config), Program) if "/" in p.argv[0])
    read = [config.path.parent, *needs.paths_read(config), *programs]
    shown: list[Path] = []
    for path in sorted({Path(os.path.normpath(path)) for path in read}):
        if under(path, PRIVATE_TMP) and not under(path, tuple(shown)):
            shown.append(path)
            yield f"BindReadOnlyPaths={_quoted(f'-{path}')}"
    if (state := Path(os.path.normpath(config.state_dir))) != SYSTEM_STATE:
        yield f"{'BindPaths' if under(state, PRIVATE_TMP) else 'ReadWritePaths'}={_quoted(state)}"


def _literal(value: str | Path) -> str:
    """Escape the value of a setting that takes the rest of its line literally."""
    if not str(value).isprintable():
        raise NeedsOperator(f"a unit cannot name {str(value)!r}; rename it without the unusual character")
    return str(value).replace("%", "%%")


def _quoted(value: str | Path) -> str:
    text = _literal(value)
    return text if re.fullmatch(r"[\w/.=+-]+", text) else '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
