import sqlite3
import sys
import tomllib
from contextlib import closing
from unittest.mock import patch

import pytest
import tomlkit

from heartbeatd.config.load import load_config
from tests.fakes.messages import KEY, FakeMessages
from tests.fakes.openai import FakeOpenAI, completion, error
from tests.setup.terminal import at_a_terminal, said
from tests.support.cli import heartbeatd

SENTENCE = "tell me when an invoice goes unpaid past 30 days"
OWN = """# My config.
[daemon]
state_dir = "state"   # beside this file

[sources.notes]  # the first
kind = "command"
command = "true"
"""
DRAFT = """# Lists what is late.
[sources.late]
kind = "command"
command = "echo >> ran; echo INV-7"  # a guess
expect_empty = true
"""
ANSWERS = ("--metric", "days to payment", "--audience", "finance, who call", "--data", "billing, read-only")
SKIP_QUESTIONS = "\n" * 4


@pytest.fixture
def model():
    with FakeOpenAI(lambda *_: model.drafts.pop(0)) as model:
        model.drafts = [DRAFT]
        yield model


@pytest.fixture
def write(tmp_path):
    def write(**tables):
        (path := tmp_path / "config.toml").write_text(f"{OWN}\n{tomlkit.dumps(tables)}")
        return path

    return write


@pytest.fixture
def config(write, model):
    return write(agent=model.config())


def hire(config, *args, sentence=SENTENCE):
    return heartbeatd("hire", sentence, "-c", config, *args)


def typed(config, keys, *args, sentence=SENTENCE):
    """As at a terminal."""
    with patch("heartbeatd.cli.interview.sys", wraps=sys) as system:
        system.stdin.isatty.return_value = True
        return heartbeatd("hire", sentence, "-c", config, *args, input=keys)


def sources(config):
    return tomllib.loads(config.read_text())["sources"]


def asked(model, number=0):
    return model.requests[number].json()["messages"][-1]["content"]


def test_a_draft_is_tried_and_appended_with_the_answers(config, model, tmp_path):
    before = config.read_text()
    result = hire(config, *ANSWERS, "--rejected", "late fees: they lose clients", "--yes")
    assert result.status == 0 and "| INV-7" in result.out
    added = config.read_text().removeprefix(before)
    assert added.startswith("\n[sources.late]\n") and added.strip() in result.out
    for comment in ("# Lists what is late.", "# a guess", "# Data and credential: billing, read-only"):
        assert comment in added
    keys = load_config(config).sources["late"].keys
    assert "days to payment" in keys.purpose and "finance, who call" in keys.purpose
    assert keys.rejected == ("late fees: they lose clients",)
    assert SENTENCE in asked(model) and "billing, read-only" in asked(model)
    assert not (tmp_path / "state").exists()


def test_without_a_terminal_or_the_flag_nothing_runs(config, tmp_path):
    before = config.read_bytes()
    result = heartbeatd("hire", SENTENCE, "-c", config, input="yes\n" * 9)
    assert result.status == 0 and "[sources.late]" in result.out and "runs a command" in result.out
    assert config.read_bytes() == before and not (tmp_path / "ran").exists()


def test_on_a_real_terminal_it_asks_four_things_first(config, model):
    out = at_a_terminal("cash\nfinance\nfees\ncalls\n\nbilling\ny\ny\n", "hire", SENTENCE, "-c", config)
    steps = [
        "What number",
        "Who gets",
        "rejected",
        "read-only",
        "sources.late",
        "Run it",
        "| INV-7",
        "Add it",
    ]
    assert sorted(steps, key=out.index) == steps
    assert sources(config)["late"]["rejected"] == ["fees", "calls"] and "cash" in asked(model)


@pytest.mark.parametrize(("keys", "ran"), [("no\n", False), ("\n", False), ("", False), ("yes\n\n", True)])
def test_only_a_yes_runs_or_writes(config, tmp_path, keys, ran):
    typed(config, SKIP_QUESTIONS + keys)
    assert (list(sources(config)), (tmp_path / "ran").exists()) == (["notes"], ran)


def test_an_edit_needs_agreement_again(config, tmp_path, monkeypatch):
    monkeypatch.setenv("VISUAL", "sed -i s/ran/edited/")
    result = typed(config, SKIP_QUESTIONS + "yes\nedit\nno\n")
    assert "echo >> edited" in result.out and not (tmp_path / "edited").exists()


@pytest.mark.parametrize(
    ("editor", "message"),
    [
        ("sed -i s/expect_empty/expect_emtpy/", 'did you mean "expect_empty"'),
        ("sed -i s/sources.late/sources.notes/", 'named "notes" already'),
        ("truncate -s0", "must be one table"),
        ("false", "the draft is as it was"),
    ],
)
def test_a_bad_edit_is_explained(config, monkeypatch, editor, message):
    monkeypatch.setenv("VISUAL", editor)
    assert message in said(typed(config, SKIP_QUESTIONS + "edit\nno\n"))


def test_with_no_model_a_recipe_is_filled_in_and_added(write, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "mine.db")) as db, db:
        db.execute("CREATE TABLE invoices (number, customer, amount, due, paid_at)")
        db.execute("INSERT INTO invoices VALUES ('INV-9', 'Acme', 120, '2020-01-01', NULL)")
    # It saves as Notepad does, too.
    monkeypatch.setenv("VISUAL", r"sed -i -e s/billing.db/mine.db/ -e 's/$/\r/' -e '1s/^/\xef\xbb\xbf/'")
    result = typed(config := write(), "overdue\n" + SKIP_QUESTIONS + "e\ny\ny\n")
    assert result.out.startswith("There is no model") and "INV-9" in result.out
    assert sources(config)["overdue-invoices"]["url"] == "sqlite:///mine.db"


@pytest.mark.parametrize("flags", [(), ("--yes",)])
def test_with_no_model_it_says_so_and_guesses_no_recipe(write, flags):
    result = hire(config := write(), *flags)
    assert result.status == 1 and "There is no model" in result.out and "--recipe" in result.err
    assert "homelab-health" in result.out and "[sources." not in result.out
    assert list(sources(config)) == ["notes"]


def test_a_named_recipe_asks_no_model(config, model):
    assert "[sources.traffic-drop]" in hire(config, "--recipe", "traffic-drop").out
    assert model.requests == [] and hire(config, "--recipe", "trafic").status == 2


def test_a_named_recipe_needs_no_model(write):
    result = hire(write(), "--recipe", "traffic-drop")
    assert result.status == 0 and "[sources.traffic-drop]" in result.out and "no model to" not in said(result)


def test_with_no_model_and_no_recipe_chosen_no_question_is_asked(write):
    result = typed(write(), "\n")
    assert result.status == 1 and "What number" not in result.out


def test_a_draft_that_fails_is_added_only_by_choice(config, model):
    model.drafts = [DRAFT.replace("echo INV-7", "exit 3")] * 2
    result = hire(config, "--yes")
    assert result.status == 1 and "status 3" in result.out and list(sources(config)) == ["notes"]
    assert "though it failed" in typed(config, SKIP_QUESTIONS + "y\ny\n").out and "late" in sources(config)


HTTP = '[sources.x]\nkind = "http"\nurl = "http://127.0.0.1:9/"\n'


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ("I would be glad to help.", "not valid TOML"),
        ("", "one table"),
        (DRAFT + "evry = 5", "did you mean"),
        (DRAFT + HTTP, "one table"),
        (DRAFT + '[agent]\nkind = "none"', "one table"),
        ('include = ["*"]\n' + DRAFT, "one table"),
        (DRAFT.replace("[sources.late]", "[[sources.late]]"), "one table"),
        (DRAFT.replace("a guess", "a \u202e guess"), "reverses text"),
        (DRAFT + 'notify.urls = { env = "ELSEWHERE" }', "leave this out"),
        (DRAFT + 'env.STRIPE_KEY = "dummy"', "env.STRIPE_KEY: never"),
        (DRAFT.replace("echo INV-7", "echo 'X-Api-Key: YOUR_KEY'"), "command: never"),
        (HTTP + 'headers.Authorization = "dummy"', "headers.Authorization: never"),
        (HTTP.replace("9/", "9/?api_key=dummy"), "url: never"),
        (HTTP.replace("//", "//me:dummy@"), "url: never"),
        ('[sources.x]\nkind = "github"\ntoken = "dummy"\nbase_url = "http://127.0.0.1:9"', "token: never"),
    ],
)
def test_an_invalid_draft_is_sent_back(config, model, bad, problem):
    model.drafts = [bad, DRAFT]
    result = hire(config)
    assert problem in asked(model, 1)
    assert "[sources.late]" in result.out and "2 calls" in result.out


@pytest.mark.parametrize(
    "good",
    [
        f"Here it is:\n```toml\n{DRAFT}```\nGood luck.",
        HTTP + '[sources.x.headers]\nAccept = "text/plain"\nAuthorization = { env = "TOKEN" }',
        DRAFT.replace("echo INV-7", "echo 'Authorization: Bearer $MY_TOKEN' | sort --key=2")
        + 'env.LANG = "C"',
        '[sources.x]\nkind = "gmail"\ncredentials = "google.json"\nbase_url = "http://127.0.0.1:9"',
    ],
)
def test_a_plain_value_is_not_taken_for_a_secret(config, model, good):
    model.drafts = [good]
    out = hire(config).out
    assert "1 call" in out and "recipe" not in out


@pytest.mark.parametrize(
    ("replies", "why"),
    [
        (["no", "still no"], "still invalid after one correction"),
        ([error(401, "no")], "The model failed"),
        ([completion(None, refusal="no")], "The model refused"),
    ],
)
def test_a_model_that_fails_says_why_and_offers_the_recipes(config, model, replies, why):
    model.drafts = list(replies)
    result = hire(config)
    assert result.status == 1 and why in said(result) and "[sources." not in result.out
    assert len(model.requests) == len(replies)
    model.drafts = list(replies)
    assert "[sources.linear]" in typed(config, SKIP_QUESTIONS + "lin\nno\n").out


def test_an_agent_that_can_act_is_never_asked(write, model, tmp_path):
    agent = {"kind": "command", "command": "touch woken"}
    assert "There is no model" in hire(write(agent=agent)).out
    assert "[sources.late]" in hire(write(agent=agent, triage=model.config())).out
    assert not (tmp_path / "woken").exists()


def test_it_says_what_the_call_cost(write):
    with FakeMessages(lambda *_: DRAFT) as claude:
        out = hire(write(agent={"kind": "anthropic", "base_url": claude.url, "api_key": KEY})).out
    assert f"1 call cost ${claude.calls[0].cost:.4f}." in out


def test_the_prompt_has_every_adapters_keys_and_nothing_private(write, model, tmp_path):
    (tmp_path / "memory.md").write_text("private memory")
    hire(write(agent=model.config(context="memory.md")), "--data", "postgresql://me:dummy@pass@db/x")
    system = model.requests[0].json()["messages"][0]["content"]
    assert '# kind = "scripted"\n- feed (str' in system and "- json (" in system
    assert "[sources.traffic-drop]" in system and SENTENCE not in system and "private memory" not in system
    assert "postgresql://me:[hidden]@db/x" in asked(model)


def test_a_name_that_is_taken_is_numbered(config, model):
    model.drafts = [DRAFT.replace("sources.late", "sources.notes")]
    hire(config, "--yes")
    assert sources(config)["notes"]["command"] == "true" and "notes-2" in sources(config)


def test_a_source_saved_meanwhile_is_not_replaced(config, meanwhile):
    theirs = config.read_text() + '\n[sources.late]\nkind = "command"\ncommand = "true"\n'
    meanwhile.append(lambda _: config.write_text(theirs))
    assert hire(config, "--yes").status == 1 and config.read_text() == theirs


def test_answers_stay_text(config):
    hire(config, "--yes", "--data", 'x\n[rules]\nvips = ["*"]', "--metric", '"""\\ \x1b')
    loaded = load_config(config)
    assert loaded.sources["late"].rules.vips == () and '"""\\' in loaded.sources["late"].keys.purpose


def test_the_owner_chooses_the_seat_and_the_model_does_not(write, model):
    config = write(agent=model.config(), seats={"ops": {"notify": {"urls": ["json://127.0.0.1:9"]}}})
    model.drafts = [DRAFT + 'seat = "ops"', DRAFT]
    hire(config, "--yes")
    hire(config, "--yes", "--seat", "ops")
    assert [source.seat for source in load_config(config).sources.values()] == ["default", "default", "ops"]
