"""Strange replies and failures."""

import logging
import random

import pytest

from heartbeatd.adapter import DAY, HOUR, Context, Transient
from heartbeatd_adapters.slack import Slack
from tests.fakes.server import Response
from tests.fakes.slack import BOSS, HISTORY, ME, OWNER, PEER, refusal, too_many
from tests.support.driver import TRIES, texts
from tests.worlds.slack import World


async def test_an_expired_page_cursor_restarts_the_walk(world, slack, source):
    for n in range(8):
        slack.post(world.ops, str(n))
    slack.scripted[HISTORY] = [None, None, None, refusal("invalid_cursor")]
    assert texts(await source.poll()) == list("01234567")
    assert source.problem is None


@pytest.mark.parametrize(
    "reply",
    [{"ok": True}, {"ok": True, "messages": [], "has_more": True}, ["ok"], "plain"],
    ids=["no messages", "no page cursor", "a list", "text"],
)
async def test_a_strange_page_loses_nothing(world, slack, source, reply):
    slack.from_oldest = False
    for n in range(8):
        slack.post(world.ops, str(n))
    strange = Response(reply, headers={"Content-Type": "text/plain"} if isinstance(reply, str) else {})
    slack.scripted[HISTORY] = [None] * 3 + [strange] * TRIES
    await source.poll()
    assert isinstance(source.problem, Transient)
    slack.scripted.clear()
    await source.restart()
    await source.poll()
    assert sorted(texts(source.emitted)) == list("01234567")


async def test_json_nested_without_end_is_a_failure(slack, source):
    slack.outage = Response("[" * 100_000, headers={"Content-Type": "application/json"})
    await source.poll()
    assert "not Slack's" in str(source.problem)


@pytest.mark.parametrize("method", ["search.messages", "users.conversations", "users.info"])
async def test_one_broken_method_holds_up_no_message(world, slack, source, method):
    slack.scripted[method] = [Response("oops", 500)] * 9
    slack.post(world.ops, "news")
    assert texts(await source.poll(after=HOUR)) == ["news"]


@pytest.mark.parametrize("seed", range(3))
async def test_a_random_month_loses_nothing_and_adds_nothing(world, slack, source, seed):
    dice = random.Random(seed)
    slack.page_size, slack.enforce_limits = 7, True
    slack.from_oldest, slack.search_finds = dice.random() < 0.5, dice.random() < 0.5
    parents = {world.ops: [], world.random: [], world.dm: []}
    own, expected = set(), set()
    for _ in range(40):
        for _ in range(dice.randrange(6)):
            channel, user = dice.choice(list(parents)), dice.choice([OWNER, BOSS, BOSS, PEER])
            thread, text = dice.choice([None, None, *parents[channel][:6]]), dice.choice([ME, "a", "b"])
            ts = slack.post(channel, text, user=user, thread=thread)
            parents[channel] += [] if thread else [ts]
            if user == OWNER:
                own.add(thread or ts)
            elif channel != world.random or text == ME or thread in own:
                expected.add(f"{channel}:{ts}")
        method = dice.choice([HISTORY, "conversations.replies"])
        fault = dice.choice([too_many(30), refusal("internal_error"), None])
        slack.scripted[method] = [None] * dice.randrange(5) + [fault]
        if dice.random() < 0.3:
            slack.page_cursors.clear()
            await source.restart()
        await source.poll(after=dice.choice([1, 60, 60, HOUR, DAY, 5 * DAY]))
    slack.scripted.clear()
    for _ in range(3):
        await source.poll(after=DAY)
    assert {item.id for item in source.items} == expected


async def test_the_sdk_logs_nothing(world, slack, source, caplog):
    caplog.set_level(logging.DEBUG)
    slack.post(world.ops, "private words")
    assert await source.poll()
    assert "private words" not in caplog.text


async def test_no_proxy_is_honoured(world, start, monkeypatch, tmp_path, clock):
    with World(tmp_path, clock) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.server.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        await start()
        assert proxy.server.requests == []


async def test_quiet_polls_return_the_same_cursor(world, slack, clock):
    keys = {key: value for key, value in world.table.items() if key != "kind"}
    context = Context(name="chat", now=clock, backfill_since=None, thorough=False, unseen=None)
    adapter = Slack(Slack.settings_type(**keys), context)
    cursor = (await adapter.changes(None)).cursor
    slack.post(world.ops, ME, thread=slack.post(world.ops, "topic"))
    before = cursor.copy()
    clock.advance(days=1)
    moved = (await adapter.changes(cursor)).cursor
    assert cursor == before != moved
    clock.advance(days=1)
    cursor = (await adapter.changes(moved)).cursor
    for minutes in (1, 5, 60, 2000):
        clock.advance(minutes=minutes)
        assert (await adapter.changes(cursor)).cursor is cursor
    await adapter.aclose()
