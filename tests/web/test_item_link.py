"""The link in a notification, which opens one item with no sign-in."""

import pytest
from playwright.async_api import expect

from tests.web.site import dom, words
from tests.web.test_browser import Elsewhere, page  # noqa: F401 (fixture)


@pytest.fixture
async def link(site):
    await site.start({"public_url": site.url})
    await site.item("Sign <b>today</b>?", subject="The contract", url="https://mail.example/1", thread="t")
    await site.item("Private.", subject="Another")
    return site.rig.sent[0].body.split("Details: ")[1].split()[0]


def untouched(rig):
    return rig.json("why", "1")["feedback"] is None and not rig.logged("pressed")


async def test_fetching_it_shows_the_item_and_does_nothing(site, link):
    response = await site.stranger.get(link, params={"action": "useful"})
    assert "The contract" in words(response) and "Sign <b>today</b>?" in words(response)
    assert [button.text() for button in dom(response).css("button")] == ["Useful", "Mute", "Snooze"]
    assert "set-cookie" not in response.headers and untouched(site.rig)
    assert link.rpartition("/")[2] not in str(site.rig.logged("delivered"))


async def test_it_opens_no_other_item_and_takes_no_other_action(site, link):
    ours, code = {"Origin": site.url}, link.rpartition("/")[2]
    for path in (f"/items/2/{code}", f"/items/1/{'0' * 24}"):
        assert (response := await site.stranger.get(path)).status_code == 404
        assert "Another" not in response.text and "contract" not in response.text
        assert (await site.stranger.post(path, data={"action": "useful"}, headers=ours)).status_code == 404
    assert (
        await site.stranger.get("/items/1", headers={"Authorization": f"Bearer {code}"})
    ).status_code == 401
    assert (await site.stranger.post(link, data={"action": "wake"}, headers=ours)).status_code == 400
    assert (await site.stranger.post(link, data={"action": "useful"})).status_code == 403
    assert untouched(site.rig)


@pytest.mark.parametrize("end", [lambda rig: rig.skip("7d"), lambda rig: rig.cli("dashboard", "--rotate")])
async def test_it_expires_and_can_be_revoked(site, link, end):
    end(site.rig)
    response = await site.stranger.post(link, data={"action": "useful"}, headers={"Origin": site.url})
    assert response.status_code == 404 and "expired" in words(response) and untouched(site.rig)


async def test_from_a_chat_to_each_button_on_a_phone(site, link, page):  # noqa: F811
    chat = site.rig.serve(Elsewhere())
    chat.html = f'<a href="{link}">Details</a>'
    await page.goto(chat.address)
    await page.get_by_text("Details").click()
    await expect(page.locator("h1")).to_have_text("The contract")
    for label, said in [("Useful", "Marked #1"), ("Mute", "for 30 days"), ("Snooze", "thread of #1")]:
        button = page.get_by_role("button", name=label)
        await expect(button).to_be_in_viewport(ratio=1)
        await button.click()
        await expect(page.get_by_role("status")).to_contain_text(said)
    assert await page.evaluate("document.documentElement.scrollWidth") <= 360
    assert site.rig.json("why", "1")["feedback"] == "useful"


async def test_its_mute_takes_the_items_that_wait(site, link):
    await site.item(thread="t")  # held by the thread's cooldown
    await site.stranger.post(link, data={"action": "mute"}, headers={"Origin": site.url})
    await site.rig.run("1h")
    assert site.rig.json("items")[0]["became"] == "muted"
