"""The pages and the commands say what really happened, in the same words."""

import socket

import anyio
import pytest

from heartbeatd.adapter import NeedsOperator, Transient
from heartbeatd.base.text import dollars
from heartbeatd.config.files import ConfigError
from heartbeatd.daemon.listener import Listener
from heartbeatd.store import kv
from tests.support.cli import heartbeatd
from tests.support.rig import BOSS, MONDAY_NOON, PHONE
from tests.web.site import BROWSER, dom, free_port, words
from tests.web.test_pages import OPS, subjects

ECHO = {"kind": "command", "command": ["echo", "See to it"]}


def said(rig, *command):
    return " ".join(rig.cli(*command).out.split())


async def test_items_are_shown_and_filtered_by_what_became_of_them(site):
    rig = site.rig
    rig.models()
    agent = {"kind": "command", "command": ["true"], "delivers": True}
    await site.start(
        rules={"ignore": ["*@spam.example"]},
        seats={"ops": {"agent": agent, "notify": {"urls": ["test://ops"]}}},
        sources=OPS["sources"],
    )
    await site.item(subject="told")
    await site.item("dull", subject="dismissed")
    await site.item("noise", subject="slept")
    await site.item(subject="ignored", sender="a@spam.example")
    await site.item(subject="handed_over", feed="chat")
    rig.cli("mute", "--subject", "muted")
    await site.item(subject="muted")
    await site.owner.post(await site.item("noise", subject="told") + "/wake")
    await rig.run("1m")
    rig.send_faults[PHONE] = Transient("it is away")
    await site.item(subject="held")
    rig.cli("snooze", "--source", "mail")
    await site.item(subject="held")
    listed = rig.json("items")
    assert [item["became"] for item in listed] == [item["subject"] for item in listed]
    for outcome in {item["subject"] for item in listed}:
        expected = [item["subject"] for item in listed if item["subject"] == outcome]
        page = await site.owner.get(f"/items?outcome={outcome}")
        assert (
            subjects(page)
            == [item["subject"] for item in rig.json("items", "--outcome", outcome)]
            == expected
        )
        assert {badge.text() for badge in dom(page).css(".badge")} == {outcome.replace("_", " ").capitalize()}
    assert len(rig.json("items", "--outcome", "held", "--source", "mail", "--text", "held")) == 2


async def test_an_item_shows_its_date_attachments_and_every_delivery(site):
    rig = site.rig
    await site.start()
    path = await site.item("word " * 400, at=MONDAY_NOON.replace(month=2), attachments=("plan.pdf",))
    await site.owner.post(f"{path}/wake")
    assert "Outbox delivered" in words(await site.owner.get(path), ".steps")
    await rig.run("1m")
    page = await site.owner.get(path)
    for shown in (words(page), said(rig, "why", 1)):
        assert "Dated: Feb 01, 2027, 12:00 Attachments: plan.pdf" in shown
        assert shown.count("taken by 1 destination") == 2
    assert "Show all 1,999 characters" in words(page)
    assert "more characters" in said(rig, "why", 1)
    assert rig.json("report")["needed"]["items"] == 1


async def test_why_takes_a_messages_code(rig):
    await rig.start()
    for count in (1, 2):
        for _ in range(count):
            rig.publish()
        await rig.run("10m")
    one, two = (ref for (ref,) in rig.db.execute("SELECT ref FROM notes ORDER BY id"))
    assert said(rig, "why", one) == said(rig, "why", "#1")
    assert "held 2 items" in said(rig, "why", two)
    assert [rig.cli("why", id).status for id in ("hb0000000000", "hb", 10**30)] == [1, 2, 2]


async def test_a_threads_snooze_names_it_lets_a_vip_pass_and_ends_at_once(site):
    rig = site.rig
    await site.start(agent={"cooldown": "1h"})
    path = await site.item(thread="t", subject="Offsite")
    await site.owner.post(f"{path}/snooze", data={"what": "thread", "for": "a day"})
    await site.item(thread="t", subject="Re: Offsite", sender=BOSS)
    assert len(rig.sent) == 2
    await site.item(thread="t", subject="Re: Offsite")
    for shown in (words(await site.owner.get("/")), said(rig, "status")):
        assert 'Snoozed: "Re: Offsite" in mail, until Mar 02 12:03, with 1 item held.' in shown
    await site.owner.post("/unsnooze", data={"seat": "default", "source": "mail", "thread": "t"})
    await rig.run("10s")
    assert len(rig.sent) == 3


async def test_the_journal_names_the_row_that_fired_and_why_others_did_not(site):
    rig = site.rig
    rows = rig.folder / "rows.json"

    async def poll(ids):
        rows.write_text(str([{"id": id, "n": 9} for id in ids] + [{"id": 0, "n": 0}]).replace("'", '"'))
        await rig.run("1m")

    rows.write_text('[{"id": 1, "n": 9}]')
    gate = {"kind": "command", "command": ["cat", str(rows)], "id": "id", "where": "n > 5", "every": "1m"}
    await site.start(sources={"gate": gate | {"min_rows": 2, "rearm": 3}})
    await rig.run("70s")
    for ids in ([1, 2, 3, 4], [1, 2, 3, 5], [1, 2, 3, 6], [1, 2, 3, 4]):
        await poll(ids)
    await rig.run("5s")
    back, sixth, fifth, first, few = rig.json("journal", "gate")
    assert [run["detail"] for run in (back, sixth, fifth)] == ["id 4: n 9", "id 6: n 9", "id 5: n 9"]
    assert [run["item"] for run in (back, sixth, fifth, first)] == [None, 3, 2, 1]
    assert first["detail"].endswith("and 1 more")
    assert ("`rearm` = 3" in back["reason"], "`min_rows` = 2" in few["reason"]) == (True, True)
    page = await site.owner.get("/sources/gate")
    assert "Condition: n > 5" in words(page)
    assert "Condition: n > 5" in said(rig, "journal", "gate")
    assert "`" not in words(page)
    assert words(page, "li.row a") == "Item 3 Item 2 Item 1"


async def test_the_cost_is_compared_over_the_same_items_in_both_places(site):
    rig = site.rig
    rig.models()
    await site.start(
        seats={"ops": {"agent": ECHO, "notify": {"urls": ["test://ops"]}}}, sources=OPS["sources"]
    )
    await site.item()
    for _ in range(3):
        await site.item(feed="chat")
    own = rig.json("report", "--seat", "default")
    caveat = (
        f"{dollars(own['cost_usd'])} against {dollars(own['ungated_usd'])} ungated "
        "for the 1 of 4 items with a priced agent; 3 calls had no known price; triage $"
    )
    assert caveat in words(await site.owner.get("/"), ".figures")
    assert caveat in said(rig, "report")


async def test_today_is_counted_as_the_report_counts(site):
    rig = site.rig
    rig.models()
    await site.start()
    await site.item()
    rig.db.execute("UPDATE spend SET usd = usd + 0.5")  # as a call that timed out leaves it
    today = f"today: {dollars(rig.json('report')['cost_usd'])} (the budget counts $0.5"
    assert today in words(await site.owner.get("/"))
    assert today in said(rig, "status")


async def test_a_spent_budget_is_a_warning_until_it_is_raised_or_the_day_ends(site):
    rig = site.rig
    rig.models()
    await site.start(budget={"daily_usd": 0.0001})
    for lift in (lambda: rig.run("1d"), lambda: rig.reload(budget={"daily_usd": 5})):
        await site.item()
        await rig.reload()
        page = await site.owner.get("/")
        assert words(page, "h1.warn") == "Running, with warnings"
        assert "The budget is spent, so items wake unscreened" in words(page)
        assert "The budget is spent, so items wake unscreened, since Mar" in said(rig, "status")
        await lift()
        assert words(await site.owner.get("/"), "h1.good") == "Healthy"


async def test_a_refused_key_stays_red_until_it_changes(rig):
    key = rig.folder / "key"
    key.write_text("dummy\nbroken-key")
    rig.models()
    rig.tables["triage"]["api_key"] = {"file": str(key)}
    await rig.start()
    rig.publish()
    await rig.run("3m")
    await rig.reload(rules={"keywords": ["outage"]})
    await rig.start()
    assert [problem["subject"] for problem in rig.json("status")["problems"]] == ["triage"]
    key.write_text("dummy-mended-key")
    await rig.reload()
    assert rig.json("status")["problems"] == []


async def test_a_fixed_url_is_no_longer_red(rig):
    rig.send_faults["test://typo"] = Transient("no such topic")
    await rig.start(notify={"urls": [PHONE, "test://typo"]})
    rig.publish()
    await rig.run("90s")
    await rig.reload()
    assert len(rig.json("status")["problems"]) == 1
    await rig.reload(notify={"urls": [PHONE, "test://fixed"]})
    assert rig.json("status")["problems"] == []


async def test_every_notice_is_shown_with_its_start_and_a_link(site):
    rig = site.rig
    await site.start(sources={f"s{n}": {"kind": "scripted", "feed": "shared"} for n in range(7)})
    kv.put(rig.db, kv.DAEMON, "reload", {"at": rig.clock.now(), "accepted": False, "detail": "fix `id`"})
    assert words(await site.owner.get("/"), "h1.warn, .notice code") == "Running, with warnings id"
    rig.feeds["shared"].outage = NeedsOperator("sign in again")
    await rig.run("5m")
    page = await site.owner.get("/")
    assert words(page, ".notice").count("since Mar 01 12:0") == 8
    assert [a.attributes["href"] for a in dom(page).css(".notice.bad a")] == [
        f"./sources/s{n}" for n in range(7)
    ]


async def test_a_source_keeps_its_figures_when_it_moves_to_another_seat(site):
    await site.start(**OPS)
    await site.item()
    await site.rig.reload(sources={"mail": {"seat": "ops"}})
    assert "1 item, of which 1 woke" in words(await site.owner.get("/sources/mail"))


async def test_a_start_past_the_end_shows_the_last_sources(site):
    await site.start()
    page = await site.owner.get("/sources?start=500")
    assert (subjects(page), "501" in words(page)) == (["mail"], False)


async def test_a_broken_config_locks_nobody_out_and_both_lines_may_be_pasted(site):
    await site.start()
    site.rig.path.write_text(site.rig.path.read_text() + "\n[broken")
    printed = site.rig.cli("dashboard")
    for joint in ("", " ", "\n"):
        pasted = {"token": printed.out.strip() + joint + printed.err}
        assert (
            await site.stranger.post("/login", data=pasted, headers={"Origin": site.url})
        ).status_code == 303
        site.stranger.cookies.clear()


async def test_signing_in_keeps_the_query_and_says_that_a_button_did_nothing(site):
    await site.start()
    path = await site.item()
    browser = await site.client(headers=BROWSER | {"Origin": site.url}, follow_redirects=True)
    await browser.get("/items", params={"q": "café & tea", "outcome": "told"})
    assert dict((await browser.get(site.link())).url.params) == {"q": "café & tea", "outcome": "told"}
    browser.cookies.clear()
    assert "that button did nothing" in words(await browser.post(f"{path}/feedback", data={"label": "noise"}))
    page = await browser.get(site.link())
    assert (page.url.path, words(page, "[aria-pressed=true]")) == (path, "")
    assert "Nothing was changed" in words(page)


@pytest.mark.parametrize("same_port", [False, True])
async def test_a_refused_listen_cuts_off_no_request(rig, same_port):
    port = free_port()
    taken = port if same_port else free_port()
    await rig.start(daemon={"listen": port})
    listener = Listener(rig.pipeline)
    await listener.follow(rig.pipeline.runtime.config)
    async with await anyio.connect_tcp("127.0.0.1", port) as slow:
        await slow.send(b"GET /healthz HTTP/1.1\r\n")
        with socket.create_server(("127.0.0.2", taken)):
            for _ in range(2):
                with pytest.raises(ConfigError, match="cannot listen"):
                    await listener.follow(rig.write_config(daemon={"listen": f"127.0.0.2:{taken}"}))
        await slow.send(b"Host: localhost\r\n\r\n")
        assert b"200 OK" in await slow.receive()
    await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
    await listener.aclose()


@pytest.mark.parametrize("command", ["", "items", "wake", "snooze", "feedback", "config show", "run"])
def test_the_help_shows_no_python(command):
    shown = heartbeatd(*command.split(), "--help").out
    assert "Usage" in shown
    assert not [text for text in ("<bool>", "4611686", "list[", "_number") if text in shown]
