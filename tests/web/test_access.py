import stat
from urllib.parse import urljoin

import pytest

from tests.web.site import BROWSER, dom

PAGES = ["/", "/items", "/items/1", "/sources", "/sources/mail", "/metrics", "/nowhere"]
POSTS = ["/items/1/feedback", "/items/1/wake", "/items/1/snooze", "/unsnooze", "/logout", "/hooks/mail"]
PUBLIC = "https://watch.acme.example/hb"


def bearer(link):
    return {"Authorization": f"Bearer {link.rpartition('=')[2]}"}


async def test_only_healthz_answers_without_a_credential(site):
    await site.start()
    await site.item("private words")
    for headers in ({}, {"Authorization": "Bearer"}, bearer("=99999999999.abc"), {"Cookie": "a=b"}):
        answers = [await site.stranger.get(path, headers=headers) for path in PAGES]
        answers += [await site.stranger.post(path, headers=headers | {"Origin": site.url}) for path in POSTS]
        assert {(a.status_code, a.text) for a in answers} == {(401, "This needs a valid credential.\n")}
        await site.rig.run("1m")
    assert (await site.stranger.get("/healthz")).text == "ok\n"
    login = await site.stranger.get("/items/1", headers=BROWSER, follow_redirects=True)
    assert (login.status_code, login.url.path) == (401, "/login")


async def test_a_link_lasts_an_hour_and_a_session_a_month(site):
    await site.start(sources={"mail": {"every": "1d"}})
    link = site.link()
    await site.rig.run("59m")
    assert (await site.stranger.get(link)).status_code == 303
    site.stranger.cookies.clear()
    await site.rig.run("2m")
    assert "wrong or has expired" in (await site.stranger.get(link)).text
    later = link.replace("token=1", "token=2")
    assert later != link
    assert (await site.stranger.get(later)).status_code == 401
    await site.rig.run("29d")
    assert (await site.owner.get("/")).status_code == 200
    await site.rig.run("1d")
    assert (await site.owner.get("/")).status_code == 401


async def test_rotating_ends_every_pass_at_once(site, logs):
    await site.start()
    link, scraper = site.link(), bearer(site.link("--metrics"))
    file = site.rig.folder / "state/dashboard.token"
    token = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert token not in f"{link}{scraper}{logs}"
    new = site.link("--rotate")
    assert (await site.owner.get("/")).status_code == 401
    assert (await site.stranger.get(link)).status_code == 401
    assert (await site.stranger.get("/metrics", headers=scraper)).status_code == 401
    assert (await site.stranger.get(new, follow_redirects=True)).status_code == 200


async def test_a_session_survives_a_restart_but_not_an_emptied_token(site):
    await site.start()
    cookies = site.owner.cookies
    await site.aclose()
    await site.start()
    site.stranger.cookies = cookies
    assert (await site.stranger.get("/")).status_code == 200
    (site.rig.folder / "state/dashboard.token").write_text("")
    assert (await site.stranger.get("/")).status_code == 401
    assert (await site.stranger.get(site.link())).status_code == 303


async def test_the_metrics_token_opens_no_page(site):
    await site.start()
    token = site.link("--metrics")
    assert (await site.stranger.get("/metrics", headers=bearer(token))).status_code == 200
    assert (await site.stranger.get("/items", headers=bearer(token))).status_code == 401
    assert (await site.stranger.get(f"/login?token={token}")).status_code == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:8787", 200),
        ("Watch.acme.example", 200),
        ("other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("watch.acme.example.other.example", 403),
        ("[", 403),
    ],
)
async def test_a_foreign_host_is_refused(site, host, status):
    await site.start({"public_url": PUBLIC})
    for path in ("/", "/items"):
        answer = await site.stranger.get(path, headers=bearer(site.link()) | {"Host": host})
        assert answer.status_code == status


async def test_a_reload_changes_the_known_host(site):
    await site.start()
    await site.rig.reload(daemon={"public_url": PUBLIC})
    assert (await site.owner.get("/", headers={"Host": "watch.acme.example"})).status_code == 200


@pytest.mark.parametrize("host", ["heartbeatd:8787", "stack_heartbeatd_1", "10.0.0.7", "[", ""])
async def test_programs_are_answered_under_any_host_and_still_need_their_credential(site, host):
    await site.start(sources={"ci": {"kind": "webhook", "secret": "dummy-hook-secret"}})
    client = await site.client(headers={"Host": host})
    assert (await client.get("/healthz")).text == "ok\n"
    assert (await client.get("/metrics")).status_code == 401
    assert (
        "heartbeatd_healthy 1" in (await client.get("/metrics", headers=bearer(site.link("--metrics")))).text
    )
    assert (await client.post("/hooks/ci", json={"text": "red"})).status_code == 401
    pushed = await client.post("/hooks/ci", json={"text": "red"}, headers=bearer("=dummy-hook-secret"))
    assert pushed.json() == {"new": 1}


async def test_a_cookie_opens_nothing_under_a_foreign_host(site):
    await site.start()
    await site.item("private words")
    assert (await site.owner.get("/metrics")).status_code == 200
    for path in (*PAGES, "/login", f"/items/1/{'0' * 24}"):
        answer = await site.owner.get(path, headers={"Host": "other.example"})
        assert "heartbeatd_" in answer.request.headers["Cookie"]
        assert (answer.status_code, answer.text.count("\n")) == (401 if path == "/metrics" else 403, 1)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        None,
    ],
)
async def test_a_post_from_elsewhere_changes_nothing(site, headers):
    await site.start()
    path = await site.item()
    if headers is None:
        del site.owner.headers["Origin"]
    answer = await site.owner.post(f"{path}/feedback", data={"label": "noise"}, headers=headers)
    assert answer.status_code == 403
    assert site.rig.json("why", 1)["feedback"] is None


@pytest.mark.parametrize("passed_on", ["", "/hb"])
async def test_behind_a_proxy_every_link_keeps_its_prefix(site, passed_on):
    await site.start({"public_url": PUBLIC})
    await site.item()
    assert f"Details: {PUBLIC}/items/1" in site.rig.sent[0].body
    link = site.link()
    signed_in = await site.stranger.get(link.replace(PUBLIC, passed_on))
    assert {"HttpOnly", "SameSite=Lax", "Secure"} <= set(
        signed_in.headers.get_list("Set-Cookie")[0].split("; ")
    )
    for path in PAGES[:5]:
        page = await site.stranger.get(passed_on + path, headers=bearer(link))
        links = [a.attributes["href"] for a in dom(page).css("a")]
        assert links
        assert all(urljoin(PUBLIC + path, to).startswith(f"{PUBLIC}/") for to in links)
    posted = await site.stranger.post(
        f"{passed_on}/items/1/wake", headers=bearer(link) | {"Origin": "https://watch.acme.example"}
    )
    assert posted.headers["Location"] == "../../items/1?done=woken"
    assert (await site.stranger.get("/hb")).headers["Location"] == "/hb/"


@pytest.mark.parametrize("place", ["//other.example", "https://other.example", "items/../..//x", "\\x"])
async def test_signing_in_leads_only_to_our_pages(site, place):
    await site.start()
    answer = await site.stranger.get("/login", params={"token": site.link(), "next": place})
    assert answer.headers["Location"] == "./"


async def test_strangers_are_slowed_without_shutting_out_the_owner(site):
    await site.start()
    statuses = [(await site.stranger.get("/")).status_code for _ in range(35)]
    assert statuses == [401] * 30 + [429] * 5
    assert (await site.owner.get("/")).status_code == 200
    assert (await site.stranger.get("/healthz")).status_code == 200
    await site.rig.run("2s")
    assert (await site.stranger.get("/")).status_code == 401
    assert 429 in [(await site.owner.get("/nowhere")).status_code for _ in range(125)]


async def test_every_answer_carries_the_policy(site):
    await site.start()
    for answer in (await site.owner.get("/"), await site.stranger.get("/"), await site.owner.get("/nowhere")):
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        assert answer.headers["Cache-Control"] == "no-store"


async def test_the_command_says_what_is_lacking(rig):
    await rig.start()
    assert "the dashboard is off; add listen" in rig.cli("dashboard").err
    await rig.reload(daemon={"listen": 8787})
    result = rig.cli("dashboard")
    assert (result.status, result.out) == (1, "")
    assert "has not started yet" in result.err


async def test_signing_out_ends_the_cookie_and_its_link_for_good(site):
    await site.start()
    link, other = site.link(), site.link()
    await site.owner.get(link)
    cookie = {"Cookie": "; ".join(f"{name}={value}" for name, value in site.owner.cookies.items())}
    assert (await site.stranger.get("/items", headers=cookie)).status_code == 200
    await site.owner.post("/logout")
    for _ in ("now", "after a restart"):
        tries = [site.stranger.get("/items", headers=each) for each in (cookie, bearer(link), bearer(other))]
        assert [(await each).status_code for each in tries] == [401, 401, 200]
        assert (await site.stranger.get(link)).status_code == 401
        await site.aclose()
        await site.start()
