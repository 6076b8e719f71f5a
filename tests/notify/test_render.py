from heartbeatd.domain import Line, Notification, Priority
from heartbeatd.notify.render import Capacity, render


def note(kind, *lines, **fields):
    return Notification(seat="", kind=kind, created_at=0, lines=[Line(line) for line in lines], **fields)


def test_a_listed_item_does_not_repeat_what_its_title_quotes():
    lines = [
        Line("disk reported 1 line", excerpt="/var is full", item=4, title="disk: /var is full"),
        Line("b"),
    ]
    (post,) = render([Notification(seat="", kind="wake", created_at=0, lines=lines)])
    assert post.body == "• disk: /var is full (#4)\n\n• b"


def test_merged_notices_end_in_the_present_state():
    failing = note("health", title="mail is failing", preface="Sign in again")
    recovered = note("health", title="mail has recovered")
    body = render([failing, recovered, failing])[0].body
    assert body.rindex("is failing") > body.index("has recovered")


def test_each_item_stands_under_its_own_reason_and_a_run_shares_one():
    reasons = {"a": "It is down.", "b": "It is down.", "c": "It refused.", "d": "It is down."}
    body = render([note("fallback", item, preface=reason) for item, reason in reasons.items()])[0].body
    assert body.split("\n\n") == ["It is down.", "• a", "• b", "It refused.", "• c", "It is down.", "• d"]


def test_vips_keep_their_words_and_links_ahead_of_the_storms_that_came_with_them():
    def batch(name):
        vip = Line(name, f"Call {name}.", url=f"https://mail.example/{name}", priority=Priority.VIP)
        storm = [Line(f"{name}{n}: an alert", sender=f"{name}{n}") for n in range(500)]
        return Notification(seat="", kind="wake", created_at=0, lines=[vip, *storm], priority=Priority.VIP)

    (post,) = render([batch("Ann"), batch("Bob")], Capacity(4000))
    assert post.body.split("\n\n")[0] == "• Ann\nCall Ann.\nhttps://mail.example/Ann"
    assert post.body.split("\n\n")[1].startswith("• Bob\nCall Bob.\nhttps://mail.example/Bob")
    assert len(post.body) <= 4000 and "more: heartbeatd items" in post.body


def test_a_link_is_never_cut_and_a_cut_answer_says_where_the_rest_is():
    def bodies(message, url, max_posts):
        lines = [Line("Pat", message, url=url)]
        wake = Notification(seat="", kind="wake", created_at=0, lines=lines)
        return [post.body for post in render([wake], Capacity(160), max_posts)]

    link = f"https://mail.example/{'a' * 100}"
    assert bodies("word " * 20, link, 3)[1] == link
    assert "https" not in "".join(bodies("Sign it.", link * 2, 3))
    assert bodies("word " * 200, "", 1)[0].endswith("More: heartbeatd items")


def test_a_failure_is_not_counted_among_a_storm_of_successes():
    storm = note("wake", *(f"Backup {n}: {3 * (n == 70)} errors" for n in range(1, 400)))
    body = render([storm], Capacity(4000))[0].body
    assert "(+397 like it)" in body and "Backup 70: 3 errors" in body
