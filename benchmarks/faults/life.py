"""One life of the daemon's process, from its start to its death."""

import atexit
import json
import os
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
PATIENCE = 90


def wait_until(condition, seconds=PATIENCE):
    """Says whether it came true."""
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return bool(met)


@cache
def _launcher():
    paths = os.pathsep.join(map(str, (REPOSITORY, REPOSITORY / "adapters")))
    launcher = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.faults.launcher"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=REPOSITORY,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": paths},
    )
    atexit.register(launcher.communicate)
    return launcher


class Life:
    def __init__(self, folder, number, memory_cap=None):
        self.number, self._events, self._unread = number, [], b""
        self.stray_lines = []
        """What it wrote that is not its log, such as a traceback."""
        self._log = (folder / f"log-{number}").open("w+b")
        launcher = _launcher()
        print(json.dumps([str(folder), self._log.name, memory_cap]), file=launcher.stdin, flush=True)
        self.pid = int(launcher.stdout.readline())

    @property
    def alive(self):
        """It holds its files until the last of its threads has gone."""
        return self._status("State") != "Z" or self._status("Threads") != "1"

    def signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        assert wait_until(lambda: not self.alive)

    def close(self):
        self.kill()
        self.events()
        self._log.close()

    def events(self):
        if not self._log.closed:
            *lines, self._unread = (self._unread + self._log.read()).split(b"\n")
            for line in lines:
                try:
                    self._events.append(json.loads(line))
                except ValueError:
                    self.stray_lines.append(line.decode(errors="replace"))
        return self._events

    def logged(self, event, since=0, **fields):
        return [e for e in self.events()[since:] if e["event"] == event and e.items() >= fields.items()]

    def wait_for(self, event, since=0, **fields):
        wait_until(lambda: self.logged(event, since, **fields) or not self.alive)
        found = self.logged(event, since, **fields)
        assert found, f"no {event} {fields}: {self.stray_lines[-20:] or self.events()[-10:]}"
        return found[0]

    def signs_of_bugs(self):
        reasons = [event.get("why", "") for event in self.events()]
        return [why for why in reasons if "report this bug" in why] + self.stray_lines

    def peak_mb(self):
        return int(self._status("VmHWM")) // 1024

    def census(self, samples=5):
        """The least of a few samples, since calls in flight are no leak."""
        taken = []
        for _ in range(samples):
            since = len(self.events())
            self.signal(signal.SIGUSR2)
            counted = self.wait_for("census", since)
            taken.append(
                {
                    "tasks": counted["tasks"],
                    "blocks": counted["blocks"],
                    "files": len(list(Path(f"/proc/{self.pid}/fd").iterdir())),
                    "threads": int(self._status("Threads")),
                    "mb": round(int(self._status("RssAnon")) / 1024, 1),
                }
            )
            time.sleep(0.13)
        return {name: min(sample[name] for sample in taken) for name in taken[0]}

    def _status(self, field):
        return Path(f"/proc/{self.pid}/status").read_text().partition(f"{field}:")[2].split()[0]
