"""Input past each limit, under a memory cap, while the loop's answers are timed from outside."""

import gzip
import signal
import sys
import time
import zlib
from functools import cache

from benchmarks.faults.life import PATIENCE
from benchmarks.faults.stage import Stage
from heartbeatd.base.units import MIB
from tests.fakes.server import Response
from tests.fakes.web import FakeWeb
from tests.mail.hostile import PAST_A_LIMIT

MEMORY_CAP = 768 * MIB
"""On the data segment, which also counts each thread's stack."""
_GZIP = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
_HTML = {"Content-Type": "text/html"}


@cache
def _bomb():
    """A gibibyte of spaces in a megabyte."""
    packer, block = zlib.compressobj(wbits=31), b" " * MIB
    first, rest = (packer.compress(block) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + rest * 1023


# A case sets its input going on a stage. It returns the log entry to expect, and words of its reason.


def _page(response, says, **keys):
    def case(stage):
        web = stage.enter_context(FakeWeb())
        web.outage = response()
        return _source(stage, {"kind": "http", "url": web.url} | keys), says

    return case


def _command(program, says, **keys):
    table = {"kind": "command", "command": [sys.executable, "-c", program]} | keys
    return lambda stage: (_source(stage, table), says)


def _service(kind, says):
    def case(stage):
        stage.tap = lambda called, answer: Response(_bomb(), 200, _GZIP) if called == kind else answer()
        return {"event": "source_failing", "source": kind}, says

    case.kinds = (kind,)
    return case


def _model(status, kind="anthropic"):
    def case(stage):
        web = stage.enter_context(FakeWeb())
        web.outage = Response(gzip.compress(_bomb()), status, _GZIP | {"Content-Encoding": "gzip, gzip"})
        _reconfigure(stage, triage={"kind": kind, "model": "claude-haiku-5-5", "base_url": web.url})
        stage.publish(1, ["webhook"])
        return {"event": "verdict", "verdict": "fail_open"}, "the model server"

    return case


def _source(stage, table):
    _reconfigure(stage, sources={"hostile": table})
    return {"event": "source_failing", "source": "hostile"}


def _reconfigure(stage, **tables):
    stage.configure(**tables)
    stage.daemon.signal(signal.SIGHUP)
    stage.daemon.wait_for("reloaded")


def _config(text, says):
    def case(stage):
        stage.save_config(text())
        stage.daemon.signal(signal.SIGHUP)
        return {"event": "reload_failed"}, says

    return case


def _mail(name):
    def case(stage):
        (draft := stage.folder / "draft").write_bytes(PAST_A_LIMIT[name]())
        draft.rename(stage.worlds["files"].inbox / "hostile.eml")
        return {"event": "delivered"}, ""

    case.kinds = ("files",)
    return case


def _sender_pattern(stage):
    _reconfigure(stage, rules={"ignore": ["*a*a*a*a*a*a*@news.example"]})
    stage.post(json={"id": "long", "from": "a" * 300, "text": "hello"}, timeout=0.1)
    return {"event": "delivered"}, ""


def _push(stage):
    stage.post(content=b'{"a":' * 100_000, timeout=PATIENCE)
    return {"event": "push_refused"}, "64 levels"


CASES = {
    "gzip bomb to http": _page(lambda: Response(_bomb(), 200, _GZIP), "32 MiB"),
    "gzip bomb to gmail": _service("gmail", "16 MB"),
    "gzip bomb from anthropic": _model(200),
    "gzip bomb in anthropic's error": _model(500),
    "gzip bomb from openai": _model(200, "openai"),
    "endless output": _command("while True: print('x' * 9999)", "32 MiB"),
    "deep JSON": _command("print('[' * 100_000)", "64 levels", format="json"),
    "deep JSON pushed": _push,
    "wide JSON": _command("print('[' + '[],' * 10**7 + '0]')", "2,000,000", format="json"),
    "backtracking regex": _command("print('a' * 5000 + '!')", "volatile", volatile=["(a|aa)+$"]),
    "backtracking sender pattern": _sender_pattern,
    "hostile page": _page(lambda: Response("<ul><li><div>" * 1_000_000, 200, _HTML), "too deeply nested"),
    "huge config": _config(lambda: "#" * 32 * MIB, "16 MiB"),
    "deep config": _config(lambda: "a = " + "[" * 100_000, "nested too deeply"),
    "40 MB mail": _mail("huge line"),
    "deep mail": _mail("deep blocks"),
}


def run(seed, size=0, names=tuple(CASES)):
    """`size` is how many of the cases to run, or 0 for all."""
    results = {name: _try(seed, CASES[name]) for name in names[: size or None]}
    faults = {name: result for name, result in results.items() if not result.pop("handled")}
    return {"faults": faults, "cases": {name: str(result) for name, result in results.items()}}


def _try(seed, case):
    with Stage(seed, (*getattr(case, "kinds", ()), "webhook")) as stage:
        stage.begin(MEMORY_CAP)
        daemon, started = stage.daemon, time.monotonic()
        expected, says = case(stage)
        pause, found = 0, []
        while not found and daemon.alive and time.monotonic() < started + PATIENCE:
            asked = time.monotonic()
            stage.post("nowhere", timeout=PATIENCE)
            pause = max(pause, time.monotonic() - asked)
            time.sleep(0.02)
            found = daemon.logged(**expected)
        said = found[0].get("why", "") if found else "nothing"
        return {
            "handled": bool(found) and says in said and daemon.alive,
            "seconds": round(time.monotonic() - started, 1),
            "longest_pause": round(pause, 2),
            "peak_mb": daemon.alive and daemon.peak_mb(),
            "said": said,
        }
