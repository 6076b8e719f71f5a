import json
import textwrap

import pytest

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd_adapters.google.signin import SignIn
from tests.fakes.gmail import FakeGmail
from tests.fakes.google import CALENDAR_SCOPE, GMAIL_SCOPE
from tests.fakes.server import LOGIN_PAGE, RESET, Response
from tests.support.driver import Clock, Driver


@pytest.fixture
def google():
    with FakeGmail(Clock()) as google:
        yield google


@pytest.fixture
def sign_in(google):
    return SignIn("\ufeff" + json.dumps(google.desktop_client()))


async def test_what_is_saved_reads_mail_and_nothing_more(google, sign_in, tmp_path):
    saved = sign_in.finish(google.consent(sign_in.url))
    assert google.grants[json.loads(saved)["refresh_token"]] == {GMAIL_SCOPE, CALENDAR_SCOPE}
    assert "secret" not in sign_in.url
    table = {"kind": "gmail", "credentials": saved, "base_url": google.url}
    async with Driver(table, folder=tmp_path, clock=google.clock) as source:
        await source.poll()
        google.deliver("news")
        assert len(await source.poll()) == 1


@pytest.mark.parametrize(
    "paste",
    [lambda url: f' "{url}#"\n', lambda url: url.removeprefix("http://"), lambda url: textwrap.fill(url, 30)],
    ids=["quoted", "no scheme", "wrapped"],
)
def test_an_untidy_paste_is_read(google, sign_in, paste):
    assert json.loads(sign_in.finish(paste(google.consent(sign_in.url))))["refresh_token"] in google.grants


@pytest.mark.parametrize(
    ("paste", "says"),
    [
        (lambda g, url: "", "not the address"),
        (lambda g, url: url, "not the address"),
        (lambda g, url: g.consent(SignIn(json.dumps(g.desktop_client())).url), "another sign-in"),
        (lambda g, url: g.consent(url, refuse="access_denied"), "denied"),
        (lambda g, url: g.consent(url, refuse="admin_policy_enforced"), "Workspace admin"),
        (lambda g, url: g.consent(url, untick=[CALENDAR_SCOPE]), "to Google Calendar was not granted"),
        (lambda g, url: g.consent(url.replace("offline", "online")), "no refresh token"),
        (lambda g, url: g.consent(url).replace("code-", "stale-"), "expired or was used"),
    ],
)
def test_a_failed_sign_in_says_why_and_can_be_tried_again(google, sign_in, paste, says):
    with pytest.raises(NeedsOperator, match=says):
        sign_in.finish(paste(google, sign_in.url))
    assert "refresh_token" in sign_in.finish(google.consent(sign_in.url))


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda g: {"web": g.desktop_client()["installed"]}, "Web application"),
        (lambda g: g.service_account(), "needs no sign-in"),
        (lambda g: g.authorized_user(), "a saved sign-in"),
        (lambda g: {"installed": {"client_id": "dummy"}}, "not a whole OAuth client"),
        (lambda g: "text", "not a whole OAuth client"),
    ],
)
def test_the_wrong_file_is_named(google, make, says):
    with pytest.raises(NeedsOperator, match=says):
        SignIn(json.dumps(make(google)))


def test_a_deleted_client_is_named(google):
    sign_in = SignIn(
        json.dumps({"installed": google.desktop_client()["installed"] | {"client_secret": "old"}})
    )
    with pytest.raises(NeedsOperator, match="refused the OAuth client"):
        sign_in.finish(google.consent(sign_in.url))


@pytest.mark.parametrize("fault", [Response("oops", 503), LOGIN_PAGE, RESET])
def test_an_outage_is_not_the_owners_mistake(google, sign_in, fault):
    google.outage = fault
    with pytest.raises(Transient):
        sign_in.finish(google.consent(sign_in.url))
