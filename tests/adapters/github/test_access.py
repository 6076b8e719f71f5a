"""Repositories, tokens and keys."""

import pytest
from pydantic import ValidationError

from heartbeatd.adapter import NeedsOperator
from tests.fakes.github import TOKEN, FakeGitHub, user
from tests.fakes.server import Response
from tests.support.driver import sorted_texts
from tests.worlds.github import NOTIFIED, WATCHED


async def test_a_missing_repository_stops_no_other(github, world, source):
    await source.restart(world.table | {"repos": ["acme/gone", "acme/api"]})
    bodies = github.burst(160, reason=None)
    assert sorted_texts(await source.poll()) == bodies
    await source.poll()
    assert isinstance(source.problem, NeedsOperator)
    assert "acme/gone" in str(source.problem)
    assert github.calls_to("/repos/acme/gone/issues") == 1


async def test_a_repository_that_comes_back_kept_its_place(github, source):
    github.open_issue("meanwhile", reason=None)
    hidden = github.repos.pop("acme/api")
    await source.poll()
    github.repos["acme/api"] = hidden
    assert sorted_texts(await source.poll(after=300)) == ["meanwhile"]
    assert source.problem is None


async def test_an_added_repository_takes_its_own_baseline(github, world, source):
    identity = source.settings.identity()
    github.open_issue("old", repo="acme/web", reason=None)
    github.open_issue("kept", reason=None)
    await source.restart(world.table | {"repos": ["Acme/API", "acme/web"]})
    assert sorted_texts(await source.poll()) == ["kept"]
    github.open_issue("new", repo="acme/web", reason=None)
    assert sorted_texts(await source.poll()) == ["new"]
    assert source.settings.identity() == identity


@pytest.mark.parametrize("keys", [WATCHED | {"repos": "acme/former", "watch": "issues"}])
async def test_a_renamed_repository_is_followed(github, driver):
    github.renamed["acme/former"] = "acme/api"
    source = driver()
    await source.poll()
    github.open_issue("news")
    github.run("failure")
    assert [item.thread for item in await source.poll()] == ["acme/api#1"]


async def test_a_rotated_token_repeats_nothing(github, world, source):
    github.open_issue("news")
    await source.poll()
    emitted, identity = len(source.emitted), source.settings.identity()
    github.tokens = {"ghp_another_dummy": github.tokens[TOKEN]}
    await source.restart(world.table | {"token": "ghp_another_dummy"})
    github.statuses.clear()
    await source.poll()
    await source.poll()
    assert [status for path, status in github.statuses if path != "/user"] == [200] * 6 + [304] * 6
    assert (len(source.emitted), source.settings.identity()) == (emitted, identity)


async def test_another_account_takes_a_new_baseline_of_notifications(github, world, source):
    github.notify("Theirs", "Discussion", "subscribed")
    github.open_issue("in the repository", reason=None)
    github.tokens["ghp_another_dummy"] = {"id": 2, **user("successor")}
    await source.restart(world.table | {"token": "ghp_another_dummy"})
    assert sorted_texts(await source.poll()) == ["in the repository"]


async def test_a_fine_grained_token_is_explained_until_its_file_is_mended(github, driver, tmp_path):
    github.tokens["github_pat_dummy"] = github.tokens[TOKEN]
    (tmp_path / "token").write_text("github_pat_dummy\n")
    source = driver({"token": {"file": "token"}})
    await source.poll()
    github.open_issue("news")
    assert sorted_texts(await source.poll()) == ["news"]
    assert isinstance(source.problem, NeedsOperator)
    assert "classic token" in str(source.problem)
    assert github.calls_to("/notifications") == 1
    (tmp_path / "token").write_text(TOKEN)
    await source.poll()
    assert source.problem is None


@pytest.mark.parametrize("token", ["ghp_dummy\n# my token", "“ghp_dummy”"])
async def test_a_mangled_token_is_named_but_not_shown(driver, token):
    with pytest.raises(NeedsOperator, match="token alone") as failure:
        await driver({"token": token}).poll()
    assert "ghp_" not in str(failure.value)


async def test_a_base_url_without_the_api_root_says_so(github, driver):
    source = driver({"base_url": github.url})
    await source.poll()
    assert isinstance(source.problem, NeedsOperator)
    assert "base_url" in str(source.problem)


@pytest.mark.parametrize("status", [403, 404])
async def test_a_token_whose_user_is_withheld_works_and_is_seldom_asked_about(github, driver, status):
    github.broken["^/user$"] = Response({"message": "Resource not accessible by integration"}, status)
    source = driver()
    await source.poll()
    for body in ("meet @ noon", "cc @colleague"):
        github.open_issue(body)
        assert [(item.text, item.to_me) for item in await source.poll()] == [(body, False)]
        assert source.problem is None
    assert github.calls_to("/user") == 1
    github.broken.clear()
    github.open_issue("@owner look")
    assert [item.to_me for item in await source.poll(after=6 * 3600)] == [True]


async def test_losing_and_regaining_the_user_takes_no_baseline(github, source):
    for broken in ({"^/user$": Response({}, 403)}, {}):
        github.broken = broken
        github.notify("Plans", "Discussion", "subscribed")
        await source.restart()
        assert len(await source.poll()) == 1


@pytest.mark.parametrize("keys", [NOTIFIED])
async def test_what_may_be_aimed_at_an_unknown_owner_is_not_hidden_by_a_bot(github, source):
    github.broken["^/user$"] = Response({}, 403)
    await source.restart()
    issue = github.issues[0]
    github.clock.advance(minutes=10)
    github.comment(issue, "@owner the deploy failed", "helper[bot]", reason="mention")
    assert [item.bulk for item in await source.poll()] == [True, False]
    github.comment(issue, "Unrelated")
    github.act(issue, "assigned", "helper[bot]", assignee=user("owner"))
    assert "acme/api#1 assigned: Title 1" in [item.subject for item in await source.poll() if not item.bulk]


async def test_a_change_of_account_is_told_once(github, source):
    github.tokens[TOKEN] = {"id": 2, **user("successor")}
    await source.restart()
    for _ in range(2):
        await source.poll()
    assert ["another GitHub user" in notice for notice in source.notices] == [True]


@pytest.mark.parametrize(
    ("wrong", "hint"),
    [
        ({"repos": ["api"]}, "OWNER/NAME"),
        ({"repos": ["acme/api?state=open"]}, "OWNER/NAME"),
        ({"repos": ["acme/.."]}, "OWNER/NAME"),
        ({"watch": ["stars"]}, "releases"),
        ({"notifications": False, "repos": []}, "nothing is watched"),
    ],
)
def test_a_wrong_key_says_what_is_right(driver, wrong, hint):
    with pytest.raises(ValidationError, match=hint):
        driver(wrong)


async def test_a_proxy_in_the_environment_is_used(github, driver, monkeypatch):
    with FakeGitHub(github.clock) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//name:p%40ss@"))
        await driver().poll()
    assert github.requests == []
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bmFtZTpwQHNz"
