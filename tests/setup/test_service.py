"""What `service install` writes. test_systemd.py has a real systemd run it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from heartbeatd.base.sandbox import explain
from heartbeatd.setup import service
from tests.support.cli import heartbeatd

UNITS = Path(__file__).parents[2] / "systemd"
needs_analyze = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")


@pytest.fixture(autouse=True)
def installed_in_opt(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/heartbeatd/bin/python")
    monkeypatch.setattr(service, "__file__", "/opt/heartbeatd/lib/heartbeatd/setup/service.py")


@pytest.fixture
def install(tmp_path):
    def run(config, which="--system"):
        result = heartbeatd("service", "install", which, "-c", config, "--root", tmp_path / "root")
        result.path = next((tmp_path / "root").rglob("heartbeatd.service"), None)
        result.lines = result.path and result.path.read_text().splitlines()
        return result

    return run


def test_the_system_unit_gets_what_the_config_names(configured, install, tmp_path):
    config = configured(
        tmp_path / "100% $mine",
        notify={"urls": [{"env": "NTFY_URL"}, {"credential": "pager"}]},
        triage={"kind": "anthropic", "base_url": "http://127.0.0.1:1", "api_key": {"env": "MODEL_KEY"}},
        sources={
            "in": {"kind": "files", "path": "/var/tmp/in box"},
            "log": {"kind": "files", "path": "/srv/a"},
        },
    )
    config.with_name("secrets.env").write_text("MODEL_KEY=dummy\n")
    result = install(config)
    escaped = f"{tmp_path}/100%% $mine"
    assert {
        f'ExecStart=:/opt/heartbeatd/bin/python -P -m heartbeatd run -c "{escaped}/config.toml"',
        f"EnvironmentFile=-{escaped}/secrets.env",
        "LoadCredential=pager:/etc/credstore/pager",
        'BindReadOnlyPaths="-/var/tmp/in box"',
        "MemoryDenyWriteExecute=yes",
    } <= set(result.lines)
    assert "NTFY_URL=" in result.out and "MODEL_KEY" not in result.out
    assert f"chown -R heartbeatd: '{config}'\n" in result.out
    assert (tmp_path / "root/etc/sysusers.d/heartbeatd.conf").read_text().count("\nu heartbeatd ") == 1
    assert result.path.stat().st_mode & 0o777 == 0o644


def test_the_file_for_secrets_is_private_and_is_given_no_value(configured, install, monkeypatch):
    monkeypatch.setenv("NTFY_URL", "json://127.0.0.1:1/dummy")
    config = configured(notify={"urls": [{"env": "NTFY_URL"}]})
    result, secrets = install(config), config.with_name("secrets.env")
    assert secrets.stat().st_mode & 0o777 == 0o600
    assert "dummy" not in secrets.read_text() + result.path.read_text() + result.out


def test_the_user_unit_shares_the_shells_database_and_programs(install, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("PATH", "/my tools:.:/usr/bin")
    (config := tmp_path / "config.toml").touch()
    result = install(config, "--user")
    assert f"Environment=STATE_DIRECTORY={tmp_path}/elsewhere/heartbeatd" in result.lines
    assert 'Environment="PATH=/my tools:/usr/bin"' in result.lines
    assert "enable-linger" in result.out


def test_a_unit_that_was_edited_is_kept(configured, install):
    path = install(config := configured()).path
    assert ".old" not in install(config).out
    path.write_text("edited")
    assert "Type=notify" in install(config).lines
    assert path.with_suffix(".service.old").read_text() == "edited"


@pytest.mark.parametrize("python", ["/home/owner/.local/pipx/bin/python", "/root/venv/bin/python"])
def test_an_interpreter_in_a_home_suits_only_the_user_unit(configured, install, monkeypatch, python):
    monkeypatch.setattr(sys, "executable", python)
    result = install(configured())
    assert (result.status, result.path) == (1, None)
    assert "--user" in result.err
    assert install(configured(), "--user").status == 0


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("", "would not find the service's database"),
        ("daemon.state_dir = '/home/owner/state'", "no home"),
        ('daemon.state_dir = "/srv/a\\nUser=root"', "unusual character"),
        ("daemon = { state_dir = 'state', ping_url = { credential = 'a:b' } }", "name the credential"),
    ],
)
def test_what_could_not_work_is_refused(install, tmp_path, text, says):
    (config := tmp_path / "config.toml").write_text(text)
    result = install(config)
    assert (result.status, result.path) == (1, None)
    assert says in result.err


def test_a_folder_closed_to_the_service_is_named(configured, install, service_folder):
    service_folder.chmod(0o700)
    sources = {
        "closed": {"kind": "files", "path": str(service_folder)},
        "open": {"kind": "files", "path": "/usr"},
    }
    out = install(configured(sources=sources)).out
    assert f"read {service_folder}," in out and "/usr" not in out


@needs_analyze
def test_exposure_is_under_2_even_with_claude_code(configured, install):
    result = install(configured(agent={"kind": "claude-code", "command": ["/opt/stand-in"]}))
    assert "MemoryDenyWriteExecute=no" in result.lines
    for path in (UNITS / "heartbeatd.service", result.path):
        command = ["systemd-analyze", "security", "--offline=true", "--threshold=19", path]
        subprocess.run(command, check=True, capture_output=True)


@needs_analyze
@pytest.mark.parametrize("which", ["--system", "--user"])
def test_systemd_knows_every_line(configured, install, monkeypatch, which):
    monkeypatch.setattr(sys, "executable", "/bin/sh")
    path = install(configured(daemon={"ping_url": {"credential": "ping"}}), which).path
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", path], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ({"kind": "command", "command": "exit 3"}, "forbids sudo"),
        ({"kind": "command", "command": "kill -TRAP $$"}, "MemoryDenyWriteExecute"),
        ({"kind": "command", "command": "echo >&2 no", "expect_empty": True}, "forbids sudo"),
        ({"kind": "command", "command": ["./config.toml"]}, "no privileges"),
        ({"kind": "files", "path": "/var/tmp/heartbeatd-absent"}, "its own /tmp"),
        ({"kind": "files", "path": "/srv/tmp/heartbeatd-absent"}, None),
        ({"kind": "command", "command": "echo not-json", "format": "json"}, None),
    ],
)
def test_a_failure_that_the_sandbox_can_cause_says_so(configured, monkeypatch, source, says):
    def failure():
        result = heartbeatd("check", "--live", "--json", "-c", configured(sources={"it": source}))
        assert result.status == 1
        return json.loads(result.out)["findings"][0]["detail"]

    assert "systemd sandbox" not in failure()
    assert "\nEnvironment=HEARTBEATD_HARDENED=1\n" in (UNITS / "heartbeatd.service").read_text()
    monkeypatch.setenv("HEARTBEATD_HARDENED", "1")
    said = failure()
    assert says in said if says else "systemd sandbox" not in said
    assert explain(said) == said
