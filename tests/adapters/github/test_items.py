"""What becomes an item, and what it says."""

import pytest

from tests.fakes.github import NOT_FOUND, OWNER, WEB, user
from tests.fakes.server import Response
from tests.worlds.github import NOTIFIED, WATCHED

ROUTES = {"notified": NOTIFIED, "watched": WATCHED, "both": {}}
BOT = "helper[bot]"
every_route = pytest.mark.parametrize("route", ROUTES)


@pytest.fixture
def issue(github):
    return github.open_issue("From before the baseline")


@pytest.fixture
def pull(github):
    return github.open_issue("The owner's change", OWNER, pull=True, reason=None)


@pytest.fixture
def route():
    return "both"


@pytest.fixture
async def source(driver, github, issue, pull, route):
    async with driver(ROUTES[route]) as source:
        await source.poll()
        github.clock.advance(minutes=10)
        yield source
        assert source.problem is None


@every_route
async def test_a_comment_is_one_item_from_its_author(github, source, issue):
    comment = github.comment(issue, "> Is it urgent?\r\n\r\nIt can wait.", "boss")
    (item,) = await source.poll()
    assert (item.subject, item.text) == ("acme/api#1 comment: Title 1", "It can wait.")
    assert (item.sender, item.url, item.thread) == ("github:boss", comment["html_url"], "acme/api#1")
    assert (item.to_me, item.bulk, item.degraded) == (False, False, "")


@every_route
async def test_the_life_of_a_pull_request(github, source):
    pull = github.open_issue("<!-- Is this urgent? -->\nFaster now", pull=True)
    await source.poll()
    github.comment(pull, "Off by one", "reviewer", path="parser.py")
    await source.poll()
    github.close(pull, "boss", merged=True)
    await source.poll()
    assert [(item.subject, item.sender_name, item.text) for item in source.items] == [
        ("acme/api#3 new pull request: Title 3", "colleague", "Faster now"),
        ("acme/api#3 comment: Title 3", "reviewer", "On parser.py:\nOff by one"),
        ("acme/api#3 merged: Title 3", "boss", "The pull request was merged."),
    ]


@every_route
async def test_the_owners_own_actions_are_not_news(github, source, issue):
    github.open_issue("Mine", OWNER)
    github.comment(issue, "Mine", OWNER.upper())
    github.close(issue, OWNER)
    github.publish_release(github.draft_release("v1", by=OWNER), "subscribed")
    assert await source.poll() == []


@every_route
@pytest.mark.parametrize(
    ("body", "addressed"),
    [
        ("Coverage fell", False),
        ("@Owner, please look", True),
        ("cc @owner.", True),
        ("@owner-two and @owners", False),
        ("Bump @owner/sdk; mail help@owner.example", False),
    ],
)
async def test_a_bot_is_bulk_unless_it_addresses_the_owner(github, source, issue, body, addressed):
    github.comment(issue, body, BOT)
    (item,) = await source.poll()
    assert (item.sender, item.bulk, item.to_me) == (f"github:{BOT}", not addressed, addressed)


@every_route
async def test_a_bots_issue_that_is_assigned_to_the_owner_is_not_bulk(github, source):
    github.open_issue("Rotate the key", BOT, assignees=[user(OWNER)])
    (item,) = await source.poll()
    assert (item.bulk, item.to_me) == (False, True)


@every_route
async def test_a_release_is_one_item(github, source):
    github.publish_release(github.draft_release("v2", "Notes"), "subscribed")
    (item,) = await source.poll()
    assert (item.subject, item.text, item.sender) == ("acme/api release: v2", "Notes", "github:colleague")


@every_route
async def test_a_comment_by_a_deleted_user_arrives(github, source, issue):
    github.comment(issue, "Hello", None)
    assert [(item.text, item.sender) for item in await source.poll()] == [("Hello", "")]


@every_route
async def test_an_edit_is_news_only_if_it_adds_a_mention(github, source, issue):
    comment = github.comment(issue, "Frist")
    await source.poll()
    github.edit(comment, "First")
    assert await source.poll(after=7200) == []
    github.edit(comment, "First, @owner")
    github.act(issue, "mentioned", OWNER, reason="mention")
    assert [(item.text, item.to_me) for item in await source.poll()] == [("First, @owner", True)]


@every_route
async def test_an_inline_comment_drafted_long_before_its_review_arrives(github, source, pull):
    drafted = github.now()
    await source.poll(after=3 * 3600)
    await source.poll()
    github.comment(pull, "Rename this", path="a.py")["created_at"] = drafted
    assert [item.text for item in await source.poll()] == ["On a.py:\nRename this"]


@pytest.mark.parametrize(
    ("event", "fields", "what"),
    [
        ("assigned", {"assignee": user(OWNER)}, "assigned to you"),
        ("review_requested", {"requested_reviewer": user(OWNER)}, "needs your review"),
        ("review_requested", {"requested_team": {"name": "core"}}, "needs a review from core"),
    ],
)
async def test_a_request_is_addressed_to_the_owner_even_from_a_bot(
    github, source, issue, event, fields, what
):
    github.act(issue, event, BOT, reason="assign" if event == "assigned" else event, **fields)
    (item,) = await source.poll()
    assert item.subject == f"acme/api#1 {what}: Title 1"
    assert (item.sender, item.to_me, item.bulk) == (f"github:{BOT}", True, False)


async def test_reviews_of_the_owners_pull_request(github, source, pull):
    github.review(pull, "approved", by="boss")
    github.review(pull, "changes_requested", "Add a test")
    github.review(pull, "commented")
    assert [(item.subject, item.text, item.sender_name, item.to_me) for item in await source.poll()] == [
        ("acme/api#2 approved: Title 2", "Review: approved.", "boss", True),
        ("acme/api#2 changes requested: Title 2", "Add a test", "colleague", True),
    ]


async def test_a_bots_team_mention_is_not_lost_behind_its_bulk_twin(github, source, issue):
    github.comment(issue, "@acme/oncall the deploy failed", BOT, reason=None)
    await source.poll()
    github.touch(issue, "team_mention")
    assert [item.bulk for item in await source.poll()] == [False]


async def test_a_mention_does_not_stick_to_later_comments(github, source, issue):
    github.comment(issue, "@owner look", reason="mention")
    github.act(issue, "mentioned", OWNER, reason="mention")
    await source.poll()
    github.comment(issue, "Build passed", BOT)
    await source.poll()
    assert [(item.to_me, item.bulk) for item in source.items] == [(True, False), (False, True)]


@pytest.mark.parametrize("route", ["notified"])
@pytest.mark.parametrize("latest_is_null", [False, True])
async def test_bots_do_not_hide_an_earlier_mention(github, source, issue, latest_is_null):
    github.comment(issue, "@owner can you decide?", "boss", reason="mention")
    github.clock.advance(days=3)
    for _ in range(4):
        github.comment(issue, "Still stale", BOT)
    if latest_is_null:
        github.touch(issue, "mention")
    items = await source.poll()
    assert [(item.sender, item.bulk) for item in items] == [("github:boss", False)] + [
        (f"github:{BOT}", True)
    ] * 4


async def test_a_mention_edited_into_old_text_is_told(github, source, issue):
    github.comment(issue, "Build passed", BOT)
    github.act(issue, "mentioned", OWNER, reason="mention")
    assert [item.text for item in await source.poll() if item.to_me] == ["You were mentioned."]


@pytest.mark.parametrize("route", ["notified"])
async def test_joining_a_thread_does_not_replay_its_history(github, source):
    issue = github.open_issue("Not followed", reason=None)
    github.comment(issue, "Chatter", reason=None)
    await source.poll(after=86400)
    await source.poll()
    github.comment(issue, "@owner?", reason="mention")
    assert [item.text for item in await source.poll()] == ["@owner?"]


@pytest.mark.parametrize("route", ["notified"])
async def test_a_thread_read_elsewhere_arrives_marked_as_read(github, source, issue):
    github.comment(issue, "Seen on the phone")
    github.threads[0]["unread"] = False
    assert [item.read for item in await source.poll()] == [True]


@pytest.mark.parametrize(
    ("title", "kind", "reason", "to_me", "bulk"),
    [
        ("CI workflow run failed for main branch", "CheckSuite", "ci_activity", None, False),
        ("CI workflow run succeeded for main branch", "CheckSuite", "ci_activity", None, True),
        ("A dependency is vulnerable", "RepositoryDependabotAlertsThread", "security_alert", True, False),
        ("Plans", "Discussion", "mention", None, False),
    ],
)
async def test_a_notification_with_no_url_is_told_by_its_title(
    github, source, title, kind, reason, to_me, bulk
):
    github.notify(title, kind, reason)
    (item,) = await source.poll()
    assert title in item.subject
    assert (item.url, item.to_me, item.bulk) == (f"{WEB}/acme/api", to_me, bulk)


async def test_a_comment_on_a_commit(github, source):
    github.comment_on_commit("Why this?", "boss")
    assert [(item.sender, item.text) for item in await source.poll()] == [("github:boss", "Why this?")]


async def test_a_notification_whose_cause_is_unknown_is_still_told(github, source, issue):
    github.act(issue, "head_ref_force_pushed")
    (item,) = await source.poll()
    assert (item.subject, item.url) == ("acme/api#1 notification: Title 1", issue["html_url"])


@pytest.mark.parametrize("route", ["notified"])
@pytest.mark.parametrize("refusal", [NOT_FOUND, Response({"message": "Forbidden"}, 403)])
async def test_a_thread_that_the_token_cannot_open_is_told_by_its_title(github, source, issue, refusal):
    github.comment(issue, "Private")
    github.broken["^/repos/"] = refusal
    (item,) = await source.poll()
    assert item.subject == "acme/api#1 notification: Title 1"
    assert str(refusal.status) in item.degraded


async def test_a_bot_does_not_vouch_for_a_thread_that_was_read_in_part(github, source, issue):
    for _ in range(30):
        github.act(issue, "labeled", reason=None)
    github.act(issue, "assigned", assignee=user(OWNER))
    github.comment(issue, "Build passed", BOT)
    (item,) = [item for item in await source.poll() if not item.bulk]
    assert "too long" in item.degraded


@pytest.mark.parametrize("damage", [{"user": "?"}, {"updated_at": None}, {"created_at": "soon"}])
@pytest.mark.parametrize("route", ["watched"])
async def test_a_malformed_record_goes_on_and_blocks_nothing(github, source, damage):
    github.open_issue("Odd").update(damage)
    github.open_issue("Fine")
    assert sorted(item.text.split()[-1] for item in await source.poll()) == ["Fine", "Odd"]


async def test_a_release_published_long_after_its_draft(github, source):
    draft = github.draft_release("v3")
    await source.poll(after=4 * 86400)
    github.publish_release(github.draft_release("v2.1"))
    await source.poll(after=4 * 86400)
    github.publish_release(draft)
    await source.poll()
    assert [item.subject for item in source.items] == ["acme/api release: v2.1", "acme/api release: v3"]


@pytest.mark.parametrize(("by", "to_me"), [(OWNER, True), (BOT, False)])
async def test_each_failed_attempt_of_a_run_is_news(github, source, by, to_me):
    github.run("success", by)
    run = github.run(None, by)
    assert await source.poll() == []
    for attempt in (1, 2):
        run.update(conclusion="failure", run_attempt=attempt, updated_at=github.now())
        (item,) = await source.poll()
        assert (item.subject, item.to_me, item.bulk) == ("acme/api run failed: CI on main", to_me, False)


async def test_an_older_server_is_asked_who_closed_an_issue(github, source, issue):
    github.close(issue, "boss", reason=None)
    github.broken["/issues$"] = Response([{key: issue[key] for key in issue if key != "closed_by"}])
    assert [item.sender for item in await source.poll()] == ["github:boss"]


async def test_an_assignment_that_names_only_the_assignee_is_not_taken_for_the_owners_own(
    github, source, issue
):
    github.act(issue, "assigned", OWNER, reason="assign", assignee=user(OWNER))
    (item,) = await source.poll()
    assert (item.subject, item.sender, item.to_me) == ("acme/api#1 assigned to you: Title 1", "", True)


@pytest.mark.parametrize("by", [OWNER, BOT])
@pytest.mark.parametrize(
    ("event", "actor", "fields", "what"),
    [
        ("assigned", OWNER, {"assignee": user(OWNER)}, "assigned to you"),
        ("review_requested", BOT, {"requested_team": {"name": "core"}}, "needs a review from core"),
    ],
)
async def test_a_comment_does_not_swallow_an_ambiguous_request(
    github, source, issue, by, event, actor, fields, what
):
    github.act(issue, event, actor, reason="mention", **fields)
    for _ in range(2):
        github.comment(issue, "Unrelated", by)
        await source.poll()
    assert [item.subject for item in source.items if not item.bulk] == [f"acme/api#1 {what}: Title 1"]


@pytest.mark.parametrize("route", ["notified"])
async def test_a_mention_edited_into_a_comment_from_before_the_baseline(github, source, issue):
    comment = github.comment(issue, "Checklist", reason=None)
    comment["created_at"] = "2020-01-01T00:00:00Z"
    github.edit(comment, "Checklist: @owner to sign off")
    github.act(issue, "mentioned", OWNER, reason="mention")
    assert [(item.text, item.to_me) for item in await source.poll()] == [("You were mentioned.", True)]


@pytest.mark.parametrize("route", ["notified"])
async def test_an_event_from_before_the_baseline_explains_no_notification(github, source, pull):
    github.comment(pull, "Drafted long ago", path="a.py")["created_at"] = "2020-01-01T00:00:00Z"
    assert [item.subject for item in await source.poll()] == ["acme/api#2 notification: Title 2"]


async def test_a_mention_is_told_once_however_the_thread_goes_on(github, source, issue):
    github.act(issue, "mentioned", OWNER, reason="mention")
    for by in (BOT, OWNER, BOT):
        await source.poll(after=600)
        github.comment(issue, "Later", by)
    await source.poll()
    assert [item.text for item in source.items if not item.bulk] == ["You were mentioned."]


async def test_editing_a_comment_does_not_repeat_its_mention(github, source, issue):
    comment = github.comment(issue, "@owner lok", reason="mention")
    github.act(issue, "mentioned", OWNER, reason="mention")
    await source.poll(after=600)
    github.edit(comment, "@owner look")
    github.comment(issue, "Thanks", OWNER)
    assert await source.poll() == []
