import json
import os
import re
import subprocess
import tomllib

import pytest

from heartbeatd.config.files import user_config
from heartbeatd.config.load import load_config
from heartbeatd.setup.questions import STARTERS
from tests.fakes.ical import FakeIcal
from tests.fakes.web import FakeWeb
from tests.setup.terminal import at_a_terminal
from tests.support import dovecot
from tests.support.cli import heartbeatd
from tests.support.driver import Clock

DETAILS = {
    "imap": ("--imap-host", "127.0.0.1", "--imap-user", "me"),
    "site": ("--site", "http://127.0.0.1:9"),
}
CHOICES = [(group, name) for group, choices in STARTERS.items() for name in choices]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my config" / "config.toml"


def mode(path):
    return path.stat().st_mode & 0o777


def test_with_no_answers_it_writes_a_config_that_works():
    result = heartbeatd("init")
    assert result.status == 0
    assert "heartbeatd check --live\n" in result.out
    assert (mode(user_config()), mode(user_config().parent)) == (0o600, 0o700)
    assert "2 ok, 0 failed, 0 untried, 0 warnings" in heartbeatd("check", "--live").out


def test_the_disk_source_names_only_full_disks(path, tmp_path):
    heartbeatd("init", "-c", path, "--watch", "disk")
    df = tmp_path / "df"
    rows = ["Filesystem Blocks Used Free Capacity Mounted", "/dev/a 9 9 0 95% /home", "/dev/b 9 1 8 9% /"]
    df.write_text("#!/bin/sh\ncat <<END\n" + "\n".join([*rows, "/dev/loop0 1 1 0 100% /snap", "END\n"]))
    df.chmod(0o700)
    argv = load_config(path).sources["disk"].settings.command.argv
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    assert subprocess.check_output(argv, env=environment) == b"/home is 95% full\n"
    df.write_text("#!/bin/sh\nexit 1")
    assert subprocess.run(argv, env=environment).returncode == 1


@pytest.mark.parametrize(("group", "name"), CHOICES)
def test_every_choice_is_valid_and_its_files_are_private(path, group, name):
    result = heartbeatd("init", "-c", path, f"--{group}", f" {name.upper()}", *DETAILS.get(name, ()))
    assert f"-c '{path}'" in result.out
    load_config(path)
    assert all(mode(made) in (0o600, 0o700) for made in path.parent.iterdir())
    assert all(str(made) in result.out for made in path.parent.iterdir() if made.is_file())
    if group != "watch":
        assert name in heartbeatd("init", "--help").out


@pytest.mark.parametrize("triage", STARTERS["triage"])
@pytest.mark.parametrize("agent", STARTERS["agent"])
def test_an_agent_that_can_act_is_screened_where_there_is_a_model(path, triage, agent):
    heartbeatd("init", "-c", path, "--triage", triage, "--agent", agent)
    seat = load_config(path).seats["default"]
    assert seat.audit.screen == seat.screens == (triage != "builtin" and agent in ("openclaw", "hermes"))
    if seat.screens:
        assert (seat.audit.connection, seat.review_rate) == (seat.triage.connection, 1)


def test_answers_stay_text(path, tmp_path):
    about = 'I "run" C:\\new\n[agent]\nkind = {x}\x1b\x7f\t 🙂 """'
    folders = [tmp_path / "mail", tmp_path / 'a "b", c' / "Mail", tmp_path / "почта"]
    url = 'http://127.0.0.1:1/?q="x"'
    for folder in folders:
        folder.mkdir(parents=True)
    watched = [word for place in (*folders, "gmail", "gmail", url) for word in ("--watch", place)]
    flags = ["--about", about, "--vip", "The Boss <Boss@Acme.example>", "--notify", "json://127.0.0.1:1/a#b"]
    assert heartbeatd("init", "-c", path, *watched, *flags).status == 0
    config = load_config(path)
    seat = config.seats["default"]
    assert (seat.triage.about, seat.rules.vips) == (about, ("boss@acme.example",))
    assert seat.notify.urls[0].reveal() == "json://127.0.0.1:1/a#b"
    assert list(config.sources) == ["mail", "mail-2", "mail-3", "source", "127-0-0-1"]
    assert [source.settings.path for source in list(config.sources.values())[1:4]] == folders
    assert config.sources["127-0-0-1"].settings.url == url


@pytest.mark.parametrize(
    ("flag", "answer", "says"),
    [
        ("--watch", "gmial", '"gmail"'),
        ("--watch", "/no/such/folder", "create"),
        ("--watch", "ftp://127.0.0.1", "https"),
        ("--watch", "imap", "--imap-host"),
        ("--watch", "site", "--site"),
        ("--imap-host", "127.0.0.1", "--imap-user"),
        ("--imap-host", "imaps://127.0.0.1", "name"),
        ("--imap-host", "127.0.0.1:99999", "name"),
        ("--site", "shop.example", "https"),
        ("--vip", "acme.example", "sender"),
        ("--agent", "gpt", "hermes"),
        ("--channel", "telegram", "--agent openclaw"),
        ("--agent-id", "mail", "--agent openclaw"),
        ("--notify", "hush-hush-topic", "Apprise"),
        ("--about", "caf\udce9", "UTF-8"),
    ],
)
def test_a_bad_answer_writes_nothing(path, flag, answer, says):
    result = heartbeatd("init", "-c", path, flag, answer)
    assert result.status == 2
    assert says in result.err and "hush" not in result.err
    assert not path.parent.exists()


def test_only_force_replaces_a_config_and_nothing_replaces_a_secret(path):
    path.parent.mkdir()
    path.write_text("mine")
    (token := path.with_name("slack-token")).write_text("dummy")
    result = heartbeatd("init", "-c", path)
    assert (result.status, path.read_text()) == (1, "mine")
    assert "--force" in result.err
    assert heartbeatd("init", "-c", path, "--force", "--watch", "slack").status == 0
    assert (list(load_config(path).sources), mode(path), token.read_text()) == (["slack"], 0o600, "dummy")


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    for place in (tmp_path, tmp_path / "file" / "config.toml"):
        result = heartbeatd("init", "-c", place, "--force")
        assert result.status == 1
        assert f"cannot write {place}" in result.err


def test_root_leaves_everything_to_the_folders_owner(service_folder):
    heartbeatd("init", "-c", service_folder / "new/config.toml", "--watch", "inbox", "--watch", "github")
    assert [made.stat().st_uid for made in service_folder.rglob("*")] == [54321] * 4


def test_on_a_terminal_it_asks_for_what_no_flag_gave(path):
    keys = "gmial\ngmail, Slack\nboss@acme.example\n\nOn call, always\n\n"
    out = at_a_terminal(keys, "init", "-c", path, "--triage", "ollama")
    written = tomllib.loads(path.read_text())
    assert 'did you mean "gmail"' in out and "screen" not in out
    assert (list(written["sources"]), written["rules"]["vips"]) == (["mail", "slack"], ["boss@acme.example"])
    assert (written["triage"]["about"], written["agent"]["kind"]) == ("On call, always", "none")


def test_it_asks_where_openclaw_delivers(path):
    flags = ["--watch", "inbox", "--vip", "a@acme.example", "--triage", "builtin", "--about", "Me"]
    at_a_terminal("openclaw\nTelegram\n\n-42\nmail\n\n", "init", "-c", path, *flags)
    agent = load_config(path).seats["default"].agent
    assert (agent.channel, agent.to, agent.agent_id) == ("telegram", "-42", "mail")


def test_openclaws_destination_is_whole_or_left_as_a_next_step(path):
    init = ["init", "-c", path, "--force", "--agent", "openclaw"]
    assert heartbeatd(*init, "--channel", "slack").status == heartbeatd(*init, "--to", "U1").status == 2
    assert "Set `channel`" in heartbeatd(*init).out
    assert "Set `channel`" not in heartbeatd(*init, "--channel", "slack", "--to", "U1", "--agent-id", "m").out
    assert load_config(path).seats["default"].agent.to == "U1"


def test_everything_at_once_passes_check_and_lacks_only_its_secrets(path):
    watched = [word for name in STARTERS["watch"] for word in ("--watch", name, *DETAILS.get(name, ()))]
    assert heartbeatd("init", "-c", path, *watched).status == 0
    report = json.loads(heartbeatd("check", "--json", "-c", path).out)
    assert report["ok"] and len(report["sources"]) == len(STARTERS["watch"]) + 1  # Outlook is two
    lacking = {finding["name"] for finding in report["findings"] if finding["status"] == "warning"}
    assert lacking >= {"imap", "ical", "outlook"} and "127-0-0-1-9" not in lacking
    path.write_text(re.sub(r"(?m)^# (?=\w+ = )", "", path.read_text()))  # its suggestions are valid too
    assert load_config(path).sources["imap"].settings.ca_file == path.with_name("ca.pem")


def test_a_mailbox_a_calendar_and_a_site_work_once_its_next_steps_are_done(path):
    with dovecot.serve() as mail, FakeIcal(Clock()) as calendar, FakeWeb() as site:
        site.serve("Welcome")
        imap = ("--imap-host", f"127.0.0.1:{mail.tls_port}", "--imap-user", "me@acme.example")
        heartbeatd("init", "-c", path, "--watch", "ical", "--site", site.url, *imap)
        path.with_name("imap-password").write_text(f"{dovecot.PASSWORD}\n")
        path.with_name("ical-url").write_text(f"{calendar.table['url']}\n")
        assert "`ca_file`" in heartbeatd("check", "--live", "-c", path).out
        path.with_name("ca.pem").write_bytes(mail.ca_file.read_bytes())
        path.write_text(path.read_text().replace("# ca_file", "ca_file"))
        assert "3 ok, 0 failed" in heartbeatd("check", "--live", "-c", path).out


def test_sites_on_one_host_are_named_by_their_ports(path):
    heartbeatd("init", "-y", "-c", path, "--site", "http://127.0.0.1:8", "--site", "http://127.0.0.1:9/a")
    assert list(load_config(path).sources)[-2:] == ["127-0-0-1-8", "127-0-0-1-9"]


def test_the_port_that_pushes_need_is_there_to_uncomment(path):
    heartbeatd("init", "-y", "-c", path)
    text = path.read_text().replace("# listen", "listen")
    path.write_text(text + '[sources.hook]\nkind = "webhook"\nsecret = "dummy-hook-secret-of-some-length"\n')
    assert "hook" in load_config(path).sources


def test_on_a_terminal_it_asks_for_the_mailbox_and_the_sites_until_it_has_them(path):
    sites = ["http://127.0.0.1:9/{0}", "http://127.0.0.1:9/$login"]
    keys = f'imap, site\n\nno host\nNAS.lan:143\nCORP\\me "x"\n\n{", ".join(sites)}\n\n\n\n\n'
    at_a_terminal(keys, "init", "-c", path)
    imap, *checks = (source.settings for source in load_config(path).sources.values())
    assert (imap.host, imap.port, imap.user) == ("nas.lan", 143, 'CORP\\me "x"')
    assert [(check.url, check.expect_status) for check in checks] == [(url, (200,)) for url in sites]
