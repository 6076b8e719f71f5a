"""The commands of every day, on a database that the real pipeline wrote."""

import pytest
from rich.cells import cell_len

from heartbeatd.config.load import load_config
from tests.support.cli import heartbeatd
from tests.support.rig import BOSS, OPUS


@pytest.fixture
async def busy(rig):
    rig.models()
    await rig.start(sources={"chat": {"kind": "scripted", "feed": "chat"}})
    rig.publish("noise about Äpfel", thread="fruit")
    await rig.run("2h")
    rig.publish("news", feed="chat", subject="[bold]長い件名 " * 20, url="https://chat.example/2", thread="t")
    await rig.run("2m")
    return rig


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ((), [2, 1]),
        (("--source", "chat"), [2]),
        (("--seat", "other"), []),
        (("--verdict", "sleep"), [1]),
        (("--text", "äPFEL"), [1]),
        (("--text", "%"), []),
        (("--text", "件名", "--source", "chat"), [2]),
        (("--text", "\udcff"), []),
        (("--since", "1h"), [2]),
        (("--until", "2027-03-01T13:00"), [1]),
        (("--limit", 1), [2]),
    ],
)
async def test_items_filters(busy, filters, ids):
    assert [item["id"] for item in busy.json("items", *filters)] == ids


async def test_why_gives_each_gates_decision_in_order(busy):
    story = busy.json("why", 2)
    assert [(step["gate"], step["decision"]) for step in story["steps"]] == [
        ("rules", "pass"),
        ("triage", "triage"),
        ("agent", "needed"),
        ("outbox", "delivered"),
    ]
    assert story["steps"][2]["cost_usd"] == pytest.approx(busy.calls(OPUS)[0].cost)
    assert OPUS in story["steps"][2]["reason"]
    assert "noise about Äpfel" in busy.cli("why", 1).out


@pytest.mark.parametrize("command", [("items",), ("why", 2), ("status",), ("config", "history")])
async def test_output_fits_80_columns_and_shows_markup_as_text(busy, command):
    lines = busy.cli(*command).out.splitlines()
    assert len(lines) > 1
    assert max(map(cell_len, lines)) <= 80
    assert ("[bold]" in "".join(lines)) == (command[0] in ("items", "why"))


async def test_status_shows_a_source_that_is_overdue(busy):
    await busy.run("10s")
    assert {source["health"] for source in busy.json("status")["sources"]} == {"ok"}
    busy.skip("5m")
    assert {source["health"] for source in busy.json("status")["sources"]} == {"overdue"}


async def test_wake_sends_a_sleeping_item_to_the_agent_and_delivers_it(busy):
    assert busy.cli("wake", 1, 1).out == "Waking for 1 item when heartbeatd next runs.\n"
    await busy.once()
    assert busy.calls(OPUS)[-1].request["items"][0]["id"] == "1"
    assert "Äpfel" in busy.sent[-1].body


async def test_wake_without_an_id_releases_what_quiet_hours_hold(rig):
    await rig.start(notify={"quiet_hours": "11:00-23:00"})
    item = rig.publish()
    await rig.run("1h")
    rig.cli("wake")
    await rig.start()
    assert rig.times_told(item) == 1


@pytest.mark.parametrize(
    ("what", "held"),
    [
        ((2,), [0, 1, 1, 1]),
        (("--source", "chat"), [0, 0, 1, 1]),
        (("--sender", "Boss <BOSS@*.example>"), [1, 1, 0, 1]),
    ],
)
async def test_a_snooze_holds_and_then_delivers(busy, what, held):
    assert busy.cli("snooze", *what, "--for", "3h").status == 0
    items = [
        busy.publish(feed="chat", thread="t"),
        busy.publish(feed="chat", thread="other"),
        busy.publish(feed="chat", sender=BOSS),
        busy.publish(thread="t"),
    ]
    await busy.run("179m")
    assert list(map(busy.times_told, items)) == held
    assert "Snoozed" in busy.cli("status").out
    await busy.run("2m")
    assert list(map(busy.times_told, items)) == [1] * 4


@pytest.mark.parametrize(
    ("snoozed", "sender", "held"),
    [
        ("a%@x.example", "ab@x.example", False),
        ("a!b@x.example", "a!b@x.example", True),
        ("é@x.example", "É@x.example", True),
    ],
)
async def test_a_snoozed_sender_is_matched_as_the_rules_match_one(busy, snoozed, sender, held):
    busy.cli("snooze", "--sender", snoozed, "--for", "3h")
    item = busy.publish(sender=sender)
    await busy.run("5m")
    assert busy.times_told(item) == (not held)


@pytest.mark.parametrize(
    ("args", "status", "message"),
    [
        (("why", 99), 1, "there is no item 99"),
        (("wake", 1, 99), 1, "there is no item 99"),
        (("wake", "--seat", "defualt"), 1, 'did you mean "default"'),
        (("why", "9" * 30), 2, "Invalid value"),
        (("items", "--source", "\udcff"), 2, "not UTF-8"),
        (("snooze",), 2, "give one of"),
        (("snooze", "--source", "caht"), 1, 'did you mean "chat"'),
        (("snooze", 1, "--for", "ages"), 2, "not a duration"),
        (("items", "--since", "yesterday"), 2, "not a duration"),
        (("items", "--until", "2027-02-30"), 2, "is not a date"),
        (("config", "show", 9), 1, "there is no version 9"),
        (("seat", "erase", "nobody", "--yes"), 1, "nothing is stored"),
        (("reload",), 1, "not running"),
    ],
)
async def test_a_mistake_gets_one_clear_sentence_and_changes_nothing(busy, args, status, message):
    result = busy.cli(*args)
    assert [result.status, message in result.err] == [status, True]
    assert busy.json("status")["queue"]["agent"] == 0


async def test_config_show_hides_secrets_unless_raw(rig):
    await rig.once()
    text = """\ufeff# an old token: hidden-1\r
        daemon = { state_dir = "state", ping_url = "http://127.0.0.1:1/hidden-2" }
        notify.urls = ["test://hidden-3", { env = "SHOWN_VARIABLE" }]
        [sources.api]
        kind = "http"
        paused = "for the test"
        url = "http://me:hidden-4@127.0.0.1:1/hidden-path?key=hidden-5"
        headers = { X-Custom = "hidden-6" }
        json = { api_key = "hidden-7", query = "hidden-query" }
        [sources.shell]
        kind = "command"
        paused = true
        command = ["shown-program", "-H", "Authorization: Bearer hidden-8", "--token", "hidden-9"]
    """
    rig.write_config = lambda **_: (rig.path.write_bytes(text.encode()), load_config(rig.path))[1]
    await rig.once()
    shown = rig.cli("config", "show", 2).out
    assert "hidden-" not in shown
    assert all(word in shown for word in ("SHOWN_VARIABLE", "127.0.0.1:1", "shown-program"))
    assert rig.cli("config", "show", 2, "--raw").out == text


async def test_erasing_a_seat_leaves_nothing_of_it_and_all_of_the_others(rig):
    (rig.folder / "sales.toml").write_text("""
        [seats.sales]
        notify.urls = ["test://erased"]
        [sources.erased-leads]
        kind = "scripted"
        feed = "leads"
    """)
    rig.models()
    await rig.start(include=["sales.toml"])
    rig.publish("erased words", feed="leads", subject="erased subject", thread="erased"), rig.publish()
    await rig.run("2m")
    await rig.stop()
    assert rig.cli("seat", "erase", "sales", input="n\n").status == 1
    assert len(rig.json("items")) == 2
    assert rig.cli("seat", "erase", "sales", input="y\n").status == 0
    assert not any(b"erased" in file.read_bytes() for file in (rig.folder / "state").iterdir())
    assert [item["seat"] for item in rig.json("items")] == ["default"]


def test_before_the_first_run_commands_answer_and_create_nothing(tmp_path):
    (config := tmp_path / "config.toml").write_text('[daemon]\nstate_dir = "state"')
    status, items = (heartbeatd(command, "-c", config) for command in ("status", "items"))
    assert [status.status, "not running" in status.out, items.out] == [1, True, "No items yet.\n"]
    assert list(tmp_path.iterdir()) == [config]
    absent = heartbeatd("status", "-c", tmp_path / "absent.toml")
    assert [absent.status, "heartbeatd init" in absent.err] == [78, True]


def test_the_first_year_is_a_date_in_the_machines_own_zone_too(tmp_path):
    (config := tmp_path / "config.toml").write_text('[daemon]\nstate_dir = "state"')
    assert heartbeatd("items", "--since", "0001-01-01", "-c", config).out == "No items match.\n"


def test_the_shell_can_complete_commands(monkeypatch):
    monkeypatch.setenv("_HEARTBEATD_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "heartbeatd sta")
    monkeypatch.setenv("COMP_CWORD", "1")
    assert heartbeatd().out == "status\n"
