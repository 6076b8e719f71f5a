"""Credentials, refusals and the transport, through the Gmail source."""

import gzip
import json
import logging
import random
import re
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from datetime import timedelta

import anyio
import pytest
from pydantic import ValidationError

from heartbeatd.adapter import NeedsOperator, RetryAt, Transient
from tests.fakes.gmail import FakeGmail
from tests.fakes.google import CALENDAR_SCOPE, CLIENT, GMAIL_SCOPE, OWNER, REFRESH_TOKEN, error, oauth_error
from tests.fakes.server import CUT_OFF, LOGIN_PAGE, RESET, Response
from tests.support.driver import TRIES, Clock, Driver
from tests.worlds import world


@pytest.fixture
def gmail():
    with FakeGmail(Clock()) as gmail:
        yield gmail


@pytest.fixture
def source_with(gmail, tmp_path):
    def source_with(credentials, **keys):
        table = {"kind": "gmail", "credentials": credentials, "base_url": gmail.url, **keys}
        return Driver(table, folder=tmp_path, clock=gmail.clock)

    return source_with


@pytest.fixture
def source(gmail, source_with):
    return source_with(json.dumps(gmail.authorized_user()))


async def reads_mail(gmail, source):
    await source.poll()
    id = gmail.deliver("private words")
    return id in [item.id for item in await source.poll()]


@pytest.mark.parametrize("credentials", ["google.json", {"file": "google.json"}, {"env": "GOOGLE_JSON"}])
async def test_credentials_come_from_a_path_or_a_secret(
    gmail, source_with, tmp_path, monkeypatch, credentials
):
    text = json.dumps(gmail.authorized_user(), indent=2)
    (tmp_path / "google.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("GOOGLE_JSON", text)
    assert await reads_mail(gmail, source_with(credentials))


async def test_an_access_token_is_kept_until_it_is_refused(gmail, source):
    assert await reads_mail(gmail, source)
    assert len(gmail.calls("/token")) == 1
    gmail.access_tokens.clear()
    assert await reads_mail(gmail, source)
    assert len(gmail.calls("/token")) == 2


async def test_a_service_account_acts_as_the_user_with_one_scope(gmail, source_with):
    assert await reads_mail(gmail, source_with(json.dumps(gmail.service_account()), user=OWNER))
    assert list(gmail.access_tokens.values()) == [{GMAIL_SCOPE}]


async def test_moving_to_a_service_account_keeps_the_place(gmail, source, source_with):
    await source.poll()
    gmail.deliver("news")
    delegated = source_with(json.dumps(gmail.service_account()), user=OWNER)
    delegated.stored_cursor = source.stored_cursor
    assert delegated.settings.identity() == source.settings.identity()
    assert len(await delegated.poll()) == 1


async def test_a_refused_service_account_says_what_to_mend(gmail, source_with):
    key = json.dumps(gmail.service_account())
    await source_with(key, user=OWNER).poll()
    with pytest.raises(NeedsOperator, match="`user` still exist"):
        await source_with(key, user="nobody@acme.example").poll()
    gmail.delegated_scopes = {CALENDAR_SCOPE}
    with pytest.raises(NeedsOperator, match=f"delegation for {GMAIL_SCOPE}"):
        await source_with(key, user=OWNER).poll()


@pytest.mark.parametrize(
    ("make", "user", "says"),
    [
        (lambda g: g.desktop_client(), None, "an OAuth client, not a sign-in"),
        (lambda g: g.authorized_user() | {"refresh_token": None}, None, "has no `refresh_token`"),
        (lambda g: g.authorized_user() | {"token_uri": "nowhere"}, None, "not a web address"),
        (lambda g: g.authorized_user() | {"client_secret": "wrong"}, None, "refused the OAuth client"),
        (lambda g: g.authorized_user() | {"refresh_token": "dead"}, None, "7 days"),
        (lambda g: g.authorized_user(), OWNER, "remove `user`"),
        (lambda g: g.service_account(), None, "set `user`"),
        (lambda g: g.service_account() | {"private_key": "damaged"}, OWNER, "download a new key"),
        (lambda g: [g.authorized_user()], None, "not a whole JSON object"),
    ],
)
async def test_wrong_credentials_say_what_to_do(gmail, source_with, tmp_path, make, user, says):
    (tmp_path / "google.json").write_text(json.dumps(make(gmail)))
    with pytest.raises(NeedsOperator, match=says) as raised:
        await source_with("google.json", user=user).poll()
    assert "dummy" not in str(raised.value)


def test_user_is_an_address(source_with):
    with pytest.raises(ValidationError, match="expected an address"):
        source_with("google.json", user="owner")


@pytest.mark.parametrize("kind", ["gmail", "calendar", "drive"])
async def test_a_mended_file_is_picked_up(gmail, tmp_path, kind):
    with world(kind, tmp_path, gmail.clock) as seat:
        source = Driver(seat.table | {"credentials": "google.json"}, folder=tmp_path, clock=gmail.clock)
        sign_in = seat.server.authorized_user()
        (tmp_path / "google.json").write_text(json.dumps(sign_in | {"refresh_token": "dead"}))
        with pytest.raises(NeedsOperator):
            await source.poll()
        (tmp_path / "google.json").write_text(json.dumps(sign_in))
        await source.poll()
        seat.publish("news")
        assert len(await source.poll()) == 1


@pytest.mark.parametrize(
    ("response", "kind", "says"),
    [
        (error(403, "accessNotConfigured"), NeedsOperator, "Gmail API is off"),
        (error(403, "insufficientPermissions"), NeedsOperator, "tick every box"),
        (error(403, "domainPolicy"), NeedsOperator, "Workspace admin"),
        (error(401, "authError"), NeedsOperator, "auth google"),
        (error(400, "failedPrecondition", "Mail service not enabled"), NeedsOperator, "Workspace admin"),
        (error(400, "failedPrecondition", "Precondition check failed."), Transient, "retried"),
        (error(403, "rateLimitExceeded"), RetryAt, "limiting"),
        (Response("<html>Blocked</html>", 403), Transient, "HTTP 403"),
        (Response({}), Transient, "something else"),
        (Response(b"\xff\xfe"), Transient, "something else"),
        (Response(b"[" * 100_000), Transient, "something else"),
        (Response(b"not gzip", headers={"Content-Encoding": "gzip"}), Transient, "something else"),
    ],
)
async def test_refusals_are_told_apart(gmail, source, response, kind, says):
    await source.poll()
    gmail.intercept = lambda request: response
    with pytest.raises(kind, match=says):
        await source.poll()


async def test_a_compressed_reply_is_read(gmail, source):
    def compressed(request):
        assert request.headers.get_all("Accept-Encoding") == ["gzip"]
        body = json.dumps(gmail.serve(request).body).encode()
        return Response(gzip.compress(body), headers={"Content-Encoding": "gzip"})

    gmail.intercept = compressed
    assert await reads_mail(gmail, source)


@pytest.mark.parametrize(("layers", "says"), [(1, "over 16 MB"), (2, "something else")])
async def test_an_oversized_reply_is_given_up_before_it_is_inflated(gmail, source, layers, says):
    await source.poll()
    body = bytes(64 << 20)
    for _ in range(layers):
        body = gzip.compress(body)
    gmail.outage = Response(body, headers={"Content-Encoding": ", ".join(["gzip"] * layers)})
    tracemalloc.start()
    try:
        with pytest.raises(Transient, match=says):
            await source.poll()
        assert tracemalloc.get_traced_memory()[1] < 48 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("header", "prose", "wait"), [(30, -5, 30), (30, 900, 900), (1200, 900, 1200), (0, -5, 60)]
)
async def test_a_rate_limit_lasts_to_the_latest_time_named(gmail, source, header, prose, wait):
    now = gmail.clock()
    message = f"User-rate limit exceeded.  Retry after {now + timedelta(seconds=prose):%FT%T}.000Z"
    gmail.intercept = lambda _: error(429, "rateLimitExceeded", message, {"Retry-After": str(header)})
    with pytest.raises(RetryAt) as raised:
        await source.poll(after=0)
    assert raised.value.at == now + timedelta(seconds=wait)


@pytest.mark.parametrize(
    "fault", [Response("oops", 502), oauth_error("server_error", 503), LOGIN_PAGE, CUT_OFF, RESET]
)
async def test_a_failing_token_service_is_not_a_dead_sign_in_and_the_sdk_adds_no_tries(gmail, source, fault):
    gmail.outage = fault
    with pytest.raises(Transient):
        await source.poll()
    assert len(gmail.requests) == TRIES


async def test_sources_polled_at_once_get_their_own_replies(gmail, source_with):
    gmail.intercept = lambda request: Response(
        {"emailAddress": request.headers["Authorization"], "historyId": "1"}, headers={"Set-Cookie": "a=b"}
    )
    sources = [source_with(json.dumps(gmail.authorized_user())) for _ in range(24)]
    async with anyio.create_task_group() as tasks:
        for source in sources[1:]:
            tasks.start_soon(source.poll)
    await sources[0].poll()
    assert len({json.loads(source.stored_cursor)["account"] for source in sources}) == 24
    assert not any("Cookie" in request.headers for request in gmail.requests)


async def test_no_logger_gets_a_secret_or_a_body(gmail, source, caplog):
    caplog.set_level(logging.DEBUG)
    assert await reads_mail(gmail, source)
    assert "history" in caplog.text
    for private in (REFRESH_TOKEN, CLIENT["client_secret"], *gmail.access_tokens, "private words", '"raw"'):
        assert private not in caplog.text


def test_reading_a_config_does_not_import_the_sdk():
    code = "import sys; from heartbeatd_adapters import calendar, drive, gmail; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "heartbeatd_adapters.google" in modules
    assert "googleapiclient" not in modules


@pytest.mark.parametrize("kind", ["gmail", "calendar", "drive"])
async def test_nothing_is_lost_or_repeated_when_a_third_of_calls_fail(tmp_path, kind):
    rng, clock = random.Random(1), Clock()
    faults = [Response("oops", 503), error(429, "rateLimitExceeded"), LOGIN_PAGE, CUT_OFF, RESET]
    markers = [f"news-{n:03}" for n in range(90)]
    with world(kind, tmp_path, clock) as seat:
        source = Driver(seat.table, folder=tmp_path, clock=clock)
        await source.poll()
        seat.server.intercept = lambda _: rng.choice(faults) if rng.random() < 1 / 3 else None
        for n, marker in enumerate(markers):
            seat.publish(marker)
            if n % 40 == 20:
                (seat.server.expire_history if kind == "gmail" else seat.server.expire_tokens)()
            if n % 2:
                with suppress(Transient, RetryAt):
                    await source.poll(after=5)
                await source.restart()
        seat.server.intercept = lambda _: None
        await source.poll()
    told = source.items if kind == "drive" else source.emitted  # its search leaves repeats to the core
    assert sorted(re.search(r"news-\d+", item.text)[0] for item in told) == markers
