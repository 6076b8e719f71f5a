import json
from datetime import timedelta

import pytest

from heartbeatd.base.errors import NeedsOperator, RetryAt, Transient
from heartbeatd.llm.backend import MaybeBilled, Reply, RunEnded, RunFailed
from tests.fakes.agents import DESTINATION, FakeHermes, FakeOpenClaw, FakeReceiver
from tests.fakes.server import LOGIN_PAGE, RESET, Response
from tests.llm.asking import ANSWER, NOW, ask, failure, opened, prompt, refresh_cache

HANDED_OVER = Reply(handed_over=True)


@pytest.fixture
def plain():
    with FakeReceiver(lambda request: ANSWER) as server:
        yield server


@pytest.fixture
def openclaw():
    with FakeOpenClaw() as server:
        yield server


@pytest.fixture
def hermes():
    with FakeHermes(lambda: NOW) as server:
        yield server


@pytest.fixture(
    params=[pytest.param(style, marks=pytest.mark.slow) for style in ("plain", "openclaw", "hermes")]
)
def any_style(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (LOGIN_PAGE, MaybeBilled),
        (Response(LOGIN_PAGE.body, 202), MaybeBilled),
        (Response("<h1>Sign in</h1>", headers={"Content-Type": "text/html"}), MaybeBilled),
        (RESET, MaybeBilled),
        (Response(b"", 504), MaybeBilled),
        (Response(b"", 503), Transient),
        (Response(b"", 409), Transient),
        (Response(b"", 429), RetryAt),
        (Response(b"", 404), NeedsOperator),
        (Response(b"", 302, {"Location": "/login"}), NeedsOperator),
    ],
)
async def test_a_fault_is_never_taken_for_delivery(any_style, fault, kind):
    any_style.faults.append(fault)
    await failure(any_style.config(delivers=True), kind)
    assert len(any_style.requests) == 1


async def test_a_wrong_or_missing_secret_needs_the_owner(any_style):
    await failure(any_style.config(secret="dummy-wrong"), NeedsOperator, "`secret`")
    await failure(any_style.config(secret=None), NeedsOperator, "`secret`")
    assert not any_style.runs


async def test_a_body_too_large_is_unusable(any_style):
    any_style.outage = Response("Too large", 413)
    assert (await ask(any_style.config())).unusable == "was sent more than it can take"


async def test_a_cache_ping_wakes_nobody(any_style):
    await refresh_cache(any_style.config())
    assert not any_style.requests


async def test_a_bad_url_is_reported_without_being_quoted(plain):
    for url in (plain.url.removeprefix("http://"), f"{plain.url}x/dummy-token", f"{plain.url}/a\nb"):
        await failure(plain.config(url=url), NeedsOperator, "`url`")


async def test_plain_posts_the_request_and_reads_the_answer(plain):
    answer = ANSWER | {"cost_usd": 0.02, "model": "mine"}
    plain.answer = lambda request: answer
    assert await ask(plain.config()) == Reply(text=json.dumps(answer), cost_usd=0.02, model="mine")
    [request] = plain.requests
    assert request.body.decode() == prompt().request
    assert (request.headers["Content-Type"], request.headers["Idempotency-Key"]) == (
        "application/json",
        "wake-1",
    )


async def test_plain_text_is_an_answer_even_if_labelled_html(plain):
    plain.outage = Response("Grüße: call the bank.", headers={"Content-Type": "text/html"})
    assert (await ask(plain.config())).text == "Grüße: call the bank."


@pytest.mark.parametrize("status", [200, 202, 204])
async def test_plain_silence_is_a_failure_unless_the_receiver_delivers(plain, status):
    plain.outage = Response(b"", status)
    await failure(plain.config(), MaybeBilled, "`delivers = true`")
    assert await ask(plain.config(delivers=True)) == HANDED_OVER


async def test_a_plain_receiver_that_crashed_may_have_called_its_model(plain):
    plain.outage = Response("Traceback", 500)
    await failure(plain.config(), MaybeBilled, "500")


@pytest.mark.slow
@pytest.mark.parametrize("style", ["openclaw", "hermes"])
async def test_a_retry_starts_no_second_run_and_the_items_arrive_whole(request, style):
    agent = request.getfixturevalue(style)
    assert [await ask(agent.config()), await ask(agent.config())] == [HANDED_OVER] * 2
    [run] = agent.runs
    assert run["message"].endswith(prompt().request)
    assert "Judge the items" not in run["message"]
    await ask(agent.config(), key="wake-2")
    assert len(agent.runs) == 2


@pytest.mark.parametrize(
    ("completion", "reply"),
    [
        (None, HANDED_OVER),
        ({"status": "ok", "replyDisposition": "visible"}, Reply(handed_over=True, delivered=True)),
        ({"status": "ok", "replyDisposition": "empty"}, Reply(unusable="gave no answer")),
        (
            {"status": "ok", "deliveryError": "delivery-failed"},
            Reply(unusable="could not deliver its answer"),
        ),
        (
            {"status": "ok", "replyDisposition": "silent"},
            Reply(text='{"verdicts": [{"id": "1", "needed": false, "message": ""}]}'),
        ),
    ],
)
async def test_openclaw_says_whether_the_owner_was_told(openclaw, completion, reply):
    openclaw.completion = completion
    assert await ask(openclaw.config(**DESTINATION)) == reply


async def test_openclaw_is_given_its_destination_and_agent(openclaw):
    await ask(openclaw.config(**DESTINATION | {"to": -4242}))
    assert openclaw.runs[0].items() >= {"channel": "telegram", "to": "-4242", "agentId": "mail"}.items()
    for key in ("channel", "agent_id"):
        await failure(openclaw.config(**DESTINATION | {key: "other"}), NeedsOperator, f"`{key}`")


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"channel": "slack"}, "together"),
        ({"to": "1"}, "together"),
        (DESTINATION | {"style": "hermes"}, "only"),
    ],
)
def test_half_a_destination_or_one_for_another_agent_is_refused(openclaw, keys, says):
    with pytest.raises(ValueError, match=says):
        opened(openclaw.config(**keys))


@pytest.mark.parametrize(("status", "kind"), [("error", RunFailed), ("skipped", RunEnded)])
async def test_openclaw_reports_a_failed_run_with_200(openclaw, status, kind):
    openclaw.completion = {"status": status, "replyDisposition": "empty"}
    await failure(openclaw.config(), kind, "see its log")


async def test_openclaw_did_not_start_the_run(openclaw):
    openclaw.faults.extend([Response({"ok": False}, 502), Response({"ok": False}), Response(b"", 204)])
    for kind in (Transient, RunFailed, MaybeBilled):
        await failure(openclaw.config(), kind)


async def test_hermes_signs_each_retry_anew(hermes):
    hermes.faults.append(Response(b"", 503))
    async with opened(hermes.config(), now=lambda: hermes.clock()) as backend:
        with pytest.raises(Transient):
            await backend.ask(prompt())
        hermes.clock = lambda: NOW + timedelta(minutes=10)
        assert await backend.ask(prompt()) == HANDED_OVER
    await failure(hermes.config(), NeedsOperator, "clocks")


async def test_hermes_ignoring_the_event_needs_the_owner(hermes):
    hermes.events = ["push"]
    await failure(hermes.config(), NeedsOperator, "`events`")
    hermes.events.append("heartbeatd")
    assert await ask(hermes.config()) == HANDED_OVER
