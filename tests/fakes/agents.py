"""Outside agents: a plain receiver, OpenClaw's and Hermes's webhooks, and stand-in programs."""

import hmac
import json
import sys
from datetime import UTC, datetime

from tests.fakes.server import FakeServer, Response

SECRET = "dummy-webhook-secret"
DESTINATION = {"channel": "telegram", "to": "4242", "agent_id": "mail"}


class _Webhook(FakeServer):
    def __init__(self):
        super().__init__()
        self.runs = []
        """The body of each request that started a run."""

    def config(self, **keys):
        """The keys of a config table that uses this server."""
        return {"kind": "webhook", "style": self.style, "url": self.url + self.path, "secret": SECRET, **keys}

    def handle(self, request):
        if (request.method, request.path) != ("POST", self.path):
            return Response("Not Found", 404)
        return self.receive(request)


class FakeReceiver(_Webhook):
    """`answer(request)` returns a dict or text, or a raw `Response`, HANG or RESET."""

    style, path = "plain", "/webhook/agent"

    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    def receive(self, request):
        if request.headers["Authorization"] != f"Bearer {SECRET}":
            return Response("Authorization data is wrong!", 403)
        self.runs.append(request.json())
        answer = self.answer(request.json())
        return Response(answer) if isinstance(answer, dict | str) else answer


class FakeOpenClaw(_Webhook):
    """`completion` is how a run ends; None is a release that does not report it.

    It follows 2026.9.6, which `tests/agents` runs: a repeated key replays even a failure, and only a visible
    answer with a destination is delivered.
    """

    style, path = "openclaw", "/hooks/agent"

    def __init__(self):
        super().__init__()
        self.completion = {"status": "ok", "replyDisposition": "visible"}
        self._replays = {}

    def receive(self, request):
        if "token" in request.query:
            return Response("Hook token must be provided in a header", 400)
        if request.headers["Authorization"] != f"Bearer {SECRET}":
            return Response("Unauthorized", 401)
        if len(request.body) > 256 * 1024:
            return Response("Payload Too Large", 413)
        body = request.json()
        if not body.get("message") or ("channel" in body) != ("to" in body):
            return Response({"ok": False, "error": "invalid payload"}, 400)
        if body.get("channel", "telegram") != "telegram":
            return Response({"ok": False, "error": "channel must be last|telegram"}, 400)
        if body.get("agentId", "main") not in ("main", "mail"):
            return Response({"ok": False, "error": f'unknown agentId "{body["agentId"]}"'}, 400)
        key = request.headers["Idempotency-Key"] or ""
        replay = (key, request.body) if 0 < len(key) <= 256 else object()
        if replay not in self._replays:
            self.runs.append(body)
            waits = self.completion and body.get("waitForCompletion")
            waited = {"completion": self._delivery(body) | self.completion} if waits else {}
            self._replays[replay] = {"ok": True, "runId": f"run-{len(self.runs)}", **waited}
        return Response(self._replays[replay])

    def _delivery(self, body):
        if self.completion["status"] != "ok":
            return {}
        sent = self.completion.get("replyDisposition") == "visible" and "deliveryError" not in self.completion
        return {"delivered": sent and "to" in body, "deliveryAttempted": "to" in body}


class FakeHermes(_Webhook):
    """As 0.19.0 does, it answers before the run, and never says how that ended."""

    style, path = "hermes", "/webhooks/heartbeatd"

    def __init__(self, clock=lambda: datetime.now(UTC)):
        super().__init__()
        self.clock = clock
        self.events = []
        self._seen = set()

    def receive(self, request):
        if len(request.body) > 2**20:
            return Response({"error": "Payload too large"}, 413)
        timestamp = request.headers["X-Webhook-Timestamp"]
        signature = hmac.new(SECRET.encode(), f"{timestamp}.".encode() + request.body, "sha256").hexdigest()
        fresh = abs(self.clock().timestamp() - int(timestamp)) <= 300
        if not fresh or request.headers["X-Webhook-Signature-V2"] != signature:
            return Response({"error": "Invalid signature"}, 401)
        body, key = request.json(), request.headers["X-Request-ID"] or object()
        if self.events and body.get("event_type") not in self.events:
            return Response({"status": "ignored"})
        if key in self._seen:
            return Response({"status": "duplicate"})
        self._seen.add(key)
        self.runs.append(body)
        return Response({"status": "accepted"}, 202)


_STAND_IN = """#!{python} -IS
import json, os, sys
from pathlib import Path

here = Path(__file__)
files = [Path(name) for name in (*sys.argv[1:], os.environ.get("HEARTBEATD_INSTRUCTIONS_FILE", "")) if name]
call = {{
    "argv": sys.argv[1:],
    "stdin": sys.stdin.buffer.read().decode(),
    "env": dict(os.environ),
    "cwd": os.getcwd(),
    "listing": os.listdir(),
    "files": {{
        str(file): {{"text": file.read_text("utf-8"), "private": not file.parent.stat().st_mode & 0o077}}
        for file in files
        if file.is_absolute() and file.is_file()
    }},
}}
with here.with_suffix(".calls").open("a") as calls:
    print(json.dumps(call), file=calls)
script = json.loads(here.with_suffix(".script").read_text())
sys.stdout.buffer.write(script["stdout"].encode())
sys.stderr.write(script["stderr"])
sys.exit(script["status"])
"""


class StandIn:
    """A program at `path` that records how it was run and prints what it was told to."""

    def __init__(self, path):
        self.path = path
        path.write_text(_STAND_IN.format(python=sys.executable))
        path.chmod(0o700)
        self.prints("")

    def prints(self, stdout, *, stderr="", status=0):
        text = stdout if isinstance(stdout, str) else json.dumps(stdout)
        script = {"stdout": text, "stderr": stderr, "status": status}
        self.path.with_suffix(".script").write_text(json.dumps(script))

    @property
    def calls(self):
        log = self.path.with_suffix(".calls")
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def claude_result(result, **fields):
    """What `claude -p --output-format json` prints."""
    return {"type": "result", "subtype": "success", "is_error": False, "result": result, **fields}
