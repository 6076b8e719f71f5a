"""Running the owner's programs."""

import os
import signal
import sys
from pathlib import Path

import anyio
import pytest
from pydantic import TypeAdapter, ValidationError

from heartbeatd.adapter import NeedsOperator, Program, Secret
from heartbeatd.base.programs import MAX_OUTPUT


@pytest.fixture
def program(tmp_path):
    return lambda value: TypeAdapter(Program).validate_python(value, context={"folder": tmp_path})


def is_running(pid):
    """An orphan that nobody reaps stays a zombie, which only /proc tells from a live process."""
    try:
        os.kill(int(pid), 0)
        return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


async def eventually(condition):
    with anyio.fail_after(20):
        while not condition():  # noqa: ASYNC110 (another process does the work)
            await anyio.sleep(0.005)


async def test_it_reports_status_and_both_streams(program):
    finished = await program("cat; echo warning >&2; exit 3").run("héllo")
    assert (finished.status, finished.stdout, finished.stderr) == (3, "héllo", "warning\n")


async def test_a_list_never_meets_a_shell(program):
    assert (await program(["echo", "$HOME; `id`"]).run()).stdout == "$HOME; `id`\n"


async def test_it_runs_in_the_folder_of_the_config(program, tmp_path):
    (tmp_path / "check").write_text("#!/bin/sh\ncat note\n")
    (tmp_path / "check").chmod(0o755)
    (tmp_path / "note").write_bytes(b"\xef\xbb\xbfcaf\xe9")
    assert (await program(["./check"]).run()).stdout == "caf\ufffd"


async def test_large_input_and_output_pass_whole(program):
    text = "line\n" * 400_000
    assert (await program(["cat"]).run(text)).stdout == text


async def test_it_need_not_read_its_input(program):
    assert (await program("echo done").run("x" * 2**21)).stdout == "done\n"


async def test_it_may_close_its_output_before_it_ends(program):
    assert (await program("exec >&- 2>&-; cat >/dev/null; exit 4").run("x" * 2**21)).status == 4


async def test_it_gets_no_secret_but_those_it_is_given(program, monkeypatch):
    names = ["GH_TOKEN", "db_password", "STRIPE_KEY", "SMTP_PASS", "CREDENTIALS_DIRECTORY", "NAMED_IN_CONFIG"]
    for name in names:
        monkeypatch.setenv(name, "dummy-private")
    monkeypatch.setenv("EDITOR", "ed")
    TypeAdapter(Secret).validate_python({"env": "NAMED_IN_CONFIG"})
    finished = await program('echo "$EDITOR $GH_TOKEN"; env | grep -c dummy-private').run(
        env={"GH_TOKEN": "given"}
    )
    assert finished.stdout == "ed given\n0\n"


@pytest.mark.parametrize(
    ("name", "value", "inherited"),
    [
        ("DATABASE_URL", "postgresql://u:dummy/pw@db.example/x", False),
        ("REDIS_URL", "redis://:dummy@db.example", False),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/dummy", False),
        ("DATABASE_URL", "postgresql://u@db.example:5432/x", True),
        ("HTTPS_PROXY", "http://u:dummy@127.0.0.1:3128", True),
    ],
)
async def test_a_url_that_is_a_secret_is_not_inherited(program, monkeypatch, name, value, inherited):
    monkeypatch.setenv(name, value)
    assert (await program(["printenv", name]).run()).stdout.strip() == value * inherited


async def test_what_it_leaves_in_the_background_is_killed(program):
    pid = int((await program("sleep 600 & echo $!").run()).stdout)
    await eventually(lambda: not is_running(pid))


async def test_cancelling_kills_it_and_its_children(program, tmp_path):
    pids = tmp_path / "pids"
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(program("trap '' TERM; sleep 600 & echo $$ $! >new; mv new pids; wait").run)
        await eventually(pids.exists)
        tasks.cancel_scope.cancel()
    await eventually(lambda: not any(map(is_running, pids.read_text().split())))


async def test_a_daemon_that_keeps_the_pipes_open_does_not_hang_the_run(program):
    script = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    with anyio.fail_after(20):
        finished = await program([sys.executable, "-c", script]).run()
    os.kill(int(finished.stdout), signal.SIGKILL)
    assert finished.status == 0


@pytest.mark.parametrize("command", ["yes", "yes >&2", f"head -c {MAX_OUTPUT + 1} /dev/zero; sleep 600"])
async def test_too_much_output_ends_it(program, command):
    with anyio.fail_after(20), pytest.raises(NeedsOperator, match="more than 32 MiB"):
        await program(command).run()


@pytest.mark.parametrize(
    ("script", "mode", "advice"),
    [
        (b"#!/bin/sh\ntrue\n", 0o644, "chmod"),
        (b"#!/bin/sh\r\ntrue\r\n", 0o755, "Unix line ends"),
        (b"\xef\xbb\xbf#!/bin/sh\ntrue\n", 0o755, "byte order mark"),
    ],
)
async def test_a_script_that_cannot_start_says_why(program, tmp_path, script, mode, advice):
    (tmp_path / "check").write_bytes(script)
    (tmp_path / "check").chmod(mode)
    with pytest.raises(NeedsOperator, match=advice):
        await program(["./check"]).run()


@pytest.mark.parametrize(
    "command", [["./absent", "dummy-private"], ["./absent --key dummy-private"], ["echo", "dummy-private\0"]]
)
async def test_a_failure_to_start_quotes_no_argument(program, command):
    with pytest.raises(NeedsOperator, match="cannot run") as failure:
        await program(command).run()
    assert "dummy-private" not in str(failure.value)


@pytest.mark.parametrize("value", ["", " ", [], [""], ["sleep", 5], 7, {"run": "true"}])
def test_a_wrong_value_gets_an_example(program, value):
    with pytest.raises(ValidationError, match="df"):
        program(value)
