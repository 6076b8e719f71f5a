"""The pipeline against a real ntfy server. Each test reads what a subscriber gets."""

import re

import pytest

from tests.support import ntfy
from tests.support.rig import BOSS, judge


@pytest.fixture(autouse=True)
def really_sends(rig):
    rig.really_sends = True


async def test_sixteen_mails_arrive_as_text_and_not_as_a_file(rig, topic):
    await rig.start(notify={"urls": [topic.apprise_url]})
    items = [rig.publish("Grüße, 请查收. " * 30, url=f"https://mail.example/{n}") for n in range(16)]
    await rig.run("2m")
    assert 1 <= len(topic.messages()) <= 3
    assert not any("attachment" in message for message in topic.messages())
    assert all(
        item.subject in "".join(topic.texts()) and item.url in "".join(topic.texts()) for item in items
    )
    assert not rig.logged("notify_failing")


async def test_a_long_answer_of_the_agent_arrives_whole(rig, topic):
    words = [f"word{n}" for n in range(800)]

    def wordy(request, body):
        return {"verdicts": [v | {"message": " ".join(words)} for v in judge(request, body)["verdicts"]]}

    rig.models(wordy)
    await rig.start(notify={"urls": [topic.apprise_url]})
    rig.publish(sender=BOSS)
    await rig.run("2m")
    assert [message["title"][-5:] for message in topic.messages()] == ["(1/2)", "(2/2)"]
    assert re.findall(r"word\d+", " ".join(topic.texts())) == words


async def test_a_storm_is_grouped_and_the_vip_behind_it_comes_first(rig, topic):
    await rig.start(notify={"urls": [topic.apprise_url]})
    rig.feeds["mail"].page = 5000
    for n in range(1, 3001):
        rig.publish("The disk is full. " * 9, subject=f"Alert {n} on db{n % 7}", sender="nagios@acme.example")
    rig.publish("Call me before three.", subject="The contract", sender=BOSS)
    await rig.run("10m")
    texts = topic.texts()
    assert "The contract" in texts[0] and "Call me before three." in texts[0]
    assert sum(int(n.replace(",", "")) + 1 for n in re.findall(r"\+([\d,]+) like it", "".join(texts))) == 3000
    assert len(texts) <= 3 and "heartbeatd items" in texts[-1]


async def test_a_server_with_a_lower_limit_gets_a_short_form_and_blocks_nothing(rig, tmp_path):
    with ntfy.serve(tmp_path, "--message-size-limit", "512") as new_topic:
        topic = new_topic()
        await rig.start(notify={"urls": [topic.apprise_url]})
        items = [rig.publish("long " * 100) for _ in range(4)]
        await rig.run("90s")
        items.append(rig.publish(sender=BOSS))
        await rig.run("1m")
        assert all(item.subject in "".join(topic.texts()) for item in items)
        assert rig.json("status")["queue"]["outbox"] == 0


async def test_wake_sends_what_the_hourly_limit_holds(rig, topic):
    await rig.start(notify={"urls": [topic.apprise_url], "max_per_hour": 1})
    for _ in range(3):
        last = rig.publish()
        await rig.run("2m")
    assert len(topic.texts()) == 1
    rig.cli("wake")
    await rig.pipeline.resume()
    await rig.run("1s")
    assert [last.subject in text for text in topic.texts()] == [False, True]
