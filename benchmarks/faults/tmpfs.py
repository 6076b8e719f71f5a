"""The state directory is a small file system, which another file fills. Run it under `unshare -Urm`."""

import subprocess
from contextlib import contextmanager, suppress

from benchmarks.faults.outage import survive
from benchmarks.faults.stage import KINDS
from heartbeatd.base.units import MIB


def _mount(stage):
    (state := stage.folder / "state").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", state], check=True)
    stage.callback(subprocess.run, ["umount", "--lazy", state], check=True)


@contextmanager
def _filled(stage):
    with suppress(OSError):
        (stage.folder / "state/filler").write_bytes(bytes(32 * MIB))
    yield
    stage.daemon.wait_for("store_failing")
    (stage.folder / "state/filler").unlink()


def run(seed, size=80, kinds=KINDS):
    """`size` is the seconds for which it stays full."""
    return survive(seed, size, kinds, _filled, _mount)
