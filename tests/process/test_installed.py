"""Installed into an empty environment, outside the checkout. It downloads the dependencies; CI runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.web.site import free_port

REPOSITORY = Path(__file__).parents[2]
INSTALL_ENVIRONMENT = dict(os.environ)
"""Taken before the tests hide any proxy that pip needs."""


def install(origin, folder):
    target = f"git+{REPOSITORY.as_uri()}"
    if origin == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
        subprocess.run(build, cwd=REPOSITORY, check=True)
        (target,) = folder.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run(
        [folder / "venv/bin/pip", "install", "--quiet", target], env=INSTALL_ENVIRONMENT, check=True
    )
    return folder / "venv/bin/heartbeatd"


@pytest.mark.opt_in
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_set_up_the_daemon_the_unit_and_the_dashboard_work(origin, tmp_path):
    program = install(origin, tmp_path)

    def heartbeatd(*args):
        return subprocess.run(
            [program, *args], cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    (inbox := tmp_path / "inbox").mkdir()
    heartbeatd("init", "--yes", "--watch", inbox)
    port = free_port()
    with (tmp_path / "home/.config/heartbeatd/config.toml").open("a") as config:
        config.write(f"listen = {port}\n")  # it ends with [daemon]
    heartbeatd("run", "--once")
    (inbox / "note.txt").write_text("Hello.")
    heartbeatd("run", "--once")
    assert json.loads(heartbeatd("items", "--json"))[0]["verdict"] == "triage"

    heartbeatd("service", "install", "--user")
    assert str(tmp_path / "venv") in (tmp_path / "home/.config/systemd/user/heartbeatd.service").read_text()

    with subprocess.Popen([program, "run"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            assert any('"ready"' in line for line in daemon.stderr)
            link = next(word for word in heartbeatd("dashboard").split() if word.startswith("http"))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", follow_redirects=True) as browser:
                browser.get(link)
                assert "note.txt" in browser.get("/items").text
        finally:
            daemon.terminate()
