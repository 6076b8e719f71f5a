"""The main flows, in a real browser."""

import pytest
from playwright.async_api import async_playwright, expect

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
