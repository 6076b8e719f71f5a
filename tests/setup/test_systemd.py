"""Both units, as `service install` writes them, under a real systemd.

As root: .venv/bin/pytest -m opt_in tests/setup/test_systemd.py
"""

import os
import shlex
import time

import pytest

from tests.process.test_backup import PACK, RESTORE, UNPACK
from tests.setup.sandbox import PYTHON, Sandbox, eventually

pytestmark = [
    pytest.mark.opt_in,
    pytest.mark.skipif(os.geteuid() != 0 or not PYTHON.exists(), reason=f"needs root and {PYTHON}"),
]

SECRETS = """
[sources.secrets]
kind = "command"
command = 'test "$A $B" = "from-env from-credential" && echo both arrived'
env = { A = { env = "SHOP_TOKEN" }, B = { credential = "shop-key" } }
expect_empty = true

[sources.unsaved]
kind = "command"
command = "true"
env.A = { credential = "not-saved" }
"""


def start(box, option=""):
    """Does what `service install` says, short of what needs the journal or logind."""
    said = box.run(f"heartbeatd service install --{box.manager} {option}")
    for line in said.partition("To start it:\n")[2].splitlines():
        if line.split()[0] not in ("journalctl", "loginctl"):
            box.run(line)
    return said


def source(name, command):
    return f'[sources.{name}]\nkind = "command"\ncommand = """{command}"""\nexpect_empty = true\n'


@pytest.mark.parametrize("manager", ["system", "user"])
def test_from_init_to_stop(manager):
    base = "/etc" if manager == "system" else "/home/owner/.config"
    folder, cli = f"{base}/heartbeatd", "runuser -u heartbeatd -- " * (manager == "system") + "heartbeatd"
    with Sandbox(manager) as box:
        box.run(f"heartbeatd init -c {folder}/config.toml")
        box.run(f"cat >>{folder}/config.toml", input=SECRETS)
        box.write(f"{folder}/secrets.env", "SHOP_TOKEN=from-env\n")
        box.write(f"{base}/credstore/shop-key", "from-credential\n")
        box.run(f"chmod -R go= {base}/credstore")
        assert "not-saved" in start(box)
        assert box.logged("ready"), "the start returned before the daemon was ready"
        assert box.shown("StatusText") == "Watching 4 sources"
        assert box.systemctl("is-enabled heartbeatd") == "enabled"
        first = box.shown("MainPID")

        eventually(lambda: box.logged("verdict", source="secrets"))
        assert "not-saved is empty" in eventually(lambda: box.logged("source_failing"))[0]["why"]
        box.write(f"{folder}/inbox/note.txt", "An outage")
        eventually(lambda: box.logged("verdict", source="inbox"))
        assert {entry["source"] for entry in box.logged("source_failing")} == {"unsaved"}
        for command in (cli, "heartbeatd"):
            assert '"running": true' in box.run(f"{command} status --json", status=1)

        box.run(f"cat >>{folder}/config.toml", input=source("added", "true"))
        box.systemctl("reload heartbeatd")
        eventually(lambda: box.shown("StatusText") == "Watching 5 sources")
        box.run(f"cp {folder}/config.toml /tmp/good && echo 'evry = 1' >>{folder}/config.toml")
        box.systemctl("reload heartbeatd", status=1)
        assert "reload refused" in box.shown("StatusText")
        box.run(f"cat /tmp/good >{folder}/config.toml")
        box.systemctl("reload heartbeatd")

        time.sleep(8)  # longer than the watchdog allows
        assert (box.shown("SubState"), box.shown("MainPID")) == ("running", first)
        box.run(f"kill -STOP {first}")
        eventually(lambda: len(box.logged("ready")) == 2 and box.shown("SubState") == "running")
        assert box.shown("NRestarts") == "1"

        box.systemctl("stop heartbeatd")
        assert (box.shown("Result"), box.shown("ExecMainStatus")) == ("success", "0")
        assert len(box.logged("stopped")) == len(box.logged("verdict", source="inbox")) == 1

        box.run(f"echo 'evry = 1' >>{folder}/config.toml")
        box.systemctl("start heartbeatd", status=1)
        assert (box.shown("SubState"), box.shown("ExecMainStatus")) == ("failed", "78")


@pytest.mark.parametrize("manager", ["system", "user"])
def test_odd_paths_reach_the_daemon_as_they_are(manager):
    odd = """a b%h ${HOME} [x]; "q" \\n é"""
    folder, watched = f"/srv/heartbeatd {odd}", f"/tmp/in:{odd}"
    config = (
        f"[daemon]\nstate_dir = 'state'\n[sources.odd]\nkind = 'files'\npath = '{watched}'\nbackfill = true"
    )
    with Sandbox(manager) as box:
        box.write(f"{folder}/config.toml", config + SECRETS)
        box.write(f"{folder}/secrets.env", "SHOP_TOKEN=from-env\n")
        box.write(
            f"{'/etc' if manager == 'system' else '/home/owner/.config'}/credstore/shop-key",
            "from-credential",
        )
        box.write(f"{watched}/note.txt", "Hello")
        option = f"-c {shlex.quote(folder)}/config.toml"
        start(box, option)
        eventually(lambda: box.logged("verdict", source="odd") and box.logged("verdict", source="secrets"))
        box.systemctl("reload heartbeatd")
        assert '"running": true' in box.run(f"heartbeatd status --json {option}", status=None)


def test_what_the_sandbox_allows_and_forbids():
    python = "/opt/heartbeatd/bin/python -c"
    sdks = "anthropic, apprise, github, googleapiclient.discovery, regex, selectolax.lexbor, slack_sdk"
    allowed = {
        "libraries": f"{python} 'import {sdks}'",
        "processes": "pgrep -x systemd && cat /proc/meminfo",
        "home": "cat /home/owner/open && test $(stat -c %d /home) = $(cat /srv/home-device)",
        "own-home": "touch ~/file /tmp/file",
    }
    forbidden = {
        "write": "touch /srv/shared/file",
        "tmp": "cat /tmp/real",
        "group": "cat /var/log/private.log",
        "jit": f"{python} 'import mmap; mmap.mmap(-1, 4096, prot=7)'",
        "nice": f"{python} 'import os; os.nice(1)'",
        "netlink": f"{python} 'import socket as s; s.socket(s.AF_NETLINK, s.SOCK_RAW)'",
    }
    allowing = """[Service]
ReadWritePaths=/srv/shared
BindReadOnlyPaths=/tmp/real
SupplementaryGroups=adm
MemoryDenyWriteExecute=no
RestrictAddressFamilies=AF_NETLINK
SystemCallFilter=@resources
"""
    tables = "".join(source(name, f"{line} && echo ran") for name, line in (allowed | forbidden).items())
    with Sandbox("system") as box:
        box.run("mkdir -p -m 777 /srv/shared /home/owner && touch /home/owner/open /tmp/real")
        box.run("stat -c %d /home >/srv/home-device")
        box.run("install -m 640 -g adm /dev/null /var/log/private.log")
        box.write("/etc/heartbeatd/config.toml", tables)
        start(box)

        def sources(event):
            return {entry["source"] for entry in box.logged(event)}

        eventually(lambda: len(sources("verdict") | sources("source_failing")) == len(allowed | forbidden))
        assert (sources("verdict"), sources("source_failing")) == (allowed.keys(), forbidden.keys())
        box.write("/etc/systemd/system/heartbeatd.service.d/override.conf", allowing)
        box.run("systemctl daemon-reload && systemctl restart heartbeatd")
        eventually(lambda: sources("verdict") == (allowed | forbidden).keys())


def test_the_manuals_steps_restore_a_backup_and_move_to_a_machine_with_other_user_ids():
    def follow(steps):
        box.run(f'set -e; cd /tmp; sudo() {{ "$@"; }}\n{steps}')

    def arrives(name, times=1):
        box.write(f"/etc/heartbeatd/inbox/{name}.eml", f"From: a@acme.example\nSubject: {name}\n\nHi")
        eventually(lambda: len(box.logged("verdict", subject=name)) == times)

    with Sandbox("system") as box:
        box.run("heartbeatd init -c /etc/heartbeatd/config.toml --watch inbox")
        start(box)
        eventually(lambda: '"health": "ok"' in box.run("heartbeatd status --json", status=None))
        arrives("before")
        follow("sudo heartbeatd backup FILE")
        arrives("after")
        follow(RESTORE)
        eventually(lambda: len(box.logged("verdict", subject="after")) == 2)
        follow(PACK)
        box.run("rm -r /etc/heartbeatd /var/lib/heartbeatd /etc/systemd/system/heartbeatd.service")
        box.run("uid=$(id -u heartbeatd) && userdel heartbeatd && useradd -r -u $uid another")
        follow(UNPACK)
        start(box)
        arrives("moved")
        assert box.run("stat -c %U /var/lib/heartbeatd/heartbeatd.db") == "heartbeatd"
        assert len(box.logged("verdict", subject="before")) == 1 and not box.logged("source_failing")
