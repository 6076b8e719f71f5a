"""A message fits its service, and none that a service refuses blocks another."""

import re

import pytest
from apprise.plugins.custom_json import NotifyJSON

from heartbeatd.base.errors import NeedsOperator, Transient
from heartbeatd.notify.send import Rejected
from tests.fakes.server import Response
from tests.support.rig import BOSS, PHONE


@pytest.fixture
def small_phone(rig, phone, monkeypatch):
    """Returns a function that gives the phone a size limit, which its title counts against too."""

    def limited(size):
        monkeypatch.setattr(NotifyJSON, "body_maxlen", size)
        monkeypatch.setattr(NotifyJSON, "title_maxlen", 0)
        rig.really_sends = True
        return {"urls": [phone.apprise_url]}

    return limited


def from_strangers(rig, count):
    return [rig.publish("Grüße. " * 40, sender=f"person{n}@acme.example") for n in range(count)]


@pytest.mark.parametrize("size", [160, 512])
@pytest.mark.parametrize("public_url", [None, f"https://{'long-' * 12}name.example"])
async def test_every_post_fits_and_what_is_left_out_is_counted(rig, phone, small_phone, size, public_url):
    await rig.start(notify=small_phone(size), daemon={"public_url": public_url, "listen": 8787})
    items = from_strangers(rig, 150)
    await rig.run("2m")
    posts = [message["message"] for message in phone.messages]
    assert len(posts) == 3 and all(len(post.encode()) <= size for post in posts)
    listed = sum(bool(re.search(f"• .*{item.subject}", "".join(posts))) for item in items)
    assert re.search(rf"and {150 - listed} more: (heartbeatd |https://.*/)items", posts[-1])
    vip = rig.publish(sender=BOSS)
    await rig.run("2m")
    assert vip.subject in phone.messages[3]["message"]


@pytest.mark.parametrize("between", ["nothing", "reload", "start"])
async def test_a_post_that_arrived_is_not_repeated(rig, phone, small_phone, between):
    await rig.start(notify=small_phone(512))
    phone.faults += [None, *[Response("slow down", 429)] * 3]
    items = from_strangers(rig, 27)
    while not phone.messages:
        await rig.run("1s")
    assert len(phone.messages) == 1
    if between != "nothing":
        await getattr(rig, between)()
    await rig.run("5m")
    assert re.findall(r"\(\d/3\)", str(phone.messages)) == ["(1/3)", "(2/3)", "(3/3)"]
    assert re.findall(r"• \S+ (subject-\d+)", str(phone.messages)) == [item.subject for item in items]


async def test_every_post_to_mattermost_counts_against_the_limit(rig, phone):
    rig.really_sends = True
    await rig.start(notify={"urls": [phone.url.replace("http://", "mmost://") + "/dummytoken"]})
    from_strangers(rig, 600)
    await rig.run("2m")
    rig.publish()
    await rig.run("2m")
    assert len(phone.messages) <= 5
    await rig.run("6m")
    assert len(phone.messages) <= 6 and rig.json("status")["queue"]["outbox"] == 0
    assert all(len(message["text"]) <= 4000 for message in phone.messages)


@pytest.mark.parametrize("failure", [Rejected("400"), Transient("500"), NeedsOperator("403")])
@pytest.mark.parametrize("once", [False, True])
async def test_what_a_service_keeps_refusing_goes_in_its_shortest_form(rig, failure, once):
    rig.send_faults[PHONE] = lambda body: "poison" in body and failure
    await rig.start()
    rig.publish(subject="poison"), rig.publish(subject="more poison")
    for _ in range(6):
        await (rig.once() if once else rig.run("2m"))
    (sent,) = rig.sent
    assert sent.title == "heartbeatd: 2 items" and "heartbeatd items" in sent.body


@pytest.mark.parametrize("position", range(4))
async def test_a_refused_notification_costs_those_merged_with_it_nothing(rig, position):
    await rig.start()
    rig.send_faults[PHONE] = Transient("down")
    texts = ["poison" if n == position else f"text-{n}" for n in range(4)]
    for text in texts:
        rig.publish(text)
        await rig.run("2m")
    rig.send_faults[PHONE] = lambda body: "poison" in body and Rejected("400")
    await rig.run("6m")
    told = "".join(sent.text for sent in rig.sent)
    assert [told.count(text) for text in texts] == [n != position for n in range(4)]
    assert all(f"subject-00{n}" in told for n in range(1, 5))
