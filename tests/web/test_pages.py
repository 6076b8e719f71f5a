import pytest

from heartbeatd.adapter import Item, NeedsOperator, Reading
from heartbeatd.base.text import dollars
from heartbeatd.store import search
from heartbeatd.web import pages
from tests.support.rig import BOSS
from tests.web.site import dom, words

OPS = {
    "seats": {"ops": {"notify": {"urls": ["test://ops"]}}},
    "sources": {"ops chät": {"kind": "scripted", "feed": "chat", "seat": "ops"}},
}


def subjects(page):
    return [node.text() for node in dom(page).css(".rows .title")]


async def following(site, page):
    link = dom(page).css_first("a[rel=next]")
    return link and await site.owner.get(page.url.join(link.attributes["href"]))


async def test_the_overview_shows_what_report_says(site):
    site.rig.models()
    await site.start(audit={"rate": 1, "wait": 0})
    for text in ["noise"] * 38 + ["noise that matters"] * 2:
        site.rig.publish(text)
    await site.item()
    page, report = await site.owner.get("/"), site.rig.json("report")
    assert f"Spent {dollars(report['cost_usd'])} against {dollars(report['ungated_usd'])}" in words(page)
    lead = words(page, ".lead > h2, .lead > p")
    assert lead.startswith("Of 3 items that needed you, 1 came at once and 2 came late, by ")
    assert lead == " ".join(site.rig.cli("report").out.split("\n\n")[1].split())
    assert "5.0% (95% interval 1.4% to 16.5%; 2 in 40 reviews)" in words(page, ".lead details")
    assert "New items 41 0 ignored or muted · 40 slept , of which 40 picked for review Woke 1" in words(
        page, ".funnel"
    )
    assert "Reached you 3" in words(page, ".funnel")
    assert f"mail 41 1 of 1 {dollars(report['cost_usd'])}" in words(page, "table")
    spent, ungated = (
        float(dom(page).css_first(f".plot .{name}").attributes["height"][:-1])
        for name in ("spent", "ungated")
    )
    assert spent / ungated == pytest.approx(report["cost_usd"] / report["ungated_usd"], rel=0.01)


async def test_sleeps_that_nobody_read_are_not_shown_as_harmless(site):
    await site.start()
    await site.item(bulk=True)
    for path in ("/", "/sources/mail"):
        assert "1 sleep. How many needed items that hides is unknown" in words(await site.owner.get(path))


async def test_an_unpriced_agent_is_not_shown_as_free(site):
    await site.start(agent={"kind": "command", "command": ["echo", "See to it"]})
    await site.item()
    assert "Spent unpriced 1 call had no known price" in words(await site.owner.get("/"))


async def test_with_nothing_configured_it_says_what_to_do(site):
    await site.start(sources={"mail": None})
    assert "nothing to watch" in words(await site.owner.get("/"))
    assert "No items yet" in words(await site.owner.get("/items"))


async def test_trouble_is_on_the_overview_and_in_the_sources_journal(site):
    site.rig.feeds["mail"].reading = Reading("clear", {"rows": 1200})
    await site.start()
    site.rig.feeds["mail"].outage = NeedsOperator("sign in again")
    await site.rig.run("5m")
    overview = words(await site.owner.get("/"))
    assert "needs attention" in overview
    assert "Source mail is failing: sign in again" in overview
    journal = words(await site.owner.get("/sources/mail"), ".rows")
    assert journal.startswith("error")
    assert "clear rows 1,200 1 poll" in journal


async def test_items_are_searched_and_filtered(site):
    site.rig.models()
    await site.start(**OPS)
    await site.item("noise about the STRASSE", subject="slept")
    await site.item("100% sure", subject="vip", sender=BOSS)
    await site.item(subject="chat", feed="chat")
    picks = {
        "": ["chat", "vip", "slept"],
        "q=&verdict=&source=&seat=": ["chat", "vip", "slept"],
        "q=+straße+": ["slept"],
        "q=100%25": ["vip"],
        "q=%25": [],
        "q=boss@": ["vip"],
        "q='%00": [],
        "verdict=sleep": ["slept"],
        "verdict=woke": ["chat", "vip"],
        "source=mail&verdict=woke": ["vip"],
        "seat=ops": ["chat"],
        "seat=ops&source=mail": [],
    }
    assert {query: subjects(await site.owner.get(f"/items?{query}")) for query in picks} == picks


async def test_a_seat_is_kept_from_page_to_page(site):
    await site.start(**OPS)
    await site.item()
    page = await site.owner.get("/?seat=ops")
    assert "New items 0" in words(page)
    assert subjects(page) == ["ops chät"]
    assert all(a.attributes["href"].endswith("seat=ops") for a in dom(page).css("nav a"))
    source = await site.owner.get(page.url.join(dom(page).css_first("a.row").attributes["href"]))
    assert words(source, "h1") == "ops chät"


@pytest.mark.parametrize(("query", "every"), [("", 1), ("q=needle", 100), ("source=mail&q=needle", 100)])
async def test_going_further_back_finds_each_item_once(site, monkeypatch, query, every):
    monkeypatch.setattr(pages, "SEARCH_PATIENCE", 0)
    monkeypatch.setattr(search, "PARTITION", 500)
    await site.start(rules={"ignore": ["*@acme.example"]})
    items = [site.rig.publish("hay" if number % 100 else "needle") for number in range(1101)]
    await site.rig.run("2m")
    found, page = [], await site.owner.get(f"/items?{query}")
    assert words(page, "a[rel=next]") == ("Search further back" if query else "Older")
    while page:
        found += subjects(page)
        page = await following(site, page)
    assert found == [item.subject for item in items[::every]][::-1]


async def test_many_sources_come_in_pages_with_trouble_first(site):
    sources = {f"s{n:02}": {"kind": "scripted", "feed": f"s{n:02}"} for n in range(60)}
    await site.start(sources=sources | {"s59": sources["s59"] | {"paused": "moving house"}})
    await site.rig.run("2m")
    first = await site.owner.get("/sources")
    names = subjects(first) + subjects(await following(site, first))
    assert (names[0], len(set(names))) == ("s59", 61)


async def test_feedback_is_given_changed_and_taken_back(site):
    await site.start()
    path = await site.item()
    for label in ("useful", "noise", "none"):
        page = await site.owner.post(f"{path}/feedback", data={"label": label})
        assert words(page, "[aria-pressed=true]") == label.capitalize().replace("None", "")
        counted = site.rig.json("report")["feedback"]
        assert counted == {name: int(name == label) for name in ("useful", "noise", "missed")}


@pytest.mark.parametrize("what", ["thread", "sender", "source"])
async def test_a_snooze_holds_until_it_is_ended(site, what):
    await site.start(agent={"cooldown": 0})
    about = {"thread": 'a "thread"', "sender": "Colleague@acme.example"}
    path = await site.item(**about)
    page = await site.owner.post(f"{path}/snooze", data={"what": what, "for": "a day"})
    await site.item(**about)
    assert len(site.rig.sent) == 1
    fields = {n.attributes["name"]: n.attributes["value"] for n in dom(page).css(".notice input")}
    page = await site.owner.post("/unsnooze", data=fields)
    await site.rig.run("1s")
    assert (page.url.path, words(page, ".notice"), len(site.rig.sent)) == (path, "", 2)


async def test_a_snooze_that_is_shortened_ends_at_its_new_time(site):
    await site.start()
    path = await site.item()
    await site.owner.post(f"{path}/snooze", data={"what": "sender", "for": "a week"})
    held = await site.item()
    page = await site.owner.post(f"{held}/snooze", data={"what": "sender", "for": "an hour"})
    assert "held by a snooze until Mar 01 13:06" in words(page, ".steps")
    assert "1 item, held by a snooze" in words(await site.owner.get("/"), ".notice")
    await site.rig.run("61m")
    assert len(site.rig.sent) == 2


async def test_a_sender_cannot_turn_its_snooze_into_a_pattern(site):
    await site.start()
    path = await site.item(sender="*@acme.example")
    answer = await site.owner.post(f"{path}/snooze", data={"what": "sender", "for": "a week"})
    assert answer.status_code == 400
    await site.item(sender=BOSS)
    assert len(site.rig.sent) == 2


@pytest.mark.parametrize(("pattern", "shown"), [("*@acme.example", True), ("*@shop.example", False)])
async def test_an_items_page_shows_a_snooze_of_its_senders_domain(site, pattern, shown):
    await site.start()
    path = await site.item()
    site.rig.cli("snooze", "--sender", pattern)
    assert (pattern in words(await site.owner.get(path), ".notice")) == shown


@pytest.mark.parametrize(
    ("path", "form", "status"),
    [
        ("/items/2", None, 404),
        (f"/items/{10**30}", None, 404),
        ("/items?before=soon", None, 400),
        ("/items?verdict=maybe", None, 404),
        ("/?seat=nobody", None, 404),
        ("/sources/nothing", None, 404),
        ("/items/1/wake", None, 404),
        ("/items/2/wake", {}, 404),
        ("/items/1/feedback", {"label": "great"}, 400),
        ("/items/1/feedback", {"label": "x" * 9000}, 413),
        ("/items/1/snooze", {"what": "thread", "for": "a day"}, 400),
        ("/items/1/snooze", {"what": "sender", "for": "ever"}, 400),
    ],
)
async def test_a_wrong_request_gets_a_page_that_says_so(site, path, form, status):
    await site.start()
    await site.item()
    answer = await (site.owner.get(path) if form is None else site.owner.post(path, data=form))
    assert answer.status_code == status
    assert words(answer, "[role=alert]")


async def test_pages_do_not_use_the_daemons_connection(site):
    await site.start()
    await site.item()
    statements = []
    site.rig.db.set_trace_callback(statements.append)
    for path in ("/", "/items?q=x", "/items/1", "/sources", "/sources/mail", "/metrics", "/healthz"):
        assert (await site.owner.get(path)).status_code == 200
    assert statements == []


@pytest.mark.parametrize(("rows", "too_high"), [("a table that matters", True), ("a dull table", False)])
async def test_the_report_and_the_page_say_when_a_threshold_looks_too_high(site, rows, too_high):
    rig = site.rig
    rig.models()
    rig.feeds["mail"].reading = Reading("clear", {"rows": 4}, "", lambda: Item(id="seen", text=rows))
    await site.start(audit={"rate": 1, "wait": "1m", "gate_rate": 1.0})
    await site.item("noise")
    line = "mail: the reviewer wanted 1 of 1 untripped poll, so its threshold looks too high"
    assert (line in " ".join(rig.cli("report").out.split())) == too_high
    assert [source["threshold_too_high"] for source in rig.json("report")["sources"]] == [too_high]
    assert ("threshold looks too high" in words(await site.owner.get("/sources/mail"))) == too_high


async def test_the_overview_shows_what_came_of_each_source(site):
    rig, quick = site.rig, {"kind": "scripted", "every": "20m"}
    await site.start(sources={name: quick | {"feed": name} for name in ("mail", "chat", "job")})
    for number in range(5):
        rig.publish(thread=f"t{number}")
    rig.publish(feed="chat", thread="t"), rig.publish(feed="job")
    await rig.run("30m")
    rig.feeds["chat"].replies["t"] = rig.clock.utc()
    await rig.run("26h")
    page = await site.owner.get("/")
    rows = [[cell.text() for cell in row.css("td")] for row in dom(page).css("table tr")]
    shares = {row[0]: row[-1].split()[0] for row in rows if row and row[0] in ("mail", "chat", "job")}
    assert shares == {"mail": "0%", "chat": "100%", "job": "unknown"}
    assert "mail: none of its 5 messages was acted on" in words(page)
    assert "1 of 6 told items led to action" in words(page)
