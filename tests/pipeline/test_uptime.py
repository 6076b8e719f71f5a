"""`expect_status`, from the site to the phone."""

import asyncio

import pytest

from heartbeatd.config.files import ConfigError
from tests.fakes.server import HANG, RESET, Response
from tests.fakes.tls import server_context
from tests.fakes.web import FakeWeb
from tests.web.site import free_port

BROKEN = Response("oops", 503, {"Retry-After": "3600"})


def check(url, **keys):
    return {"kind": "http", "url": url, "expect_status": 200, **keys}


async def start(rig, **keys):
    web = rig.serve(FakeWeb())
    await rig.start(sources={"shop": check(web.url, **keys)})
    await rig.run("30s")
    return web


def titles(rig):
    assert not rig.logged("source_failing")
    return [sent.title for sent in rig.sent]


async def outage(rig, web, down, up):
    web.outage = BROKEN
    await rig.run(down)
    web.outage = None
    await rig.run(up)


async def test_an_outage_is_told_at_the_second_poll_then_repeated_and_its_end_is_told(rig):
    api = rig.models()
    web = await start(rig, repeat="1h")
    web.outage, polls = BROKEN, len(web.requests)
    await rig.run("95s")
    assert (titles(rig), len(web.requests) - polls) == (["shop is down"], 2)
    assert "answered 503 Service Unavailable" in rig.sent[0].body
    assert {source["health"] for source in rig.json("status")["sources"]} == {"ok"}
    await outage(rig, web, "88m25s", "2m")
    assert titles(rig) == ["shop is down", "shop is still down", "shop is back up"]
    assert [sent.extras.level for sent in rig.sent] == ["high", "high", "low"]
    assert rig.sent[2].body.startswith(("It was down for 1h30m.", "It was down for 1h29m."))
    assert api.requests == []
    decisions = [run["decision"] for run in rig.json("journal", "shop")]
    assert decisions == ["up", *["down"] * 4, "failed", "up"]  # each of the two items has its own row


async def test_single_failures_are_not_told(rig):
    web = await start(rig)
    web.faults.extend([BROKEN, None, RESET, None] * 3)
    await rig.run("20m")
    assert titles(rig) == []


async def test_a_failing_agent_and_its_backlog_do_not_delay_it(rig):
    api = rig.models()
    web = await start(rig)
    api.outage = Response("down", 500)
    for _ in range(3):
        rig.publish()
        await rig.run("2m")
    web.outage = BROKEN
    await rig.run("95s")
    assert "shop is down" in titles(rig)


@pytest.mark.parametrize(
    ("keys", "answer", "says"),
    [
        ({}, RESET, "gave a broken answer"),
        ({}, Response("", 401), "answered 401 Unauthorized."),
        ({}, Response("", 302, {"Location": "/"}), "redirects over 10 times."),
        ({"expect_status": [301, 401]}, Response(""), "answered 200 OK"),
        ({"expect_text": "Welcome"}, Response(b"\xff\x00"), 'without "Welcome"'),
        ({"slower_than": "0.1s"}, HANG, "did not answer within 0.1s"),
        ({"timeout": "1s"}, HANG, "did not answer within 0.9s"),
    ],
)
async def test_each_fault_is_news_about_the_site(rig, keys, answer, says):
    web = rig.serve(FakeWeb())
    web.outage = answer
    await rig.start(sources={"shop": check(f"{web.url}/dummy-token", **keys)})
    await rig.run("70s")
    assert titles(rig) == ["shop is down"]
    assert says in rig.sent[0].body and "dummy-token" not in rig.sent[0].text


@pytest.mark.parametrize(
    ("keys", "answer"),
    [
        ({"expect_status": [200, 401]}, Response("", 401)),
        ({"expect_status": 302}, Response("", 302, {"Location": "/"})),
        ({"expect_text": "Fish & chips"}, Response("Fish &amp;\n  chips")),
    ],
)
async def test_what_is_expected_is_up(rig, keys, answer):
    web = rig.serve(FakeWeb())
    web.outage = answer
    await rig.start(sources={"shop": check(web.url, **keys)})
    await rig.run("5m")
    assert titles(rig) == []


async def test_a_closed_port_is_told_under_run_once(rig):
    tables = {"sources": {"shop": check(f"http://127.0.0.1:{free_port()}")}}
    assert await rig.once(**tables) and await rig.once()
    assert titles(rig) == ["shop is down"] and "cannot connect" in rig.sent[0].body


async def test_a_bad_certificate_is_news_about_the_site(rig):
    context = server_context(rig.folder / "server.pem", "127.0.0.1")
    async with await asyncio.start_server(lambda *_: None, "127.0.0.1", 0, ssl=context) as server:
        await rig.start(sources={"shop": check(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")})
        await rig.run("70s")
    assert titles(rig) == ["shop is down"] and "is not trusted (self" in rig.sent[0].body


async def test_an_outage_outlasts_restarts(rig):
    web = await start(rig)
    web.outage = BROKEN
    for _ in range(10):
        await rig.run("59s")
        await rig.start()
    web.outage = None
    await rig.run("2m")
    assert titles(rig) == ["shop is down", "shop is back up"]
    assert rig.sent[1].body.startswith(("It was down for 10m", "It was down for 9m"))


async def test_flapping_is_merged_and_never_silenced(rig):
    web = await start(rig)
    for _ in range(30):
        await outage(rig, web, "3m", "3m")
    await rig.run("1h")
    assert titles(rig) == [
        *["shop is down", "shop is back up"] * 2,
        "shop is down again, and flapping",
        *["shop is still flapping"] * 3,
        "shop is back up, and steady",
    ]
    assert "It had 30 outages" in rig.sent[-1].body


async def test_a_flapping_site_that_stays_down_is_told(rig):
    web = await start(rig)
    for _ in range(4):
        await outage(rig, web, "3m", "3m")
    await outage(rig, web, "12m", "2m")
    assert titles(rig)[5:] == ["shop is staying down", "shop is back up"]


async def test_checks_that_fail_together_are_one_message(rig):
    web = rig.serve(FakeWeb())
    await rig.start(sources={"a": check(web.url), "c": check(web.url, every="1h")})
    await rig.run("25s")
    await rig.reload(sources={"b": check(web.url)})
    await rig.run("5m")
    await outage(rig, web, "135s", "1s")
    (down,) = rig.sent
    assert "All 3 checks failed at once" in down.body
    assert all(f"{name} is down" in down.body for name in "abc")
    await rig.run("2h")
    _, up = rig.sent
    assert all(f"{name} is back up" in up.body for name in "abc") and up.extras.level == "low"


async def test_one_check_of_several_is_told_alone_and_as_soon(rig):
    good, web = rig.serve(FakeWeb()), await start(rig)
    await rig.reload(sources={"blog": check(good.url, every="1h")})
    web.outage = BROKEN
    await rig.run("95s")
    assert titles(rig) == ["shop is down"] and "All" not in rig.sent[0].body


async def test_with_no_url_it_goes_to_the_agent_that_delivers(rig):
    web, told = rig.serve(FakeWeb()), rig.folder / "told"
    web.outage = BROKEN
    agent = {"kind": "command", "command": f"cat >> {told}", "delivers": True}
    await rig.start(agent=agent, notify={"urls": None}, sources={"shop": check(web.url)})
    await rig.run("3m")
    assert "shop is down" in told.read_text()


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"expect_status": 42}, "expect_status"),
        ({"expect_status": []}, "needs a status"),
        ({"expect_status": None, "expect_text": "ok"}, "needs a status"),
        ({"select": "main"}, "give `select` its own source"),
        ({"slower_than": "0s"}, "slower_than"),
    ],
)
async def test_wrong_keys_are_refused(rig, keys, says):
    with pytest.raises(ConfigError, match=says):
        rig.write_config(sources={"shop": check("http://127.0.0.1:9", **keys)})
