"""Signing in to Microsoft, and staying signed in, with the real msal."""

import json
import subprocess
import sys

import anyio
import pytest

from heartbeatd.adapter import NeedsOperator
from heartbeatd.config.files import ConfigError
from tests.fakes.graph import FakeGraph
from tests.fakes.microsoft import CLIENT, GRAPH, SECRET, TENANT, graph_error
from tests.setup.conftest import configured, logging_restored  # noqa: F401 (fixtures)
from tests.support.cli import heartbeatd
from tests.support.driver import failure_of, sorted_texts


def auth(graph, tmp_path, *args, client=CLIENT):
    return ["auth", "microsoft", client, "--base-url", graph.url, "-c", str(tmp_path / "config.toml"), *args]


def works(graph, configured):  # noqa: F811
    config = configured(
        sources={"mail": {"kind": "outlook", "credentials": "microsoft.json", "base_url": graph.url}}
    )
    return heartbeatd("check", "--live", "-c", config).status == 0


def test_a_pasted_address_signs_in_where_conditional_access_blocks_a_device_code(graph, tmp_path, configured):  # noqa: F811
    graph.blocks_device_code = True
    blocked = heartbeatd(*auth(graph, tmp_path, "--tenant", TENANT, "--device-code"))
    assert blocked.status == 1 and "without --device-code" in blocked.err
    command = [sys.executable, "-u", "-m", "heartbeatd", *auth(graph, tmp_path, "--tenant", TENANT)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as process:
        link = next(line for line in process.stdout if line.startswith("http"))
        said = process.communicate(f"oops\n{graph.consent(link.strip())}\n", timeout=60)[0]
    assert process.returncode == 0 and "not the address" in said and "dummy-refresh" not in said
    assert (tmp_path / "microsoft.json").stat().st_mode & 0o777 == 0o600
    assert works(graph, configured)


def test_a_personal_account_signs_in_through_consumers_and_can_do_so_again(graph, tmp_path, configured):  # noqa: F811
    first, second = (heartbeatd(*auth(graph, tmp_path, "--device-code")) for _ in range(2))
    assert (
        (first.status, second.status) == (0, 0) and "ABCD1234" in first.out and "This replaces" in second.out
    )
    assert {request.path.split("/")[1] for request in graph.requests} == {"consumers"}
    assert works(graph, configured)


@pytest.mark.parametrize(
    ("args", "client", "says"),
    [
        (["--tenant", "common"], CLIENT, "ends after an hour"),
        (["--tenant", "a/b"], CLIENT, "id or domain"),
        (["--tenant", "unknown.example"], CLIENT, "check the tenant"),
        (["--device-code"], "another", "AADSTS700016"),
    ],
)
def test_a_mistake_is_named_before_the_link_is_shown(graph, tmp_path, args, client, says):
    result = heartbeatd(*auth(graph, tmp_path, *args, client=client))
    assert (result.status, result.out) == (1, "") and says in result.err


async def test_rotated_tokens_are_saved_in_the_state_folder_and_outlive_the_first(rig):
    graph = rig.serve(FakeGraph(rig.clock.utc))
    table = graph.source_table(rig.folder)
    first = (rig.folder / "microsoft.json").read_text()
    sources = {"mail": table, "calendar": table | {"watch": "calendar"}}
    for _ in range(4):
        assert await rig.once(sources=sources)
        rig.skip("60d")
    (saved,) = (rig.folder / "state/sign-ins").iterdir()
    assert saved.stat().st_mode & 0o777 == 0o600 and (rig.folder / "microsoft.json").read_text() == first

    before = saved.read_text()
    command = [sys.executable, "-m", "heartbeatd", "check", "--live", "--json", "-c", rig.path]
    checked = await anyio.run_process(command, check=False)
    assert checked.stdout.count(b"a first poll succeeded") == 2 and saved.read_text() == before

    rig.skip("100d")
    assert not await rig.once()
    assert "heartbeatd auth microsoft" in rig.sent[-1].text
    graph.source_table(rig.folder)
    rig.skip("1h")
    assert await rig.once()


async def test_a_token_is_asked_for_graph_alone_and_renewed_when_it_is_revoked(graph, source):
    graph.access_tokens.clear()
    graph.deliver("New")
    assert sorted_texts(await source.poll()) == ["New"]
    scopes = {scope for grant in graph.grants for scope in grant["scope"].split()}
    assert scopes == {f"{GRAPH}Mail.Read", f"{GRAPH}Calendars.Read", "offline_access", "openid", "profile"}


async def test_app_only_access_to_the_same_mailbox_keeps_its_place(graph, source, monkeypatch):
    monkeypatch.setenv("MSAL_FORCE_REGION", "westus")
    graph.deliver("New")
    await source.restart(graph.app_table())
    assert (sorted_texts(await source.poll()), source.notices) == (["New"], [])
    assert graph.grants[-1]["scope"] == f"{GRAPH}.default"
    graph.deliver("Theirs")
    await source.restart(graph.app_table("sales@acme.example"))
    assert await source.poll() == [] and "another mailbox" in source.notices[0]
    assert graph.requests[-1].path.startswith("/v1.0/users/sales@acme.example/")


@pytest.mark.parametrize(
    ("keys", "fault", "says"),
    [
        ({"user": "nobody@elsewhere.example"}, None, "has a mailbox"),
        ({"client_secret": "dummy-wrong-secret"}, None, "not its id"),
        ({}, graph_error(403, "ErrorAccessDenied"), "Mail.Read"),
        ({"watch": "calendar"}, graph_error(403, "ErrorAccessDenied"), "Calendars.Read"),
    ],
)
def test_check_opens_the_mailbox_since_a_token_proves_nothing(graph, configured, keys, fault, says):  # noqa: F811
    graph.faults.extend([None, None, fault])
    result = heartbeatd(
        "check", "--live", "--json", "-c", configured(sources={"mail": graph.app_table() | keys})
    )
    assert result.status == 1 and says in result.out and "Private" not in result.out


@pytest.mark.parametrize(
    "text", ["nonsense", '{"client_id": "x"}', '{"client_id": "x", "cache": {"Account": 1}}']
)
async def test_a_file_that_is_no_sign_in_says_how_to_get_one(unstarted, tmp_path, text):
    (tmp_path / "microsoft.json").write_text(text)
    failure = await failure_of(unstarted)
    assert isinstance(failure, NeedsOperator) and "auth microsoft" in str(failure)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"credentials": None}, "give either"),
        ({"user": "owner@acme.example"}, "give either"),
        ({"remind_before": "5m"}, 'watch = "calendar"'),
        ({"watch": "calendar", "folders": "Inbox"}, 'watch = "mail"'),
    ],
)
async def test_keys_that_do_not_go_together_are_refused(rig, table, keys, says):
    with pytest.raises(ConfigError, match=says):
        rig.write_config(sources={"mail": table | keys})


async def test_a_question_without_a_reply_is_raised_again_and_the_secrets_stay_hidden(rig):
    graph = rig.serve(FakeGraph(rig.clock.utc))
    ics = {
        "kind": "ical",
        "url": f"{graph.url}/private",
        "user": "me",
        "password": "private",
        "paused": "now",
    }
    await rig.start(
        sources={"mail": graph.app_table() | {"unanswered_after": "1h", "every": "10m"}, "ics": ics}
    )
    graph.deliver("Can you come?")
    await rig.run("2h")
    assert "No reply from you" in rig.sent[-1].text
    shown = json.dumps(rig.json("config", "show", "1"))
    assert TENANT in shown and SECRET not in shown and "private" not in shown


def test_a_config_is_read_without_the_new_libraries(graph, table, configured):  # noqa: F811
    config = configured(sources={"mail": table, "ics": {"kind": "ical", "url": graph.url}})
    script = (
        "import sys, pathlib, heartbeatd.config.load as c; "
        "c.load_config(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", script, config], capture_output=True, text=True, check=True
    )
    assert not {"aiohttp", "msal", "icalendar", "recurring_ical_events"} & set(loaded.stdout.split())
