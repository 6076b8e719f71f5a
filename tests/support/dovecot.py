"""A private Dovecot on loopback, which reads nothing of the machine's own Dovecot."""

import grp
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.fakes.tls import issue
from tests.support.programs import require
from tests.web.site import free_port

PASSWORD = "dummy-imap-password"
_CONFIG = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
mail_location = maildir:{folder}/mail/%n
mail_fsync = never
ssl = required
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group}
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {starttls_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot(NamedTuple):
    """Any user can sign in with PASSWORD, and gets an empty mailbox."""

    ca_file: Path
    tls_port: int
    starttls_port: int


@contextmanager
def serve():
    program = require("dovecot", "/usr/sbin")
    account = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
    user, group = account.pw_name, grp.getgrgid(account.pw_gid).gr_name
    with tempfile.TemporaryDirectory() as name:
        shutil.chown(folder := Path(name), user)
        server = Dovecot(issue(folder)[0], free_port(), free_port())
        config = _CONFIG.format(folder=folder, user=user, group=group, password=PASSWORD, **server._asdict())
        (folder / "dovecot.conf").write_text(config)
        unprivileged = {} if os.geteuid() else {"user": user, "group": group, "extra_groups": []}
        with subprocess.Popen([program, "-F", "-c", folder / "dovecot.conf"], **unprivileged) as process:
            try:
                _wait_for(process, server.starttls_port)
                yield server
            finally:
                process.terminate()


def _wait_for(process, port):
    while process.poll() is None:
        with (
            suppress(ConnectionRefusedError),
            socket.create_connection(("127.0.0.1", port), 60) as connection,
        ):
            assert connection.recv(100).startswith(b"* OK")
            return
        time.sleep(0.02)
    raise AssertionError("Dovecot did not start")
