"""A third of all calls to services, models and the phone fail, in six ways."""

import json
from collections import Counter
from functools import cache
from random import Random

from benchmarks.faults.stage import KINDS, ImapTap, Stage, untouched
from tests.fakes.server import HANG, LOGIN_PAGE, RESET, Response

WAYS = ("5xx", "429", "hang", "reset", "html", "cut")
TO_LOGIN_PAGE = Response(LOGIN_PAGE.body, 302, {"Location": "/login"})
"""What a proxy answers in the phone's place, where any 2xx is a delivery."""
MAX_HEALTH_MESSAGES = 2
"""For one subject: that it is failing, and that it has recovered."""
ITEMS_A_SECOND = 10
LEAST_SHARE = 1 / 3
"""A kind starves if less of it than this has arrived when the faults end."""
FEWEST_JUDGED = 50
"""With fewer items of a kind than this, the few that are still on their way would decide its share."""


class Saboteur:
    def __init__(self, stage, seed, ways):
        self.counts, self._stage, self._ways = Counter(), stage, ways
        # One for each kind, so that the order in which their calls interleave changes nothing.
        self._random = cache(lambda kind: Random(f"{seed} {kind}"))

    def __call__(self, kind, answer):
        random = self._random(kind)
        way = random.choice(self._ways) if random.random() < 1 / 3 else "none"
        self.counts[way] += 1
        if way == "none":
            return answer()
        # A call that is cut has been acted on, and one that hangs or is reset may have been.
        acted = way == "cut" or (way in ("hang", "reset") and random.random() < 0.5)
        response = answer() if acted else None
        if acted and (calls := self._stage.ledger.calls.get(kind)):
            calls[-1].spoiled = True
        return {
            "5xx": Response("upstream error", random.choice([500, 502, 503])),
            "429": Response("slow down", 429, {"Retry-After": "1"}),
            "hang": HANG,
            "reset": RESET,
            "html": TO_LOGIN_PAGE if kind == "notification" else LOGIN_PAGE,
            "cut": _halved(response or Response(), random),
        }[way]


def _halved(response, random):
    """Either the connection closes early, or a proxy has made the half look whole."""
    body, headers = response.body, dict(response.headers)
    if not isinstance(body, str | bytes):
        body, headers["Content-Type"] = json.dumps(body), "application/json"
    if random.random() < 0.5:
        headers |= {"Content-Length": len(body), "Connection": "close"}
    return Response(body[: len(body) // 2], response.status, headers)


def _in_imap(fault):
    if fault in (HANG, RESET):
        return fault
    refusals = {429: b"TAG NO [LIMIT] Slow down", 200: b"<html>" if fault is LOGIN_PAGE else b"* 1 FETCH (UI"}
    return refusals.get(fault.status, b"TAG NO [UNAVAILABLE] Try later")


def _arrived(ledger):
    """The share of each kind's items that has arrived, and the kinds that starve."""
    published, missing = Counter(kind for kind, _ in ledger.published.values()), ledger.missing()
    shares = {kind: round(1 - missing[kind] / count, 2) for kind, count in published.items()}
    judged = (kind for kind, count in published.items() if count >= FEWEST_JUDGED)
    return shares, [kind for kind in judged if shares[kind] < LEAST_SHARE]


def run(seed, size=3000, kinds=KINDS, ways=WAYS, timeout=5, haste=0):
    """`size` is the number of items. A hang ends after `timeout`. Each item skips `haste` seconds."""
    with Stage(seed, kinds) as stage:
        ImapTap(stage, _in_imap)
        stage.configure(
            triage={"timeout": timeout},
            agent={"timeout": timeout, "fallback_after": 4 * timeout},
            notify={"urls": [f"{stage.phone.apprise_url}?rto={timeout}"]},
            sources={kind: {"timeout": 2 * timeout} for kind in stage.worlds},
        )
        stage.begin()
        stage.tap = saboteur = Saboteur(stage, seed, ways)
        for number in range(size):
            if number == size // 3:  # amid the blips, one failure that only the owner can fix
                stage.worlds["files"].revoke()
            if number == 2 * size // 3:
                stage.daemon.wait_for("source_failing", source="files")
                stage.worlds["files"].restore()
            stage.pass_time(haste)
            stage.trickle(1, 1 / ITEMS_A_SECOND)
        stage.settle(patience=0)
        arrived, starved = _arrived(stage.ledger)
        stage.tap = untouched
        stage.pass_time(haste * 40)
        stage.publish(1, ["webhook"])
        caught_up = stage.settle(patience=400)  # longer than any backoff
        result = stage.reckon()
        told = Counter(line.partition(" is ")[0].partition(" has ")[0] for line in stage.health_messages())
        if flood := {subject: count for subject, count in told.items() if count > MAX_HEALTH_MESSAGES}:
            result["faults"]["flood"] = flood
        if starved:
            result["faults"]["starved"] = starved
        if told["source files"] < MAX_HEALTH_MESSAGES:
            result["faults"]["not_told"] = "source files"
        return result | {
            "injected": dict(saboteur.counts),
            "arrived_when_mended": arrived,
            "caught_up_seconds": caught_up,
            "health_messages": dict(told),
        }
