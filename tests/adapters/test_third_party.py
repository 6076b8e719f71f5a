"""examples/adapter is built, installed into a scratch folder, and run by the real process."""

import json
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.tls import certify
from tests.fakes.web import FakeWeb

PACKAGE = Path(__file__).parents[2] / "examples/adapter"
CONFIG = """
daemon.state_dir = "state"
[sources.site]
kind = "certificate"
host = "127.0.0.1"
port = {port}
warn_days = {warn_days}
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--isolated", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", target, PACKAGE], check=True
    )
    return target


class Site:
    def __init__(self, folder, installed, web):
        self._folder, self._installed = folder, installed
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        web._server.socket = self._tls.wrap_socket(web._server.socket, server_side=True)
        self._port = web._server.server_port

    def certify(self, days):
        self._tls.load_cert_chain(certify(self._folder / "site.pem", "127.0.0.1", days))

    def heartbeatd(self, *args, warn_days=(14, 7)):
        (config := self._folder / "config.toml").write_text(
            CONFIG.format(port=self._port, warn_days=list(warn_days))
        )
        env = os.environ | {
            "PYTHONPATH": str(self._installed),
            "SSL_CERT_FILE": str(self._folder / "site.pem"),
        }
        command = [sys.executable, "-m", "heartbeatd", *args, "-c", config]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    def deliveries(self, **keys):
        done = self.heartbeatd("run", "--once", **keys)
        assert done.returncode == 0, done.stderr
        return [json.loads(line)["event"] for line in done.stderr.splitlines()].count("delivered")


@pytest.fixture
def site(tmp_path, installed):
    site = Site(tmp_path, installed, web := FakeWeb())
    with web:
        yield site


def test_it_is_under_fifty_lines():
    assert 0 < sum(len(path.read_text().splitlines()) for path in PACKAGE.glob("*.py")) < 50


def test_the_daemon_tells_each_warning_once(site):
    site.certify(days=60)
    assert site.deliveries() == 0
    site.certify(days=12)
    assert [site.deliveries(), site.deliveries()] == [1, 0]
    assert site.deliveries(warn_days=(14, 13)) == 1


def test_try_shows_a_warning_and_then_an_expired_certificate(site):
    site.certify(days=3)
    first, second = json.loads(site.heartbeatd("try", "site", "--json", "--wait", "0").stdout)["runs"]
    assert "The certificate of 127.0.0.1 expires on" in first["items"][0]["subject"] and not second["items"]
    site.certify(days=-1)
    failed = site.heartbeatd("try", "site")
    assert failed.returncode == 1 and "certificate has expired" in failed.stderr
