"""A VIP's mail reaches the owner whatever the real OpenClaw or Hermes does. Run `make test-agents`."""

import itertools
import json
import re
from contextlib import ExitStack

import pytest

from tests.agents.real import Hermes, OpenClaw, installed, wait_until
from tests.fakes.server import Response
from tests.process.conftest import Home

pytestmark = pytest.mark.opt_in
BROKEN = Response({"error": {"message": "The model is broken.", "type": "invalid_request_error"}}, 400)
NUMBERS = itertools.count(100)


@pytest.fixture(scope="module", params=[OpenClaw, Hermes], ids=lambda kind: kind.name)
def agent(request, tmp_path_factory):
    with installed(request.param, tmp_path_factory.mktemp(request.param.name)) as agent, agent.gateway():
        yield agent


@pytest.fixture
def subject():
    return f"contract-{next(NUMBERS)}"


@pytest.fixture
def home(agent, subject, tmp_path):
    table = agent.table(tmp_path)
    agent.model.script, agent.telegram.blocked = lambda body: f"Sign {subject} today.", False
    with ExitStack() as stack:
        home = Home(tmp_path, stack)
        home.configure(agent=table)
        yield home


def only(agent, kind):
    if not isinstance(agent, kind):
        pytest.skip(f"only for {kind.name}")


def send_mail(home, subject):
    """Start the daemon, let a VIP write, and wait until the item has its outcome."""
    daemon = home.start()
    wait_until(lambda: json.loads(home.cli("status", "--json").out)["sources"][0]["last_success"])
    home.mail(subject)
    wait_until(lambda: daemon.logged("verdict") and item(home)["outcome"], lambda: "".join(daemon.lines))
    return daemon


def item(home):
    return json.loads(home.cli("why", "1", "--json").out)


def mentions(texts, subject):
    return sum(subject in text.replace("\\", "") for text in texts)


def test_check_wakes_the_agent_and_has_no_warning(agent, home, subject):
    result = home.cli("check", "--live", "--wake-agent")
    assert "3 ok, 0 failed, 0 untried, 0 warnings" in result.out
    wait_until(lambda: mentions(agent.telegram.messages, subject), agent.log.read_text)


def test_working(agent, home, subject):
    daemon = send_mail(home, subject)
    wait_until(lambda: mentions(agent.telegram.messages, subject), agent.log.read_text)
    turn = agent.model.turns_about(subject)[0]
    tools = [tool["function"]["name"] for tool in turn.get("tools", ())]
    assert not [name for name in tools if re.search("exec|terminal|process|read|write|edit|patch", name)]
    if isinstance(agent, Hermes):
        daemon.wait_for("delivered")
        assert home.phone.times_told(subject) == 1
    else:
        daemon.stop()
        home.once()
        assert (len(agent.model.turns_about(subject)), home.phone.messages) == (1, [])


@pytest.mark.parametrize("trouble", ["silent", "unable to deliver", "failing"])
def test_in_trouble(agent, home, subject, trouble):
    home.configure(agent={"fallback_after": "5s"})
    if trouble == "unable to deliver":
        agent.telegram.blocked = True
    else:
        agent.model.script = lambda body: agent.silence if trouble == "silent" else BROKEN
    send_mail(home, subject)
    wait_until(lambda: home.phone.times_told(subject))
    wait_until(lambda: agent.model.turns_about(subject), agent.log.read_text)
    if agent.telegram.blocked:
        wait_until(lambda: mentions(agent.telegram.refused, subject), agent.log.read_text)
    assert (home.phone.times_told(subject), mentions(agent.telegram.messages, subject)) == (1, 0)


def test_a_failed_run_is_run_again_at_the_first_retry(agent, home, subject):
    only(agent, OpenClaw)
    agent.model.script = lambda body: f"Sign {subject}." if agent.model.turns_about(subject)[1:] else BROKEN
    daemon = send_mail(home, subject)
    assert (mentions(agent.telegram.messages, subject), item(home)["outcome"]) == (1, "handed_over")
    assert len(daemon.logged("wake")) == 1


def test_the_manuals_mail_agent_finds_no_tool_that_acts(agent, home, subject):
    only(agent, OpenClaw)
    search = {"name": "tool_search", "arguments": json.dumps({"query": "session status exec write gateway"})}
    call = {"tool_calls": [{"index": 0, "id": "call-1", "type": "function", "function": search}]}
    agent.model.script = lambda body: "Done." if agent.model.turns_about(subject)[1:] else call
    send_mail(home, subject)
    [found] = (one for one in agent.model.turns_about(subject)[1]["messages"] if one["role"] == "tool")
    assert set(re.findall(r'"name": ?"(\w+)"', found["content"])) == {"session_status"}


def test_without_a_destination_the_phone_is_told_too(agent, home, subject):
    only(agent, OpenClaw)
    home.configure(agent={"channel": None, "to": None})
    send_mail(home, subject).wait_for("delivered")
    assert (home.phone.times_told(subject), item(home)["outcome"]) == (1, "handed_over")


def test_a_cron_job_can_be_paused(agent):
    only(agent, Hermes)
    agent.shell("hermes cron create 'every 30m' 'Check my mail'")
    job = re.search(r"\b[0-9a-f]{12}\b", agent.shell("hermes cron list"))[0]
    agent.shell(f"hermes cron pause {job}")
    assert "paused" in agent.shell("hermes cron list --all")
