import pytest

from tests.web.site import dom, words


def unmute_form(page):
    return {n.attributes["name"]: n.attributes["value"] for n in dom(page).css("form[action$=unmute] input")}


async def test_a_mute_is_made_on_an_items_page_and_ended_on_the_overview(site):
    await site.start()
    path = await site.item(list_id='a"&b.example')
    assert 'This mutes the list a"&b.example' in words(await site.owner.get(path))
    page = await site.owner.post(f"{path}/mute", data={"for": "a week"})
    assert unmute_form(page)["item"] == "1"
    await site.item(list_id='a"&b.example')
    assert len(site.rig.sent) == 1
    await site.owner.post("/unmute", data=unmute_form(await site.owner.get("/")))
    await site.item(list_id='a"&b.example')
    assert (len(site.rig.sent), site.rig.json("mute")) == (2, [])


@pytest.mark.parametrize(
    ("path", "form", "status"),
    [
        ("/items/1/mute", {"for": "good"}, 400),
        ("/items/1/mute", {"for": "ever"}, 400),
        ("/items/2/mute", {"for": "a day"}, 404),
        ("/unmute", {"seat": "default", "kind": "sender", "pattern": "a@b.example"}, 400),
        ("/unmute", {}, 400),
    ],
)
async def test_a_wrong_mute_is_refused(site, path, form, status):
    await site.start()
    assert "Mute" not in words(await site.owner.get(await site.item(sender="")), "button")
    assert (await site.owner.post(path, data=form)).status_code == status
    assert (await site.stranger.post(path, data=form, headers={"Origin": site.url})).status_code == 401


async def test_the_overview_lists_the_open_watches(site):
    await site.start()
    assert "Watching" not in words(await site.owner.get("/"))
    site.rig.cli("watch", "--sender", "dana@acme.example", "--note", "the <b>lease</b>")
    shown = words(await site.owner.get("/"))
    assert "Watch 1 waits for the next item from dana@acme.example" in shown and "the <b>lease</b>" in shown
