from tests.web.site import dom


async def test_an_items_page_shows_its_cut_history_as_text(site):
    await site.start()
    page = await site.owner.get(await site.item("Agreed.", quoted="> <b>earlier</b>"))
    assert dom(page).css_first("details .text").text() == "> <b>earlier</b>"
