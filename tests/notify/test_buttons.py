"""Buttons against a real ntfy server. A press is the request that a phone makes from a button."""

import asyncio
import json
import os
import subprocess
from contextlib import suppress

import anyio
import httpx
import pytest

from heartbeatd.setup.check import check
from tests.process.conftest import home  # noqa: F401 (fixture)
from tests.support import ntfy
from tests.support.programs import require
from tests.support.rig import BOSS
from tests.web.site import free_port


class Owner:
    def __init__(self, rig):
        self.rig, self._following = rig, None
        rig.really_sends = True

    async def start(self, url=None, **tables):
        await self.stop()
        await self.rig.start(**({"notify": {"urls": [url], "max_per_hour": 100}} if url else {}), **tables)
        self._following = asyncio.create_task(self.rig.pipeline.buttons.follow())

    async def stop(self):
        if following := self._following:
            following.cancel()
            with suppress(asyncio.CancelledError):
                await following

    async def told(self, topic, **fields):
        """Publishes an item, and returns its message's buttons by their labels."""
        self.rig.publish(**fields)
        await self.rig.run("2m")
        return buttons_of(topic.messages()[-1])

    def confirmations(self):
        return [sent.body for sent in self.rig.sent if sent.title == "heartbeatd"]

    async def confirmed(self, count):
        await until(lambda: len(self.confirmations()) >= count)
        return self.confirmations()


@pytest.fixture
async def owner(rig):
    yield (owner := Owner(rig))
    await owner.stop()
    assert not rig.logged("internal_error")


def buttons_of(message):
    return {action["label"]: action for action in message.get("actions", ())}


def press(button, body=None):
    headers = button.get("headers")
    httpx.post(button["url"], content=body or button["body"], headers=headers).raise_for_status()


async def until(condition):
    with anyio.fail_after(30):
        while not condition():  # noqa: ASYNC110 (there is no event to wait for)
            await anyio.sleep(0.02)


async def test_each_button_acts_once_and_is_confirmed_quietly(rig, owner, topic):
    await owner.start(topic.apprise_url)
    buttons = await owner.told(topic, sender="news@shop.example", thread="t")
    assert list(buttons) == ["Useful", "Mute", "Snooze"]
    for label in ("Useful", "Useful", "Mute", "Useful", "Mute", "Snooze"):
        press(buttons[label])
    assert await owner.confirmed(3) == [
        "Marked #1 as useful.",
        "Muted the sender news@shop.example for 30 days. VIP, severe, urgent and watched items still pass.",
        "Snoozed the thread of #1 for a day.",
    ]
    assert [(m["priority"], "actions" in m) for m in topic.messages()[1:]] == [(2, False)] * 3
    assert rig.json("why", "1")["feedback"] == "useful"
    assert [snooze["thread"] for snooze in rig.json("status")["snoozes"]] == ["t"]
    muted = rig.publish(sender="news@shop.example")
    await rig.run("2m")
    rig.skip("30d")
    later = rig.publish(sender="news@shop.example")
    await rig.run("2m")
    assert [rig.times_told(item, topic.apprise_url) for item in (muted, later)] == [0, 1]


async def test_a_forged_or_expired_code_does_nothing(rig, owner, topic):
    await owner.start(topic.apprise_url)
    old = await owner.told(topic)
    rig.skip("8d")
    new = await owner.told(topic)
    for body in ("0" * 24, "mute 1", "' OR 1 --", "é" * 2000, old["Mute"]["body"]):
        press(new["Mute"], body)
    press(new["Useful"])
    assert await owner.confirmed(1) == ["Marked #2 as useful."]
    assert [entry["action"] for entry in rig.logged("pressed")] == ["useful"]


async def test_a_merged_message_has_no_mute_and_its_snooze_spares_what_is_severe(rig, owner, topic):
    await owner.start(topic.apprise_url)
    rig.publish(thread="grave", severe=True)
    buttons = await owner.told(topic, thread="routine")
    assert list(buttons) == ["Useful", "Snooze"]
    for button in buttons.values():
        press(button)
    assert await owner.confirmed(2) == ["Marked 2 items as useful.", "Snoozed the thread of #2 for a day."]
    assert list(await owner.told(topic, sender="")) == ["Useful", "Snooze"]


async def test_presses_wait_for_a_restart_and_a_replay_of_them_all_changes_nothing(rig, owner, topic):
    await owner.start(topic.apprise_url)
    buttons = await owner.told(topic)
    await owner.stop()
    press(buttons["Useful"])
    await owner.start()
    await owner.confirmed(1)
    await owner.stop()
    rig.cli("feedback", "1", "none")
    rig.db.execute("UPDATE reply_topics SET last_id = 'unknown12345'")
    await owner.start()
    press(buttons["Snooze"])
    assert (await owner.confirmed(2))[1].startswith("Snoozed")
    assert rig.json("why", "1")["feedback"] is None


async def test_it_reconnects_when_the_server_comes_back(rig, owner, tmp_path):
    port = free_port()
    with ntfy.serve(tmp_path, port=port) as new_topic:
        await owner.start((topic := new_topic()).apprise_url)
        buttons = await owner.told(topic)
        press(buttons["Useful"])
        await owner.confirmed(1)
    await until(lambda: rig.logged("buttons_failing"))
    with ntfy.serve(tmp_path, port=port):
        press(buttons["Snooze"])
        assert (await owner.confirmed(2))[1].startswith("Snoozed")


async def test_seats_share_a_subscription_that_follows_reloads(rig, owner, new_topic):
    ann, bob = new_topic(), new_topic()
    await owner.start(
        ann.apprise_url,
        seats={"bob": {"notify": {"urls": [bob.apprise_url]}}},
        sources={"bobs": {"kind": "scripted", "feed": "bobs", "seat": "bob"}},
    )
    anns, bobs = await owner.told(ann), await owner.told(bob, feed="bobs")
    assert anns["Mute"]["url"] == bobs["Mute"]["url"] and ann.name not in anns["Mute"]["url"]
    press(bobs["Useful"])
    await owner.confirmed(1)
    assert [len(ann.messages()), len(bob.messages())] == [1, 2]

    moved = new_topic()
    await rig.reload(notify={"urls": [moved.apprise_url]}, seats={"bob": {"notify": {"buttons": False}}})
    assert await owner.told(bob, feed="bobs") == {}
    await anyio.wait_all_tasks_blocked()
    press(anns["Useful"])
    await until(moved.messages)
    assert moved.texts() == ["heartbeatd\nMarked #1 as useful."]


async def test_the_owners_own_buttons_win(owner, topic):
    await owner.start(f"{topic.apprise_url}&actions=view,Home,https%3A//home.example")
    assert list(await owner.told(topic)) == ["Home"]


def live_check(rig):
    report = check(rig.pipeline.runtime.config, live=True, wake_agent=False, seat=None)
    (finding,) = [finding for finding in report.findings if finding.part == "notify"]
    return finding.status, finding.detail


async def test_on_a_closed_server_check_says_what_to_allow_and_that_is_enough(rig, owner, tmp_path):
    auth = ("--auth-file", tmp_path / "users.db", "--auth-default-access", "deny-all")

    def administer(command, *args):
        options = ["-c", tmp_path / "server.yml", *auth]
        environment = os.environ | {"NTFY_PASSWORD": "dummy-password"}
        subprocess.run([require("ntfy"), command, *options, *args], env=environment, check=True)

    with ntfy.serve(tmp_path, *auth) as new_topic:
        topic = new_topic()
        administer("user", "add", "pat")
        administer("access", "pat", topic.name, "write-only")
        administer("access", "everyone", topic.name, "read-only")
        await owner.start(topic.apprise_url.replace("://", "://pat:dummy-password@"))
        await owner.told(topic)
        await until(lambda: rig.logged("notice"))
        assert await owner.told(topic) == {}
        assert sum("ntfy access USER" in text for text in topic.texts()) == 1

        status, detail = await anyio.to_thread.run_sync(live_check, rig)
        assert status == "warning" and "dummy" not in detail
        for advised in detail.split("`")[1::2]:
            administer(*advised.replace("USER", "pat").replace("'", "").split()[1:])
        status, detail = await anyio.to_thread.run_sync(live_check, rig)
        assert status == "ok" and "Buttons work" in detail

        await rig.reload()
        await until(lambda: not rig.db.execute("SELECT refused FROM reply_topics").fetchone()[0])
        buttons = await owner.told(topic)
        assert "dummy" not in json.dumps(buttons) and "headers" not in buttons["Useful"]
        press(buttons["Useful"])
        assert await owner.confirmed(1) == ["Marked #3 as useful."]


def test_the_real_process_answers_as_a_daemon_and_in_a_single_run(home, topic):  # noqa: F811
    home.configure(notify={"urls": [topic.apprise_url]})
    home.once()
    home.mail("Contract", sender=BOSS)
    home.once()
    buttons = buttons_of(topic.messages()[0])
    press(buttons["Useful"])
    assert home.once().status == 0
    assert topic.messages()[-1]["message"] == "Marked #1 as useful."
    daemon = home.start()
    press(buttons["Snooze"])
    assert daemon.wait_for("pressed")["action"] == "snooze"


async def test_mute_takes_the_items_that_wait_and_unmute_ends_it(rig, owner, topic):
    await owner.start(topic.apprise_url)
    buttons = await owner.told(topic, thread="t")
    await owner.told(topic, thread="t")  # held by the thread's cooldown
    press(buttons["Mute"])
    await owner.confirmed(1)
    await rig.run("1h")
    assert [item["became"] for item in rig.json("items")] == ["muted", "told"]
    assert rig.cli("unmute", 1).status == 0
    await owner.told(topic)
    assert rig.json("items")[0]["became"] == "told"


async def test_a_press_is_confirmed_after_its_source_is_renamed(rig, owner, topic):
    table = {"kind": "scripted", "notify": {"urls": [topic.apprise_url]}}
    await owner.start(sources={"mail": table})
    buttons = await owner.told(topic)
    await owner.start(sources={"mail": None, "post": table})
    press(buttons["Useful"])
    assert await owner.confirmed(1) == ["Marked #1 as useful."]
