"""What was published, and what the models and the phone received. The daemon's log has no say here."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

_MARKER = re.compile(r"mark\d{6}")
_NEXT_STAGE = {"triage": "agent", "agent": "notification", "notification": None}


@dataclass(eq=False)
class Call:
    life: int
    items: list[int] = field(default_factory=list)
    text: str = ""
    for_vip: bool = False
    spoiled: bool = False
    """Its answer was kept from the daemon."""


class Ledger:
    def __init__(self):
        self.published = {}
        """By marker: its source, and whether the owner must hear of it."""
        self.calls = {kind: [] for kind in _NEXT_STAGE}
        self._ids = defaultdict(set)

    def new_text(self, source, matters):
        marker = f"mark{len(self.published):06}"
        self.published[marker] = source, matters
        return marker if matters else f"{marker} noise"

    def identify(self, id, text):
        for marker in _MARKER.findall(text):
            self._ids[marker].add(int(id))

    def missing(self):
        """By source. What matters must reach the phone, and the rest at least the queue."""
        told = {id for call in self.calls["notification"] for id in call.items}
        return Counter(
            source
            for marker, (source, matters) in self.published.items()
            if not (self._ids[marker] & told if matters else self._ids[marker])
        )

    def queued_twice(self):
        return Counter(self.published[marker][0] for marker, ids in self._ids.items() if len(ids) > 1)

    def repeats(self):
        """Calls whose items came again: those in flight at a kill or left unanswered, and any others."""
        excused, unexcused = Counter(), Counter()
        noise = {id for mark, (_, matters) in self.published.items() if not matters for id in self._ids[mark]}
        for kind, calls in self.calls.items():
            in_flight, next_with = self.in_flight_at_kills(kind), {}
            for call in reversed(calls):
                again = {id: next_with[id] for id in call.items if id in next_with}
                if kind == "agent" and len(call.items) > 1:
                    # By design, an item that was dismissed in a batch may be asked about once more, alone.
                    again = {
                        id: later for id, later in again.items() if later.items != [id] or id not in noise
                    }
                if lives := {later.life for later in again.values()}:
                    killed = call in in_flight and call.life not in lives
                    (excused if call.spoiled or killed else unexcused)[kind] += 1
                next_with |= dict.fromkeys(call.items, call)
        return excused, unexcused

    def in_flight_at_kills(self, kind):
        """The calls of which nothing in the rest of their life shows that they had ended.

        A call has ended once one of its items has gone on to the next stage, or another call of its kind
        has been made that had to wait for it. Only a call for a VIP waits for none, and since it can
        overtake one that has already set out, it takes two such calls to show that it has ended.
        """
        passed_on = {(call.life, id) for call in self.calls.get(_NEXT_STAGE[kind], ()) for id in call.items}
        in_flight, waited = set(), Counter()
        for call in reversed(self.calls[kind]):
            followed = waited[call.life] >= (2 if call.for_vip else 1)
            if not followed and not any((call.life, id) in passed_on for id in call.items):
                in_flight.add(call)
            waited[call.life] += not call.for_vip
        return in_flight
