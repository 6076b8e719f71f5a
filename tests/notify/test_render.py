from heartbeatd.domain import Line, Notification
from heartbeatd.notify.render import render


def note(kind, *lines, **fields):
    return Notification(seat="", kind=kind, created_at=0, lines=[Line(line) for line in lines], **fields)


def test_merged_notices_end_in_the_present_state():
    failing = note("health", title="mail is failing", preface="Sign in again")
    recovered = note("health", title="mail has recovered")
    body = render([failing, recovered, failing]).body
    assert body.rindex("is failing") > body.index("has recovered")


def test_each_item_stands_under_its_own_reason_and_a_run_shares_one():
    reasons = {"a": "It is down.", "b": "It is down.", "c": "It refused.", "d": "It is down."}
    body = render([note("fallback", item, preface=reason) for item, reason in reasons.items()]).body
    assert body.split("\n\n") == ["It is down.", "• a", "• b", "It refused.", "• c", "It is down.", "• d"]
