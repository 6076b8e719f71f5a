"""The main flows, in a real browser."""

import pytest
from playwright.async_api import async_playwright, expect

from heartbeatd.adapter import NeedsOperator, Reading
from tests.fakes.server import FakeServer, Response
from tests.support.programs import require

FLAGS = (
    "--no-sandbox --disable-background-networking --disable-component-update --disable-sync --no-first-run"
)


class Elsewhere(FakeServer):
    """Another site, such as a webmail. To a browser, localhost is not 127.0.0.1."""

    html = ""

    def handle(self, request):
        return Response(self.html, 200, {"Content-Type": "text/html"})

    @property
    def address(self):
        return self.url.replace("127.0.0.1", "localhost")


@pytest.fixture
async def page():
    chromium = require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS.split())
        yield await browser.new_page(viewport={"width": 360, "height": 740})
        await browser.close()


async def test_from_a_notification_through_sign_in_to_each_button(site, page):
    rig = site.rig
    rig.models()
    await site.start({"public_url": site.url}, notify={"buttons": False})
    await site.item("noise about an invoice", subject="Slept through")
    await site.item(subject="Please sign")
    webmail = rig.serve(Elsewhere())
    webmail.html = f'<a href="{rig.sent[0].body.split("Details: ")[1].split()[0]}">Details</a>'

    async def tap():
        await page.goto(webmail.address)
        await page.get_by_text("Details").click()

    await tap()
    await page.get_by_label("Sign-in link").fill(site.link())
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.locator("h1")).to_have_text("Please sign")
    await tap()
    await expect(page.locator("h1")).to_have_text("Please sign")

    await page.get_by_role("link", name="Items").click()
    await page.get_by_role("searchbox").fill("INVOICE")
    await page.get_by_role("button", name="Search").click()
    await expect(page.locator(".rows li")).to_have_count(1)
    await page.get_by_text("Slept through").click()
    await page.get_by_role("button", name="Missed").click()
    await expect(page.get_by_role("button", pressed=True)).to_have_text("Missed")
    await page.get_by_role("button", name="Snooze").click()
    await expect(page.locator(".notice")).to_contain_text("colleague@acme.example")
    await page.get_by_role("button", name="Wake now").click()
    await expect(page.get_by_role("status")).to_contain_text("Woken")
    await rig.run("1s")
    assert "Slept through" in rig.sent[-1].text

    webmail.html = (
        f'<form method="post" action="{site.url}/items/1/feedback"><button name="label" value="noise">'
    )
    await page.goto(webmail.address)
    await page.get_by_role("button").click()
    await expect(page.locator("body")).to_contain_text("not sent from the dashboard's own pages")
    assert rig.json("report")["feedback"] == {"useful": 0, "noise": 0, "missed": 1}

    await page.goto(site.url)
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.locator("h1")).to_have_text("Sign in")
    await page.goto(f"{site.url}/items/1")
    await page.goto(site.link())
    await expect(page.locator("h1")).to_have_text("Slept through")


async def test_markup_stays_text_and_fits_a_phone(site, page):
    elsewhere = site.rig.serve(Elsewhere())
    markup = (
        f"\"'></title><img src={elsewhere.url}/p.png><script>document.title=1</script>{{{{7*7}}}}{'W' * 90}"
    )
    await site.start()
    path = await site.item(
        markup, subject=markup, sender_name=markup, thread=markup, url="javascript:void(0)"
    )
    await site.owner.post(f"{path}/snooze", data={"what": "thread", "for": "a day"})
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    await page.goto(site.link())
    for place in ("/", "/items", f"/items?q={markup}&source={markup}", "/sources", "/sources/mail", path):
        assert (await page.goto(site.url + place)).status == 200
        assert await page.locator("img, script, a[href^=javascript]").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await expect(page.locator("h1")).to_have_text(markup)
    await expect(page.locator(".text")).to_have_text(markup)
    assert (complaints, list(elsewhere.requests)) == ([], [])

    backgrounds = set()
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


async def test_the_seat_and_period_are_kept_and_every_page_fits_320_pixels(site, page, tmp_path):
    rig, long = site.rig, "customer-success-emea-and-apac"
    rig.models()
    rig.feeds["chat"].reading = Reading(
        "standing", {"rows": 120000, "matched": 12}, "id 7: n 9", None, "n > 5", "`rearm`"
    )
    await site.start(
        seats={long: {"notify": {"urls": ["test://ops"]}}},
        sources={f"{long}-chat": {"kind": "scripted", "feed": "chat", "seat": long}},
    )
    await site.item("noise")
    await site.item("dull", feed="chat")
    path = await site.item("Dear all, the plan is attached. " * 60, feed="chat", attachments=("plan.pdf",))
    rig.feeds["chat"].outage = NeedsOperator("its token was refused; run `heartbeatd auth`")
    await rig.run("5h")
    await page.set_viewport_size({"width": 320, "height": 640})
    await page.goto(site.link())
    await page.get_by_role("link", name="7 days").click()
    await page.locator(".menu summary").click()
    await page.locator(".menu").get_by_role("link", name=long).click()
    await expect(page.locator("h1")).to_contain_text(f"seat {long}")
    await expect(page.locator(".tabs [aria-current]")).to_have_text("7 days")
    await page.go_back()
    await expect(page.locator(".menu summary")).to_have_text("All seats")
    await page.goto(f"{site.url}{path}?seat={long}&days=7")
    for button in ("Useful", "Snooze", "End the snooze", "Snooze"):
        await page.get_by_role("button", name=button, exact=True).click()
        await page.wait_for_load_state()
        assert page.url.endswith(f"?seat={long}&days=7")
    for number, place in enumerate(("/", "/items", path, "/sources", f"/sources/{long}-chat")):
        await page.goto(f"{site.url}{place}?seat={long}")
        await page.screenshot(path=tmp_path / f"{number}.png", full_page=True)
        await page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert await page.evaluate("document.documentElement.scrollWidth") == 320, place
        inner = "[...document.querySelectorAll('.scroll')].every(one => one.scrollWidth <= one.clientWidth)"
        assert await page.evaluate(inner), place


async def test_the_share_that_was_acted_on_fits_320_pixels(site, page):
    rig = site.rig
    await site.start(sources={"support-mail": {"kind": "scripted", "feed": "support", "every": "10m"}})
    rig.publish(feed="support", thread="a")
    await rig.run("1h")
    rig.feeds["support"].replies["a"] = rig.clock.utc()
    await rig.run("3h")
    await page.set_viewport_size({"width": 320, "height": 640})
    await page.goto(site.link())
    table = page.locator(".scroll", has_text="100% in 3h")
    assert await table.evaluate("one => one.scrollWidth <= one.clientWidth")
