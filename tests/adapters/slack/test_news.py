"""Which messages are found, in channels and in threads."""

import re
from datetime import timedelta

import pytest

from heartbeatd.adapter import DAY
from tests.fakes.slack import BOSS, HISTORY, ME, OWNER, PEER, refusal
from tests.support.driver import TRIES, Clock, texts


class TestWhatIsNews:
    async def test_an_item_says_who_where_and_when(self, world, slack, source, clock):
        ts = slack.post(world.ops, "deploy is stuck")
        posted = clock()
        (item,) = await source.poll()
        assert (item.subject, item.text) == ("#ops", "deploy is stuck")
        assert (item.sender, item.sender_name) == (f"slack:{BOSS}", "The Boss")
        assert item.url == f"https://acme.slack.example/archives/{world.ops}/p{ts.replace('.', '')}"
        assert item.at - posted == timedelta(microseconds=1)
        assert (item.to_me, item.bulk) == (False, False)

    async def test_elsewhere_only_dms_and_mentions_are_news(self, world, slack, start):
        slack.groups = {"S0ONCALL": [OWNER], "S0SALES": [PEER]}
        source = await start()
        slack.search_finds = False
        for chatter in ("lunch?", "<!here> cake", f"<@{PEER}> hi", "<!subteam^S0SALES|@sales> hi"):
            slack.post(world.random, chatter)
        slack.post(world.random, f"&lt;@{OWNER}&gt; is how a mention is written")
        slack.post(world.random, f"{ME} sign this")
        slack.post(world.random, "<!subteam^S0ONCALL|@oncall> disk full")
        slack.post(world.dm, "got a minute?")
        slack.post(slack.dm(BOSS, PEER), "you two")
        items = await source.poll()
        assert [(item.subject, item.text) for item in items] == [
            ("#random", "@The Owner sign this"),
            ("#random", "@oncall disk full"),
            ("DM", "got a minute?"),
            ("Group DM", "you two"),
        ]
        assert all(item.to_me for item in items)

    async def test_own_messages_and_joins_are_not_news(self, world, slack, source):
        slack.post(world.ops, f"note to {ME}", user=OWNER)
        slack.post(world.dm, "on my way", user=OWNER)
        slack.post(world.ops, "has joined the channel", subtype="channel_join")
        assert await source.poll() == []

    async def test_bots_are_bulk_unless_they_address_the_owner(self, world, slack, source):
        slack.post(world.ops, "built", user=None, bot_id="B1", subtype="bot_message", username="CI")
        slack.post(world.ops, "deployed", user="U0APP", bot_id="B2", bot_profile={"name": "Deploys"})
        slack.post(world.ops, "", user=None, bot_id="B1", attachments=[{"text": f"{ME} approve"}])
        slack.post(world.dm, "reminder", user="USLACKBOT")
        items = await source.poll()
        assert [item.bulk for item in items] == [True, True, False, False]
        assert [(i.sender, i.sender_name) for i in items[:2]] == [
            ("slack:B1", "CI"),
            ("slack:U0APP", "Deploys"),
        ]

    @pytest.mark.parametrize("downtime", [60, 20 * DAY])
    async def test_a_brand_new_dm_and_a_mention_in_an_unjoined_channel(self, slack, source, downtime):
        slack.post(slack.dm(PEER), "hello, we have not met")
        elsewhere = slack.channel("legal", members=[PEER])
        slack.post(elsewhere, "chatter")
        slack.post(elsewhere, f"ask {ME}")
        await source.restart()
        assert texts(await source.poll(after=downtime)) == ["hello, we have not met", "ask @The Owner"]
        await source.poll()
        assert len(source.emitted) == 2

    async def test_last_words_in_an_archived_channel(self, world, slack, source):
        slack.search_finds = False
        slack.post(world.random, f"{ME} write the report")
        slack.channels[world.random].archived = True
        assert len(await source.poll()) == 1
        await source.poll()
        assert world.random.encode() not in source.stored_cursor

    @pytest.mark.parametrize("from_oldest", [True, False])
    async def test_pages_in_either_order_arrive_in_order(self, world, slack, source, from_oldest):
        slack.from_oldest = from_oldest
        for n in range(10):
            slack.post(world.ops, str(n))
        assert texts(await source.poll()) == list("0123456789")
        await source.poll()
        assert len(source.emitted) == 10

    async def test_each_channel_has_its_own_cursor(self, world, slack, source):
        slack.post(world.dm, "first")
        ts = slack.post(world.dm, "second")
        await source.poll()
        slack.channels[world.ops].messages.append({"user": BOSS, "text": "same ts", "ts": ts})
        assert texts(await source.poll()) == ["same ts"]

    async def test_bounds_have_six_decimals(self, world, slack, start, clock):
        clock.advance(microseconds=100)
        source = await start()
        slack.post(world.ops, "news")
        assert texts(await source.poll(after=DAY)) == ["news"]
        bounds = [call.param("oldest") for call in slack.calls(HISTORY) if call.param("oldest")]
        assert bounds[0].endswith(".000100")
        assert all(re.fullmatch(r"\d+\.\d{6}", bound) for bound in bounds)

    @pytest.mark.parametrize("hours", [-1, 1])
    async def test_a_wrong_clock_does_not_move_the_baseline(self, world, slack, start, clock, hours):
        slack.post(world.ops, "old")
        clock.advance(seconds=10)
        wrong = Clock()
        wrong.time = clock() + timedelta(hours=hours)
        source = await start(clock=wrong)
        slack.post(world.ops, "new")
        assert texts(await source.poll()) == ["new"]

    async def test_backfill_reaches_threads_and_unjoined_channels(self, world, slack, start, clock):
        unjoined = slack.channel("alerts", members=[])
        parent = slack.post(world.ops, "too old")
        clock.advance(days=40)
        since = clock() - timedelta(seconds=1)
        slack.post(world.ops, "reply", thread=parent)
        slack.post(unjoined, "alert")
        clock.advance(days=3)
        source = await start(backfill_since=since, channels=["ops", "alerts"])
        assert texts(source.items) == ["reply", "alert"]

    async def test_a_big_backlog_comes_in_parts(self, world, slack, start):
        slack.page_size = 500
        source = await start()
        for n in range(1200):
            slack.post(world.ops, str(n))
        assert await source.poll_page()
        assert len(source.items) == 1000
        await source.poll(after=0)
        assert len(source.emitted) == len(source.items) == 1200


class TestThreads:
    async def test_a_reply_under_last_weeks_message(self, world, slack, start, clock):
        parent = slack.post(world.ops, "last week")
        slack.post(world.ops, "old reply", thread=parent)
        clock.advance(days=7)
        source = await start()
        slack.post(world.ops, "today", thread=parent)
        (item,) = await source.poll(after=300)
        assert (item.text, item.subject, item.thread) == ("today", "#ops (thread)", f"{world.ops}:{parent}")
        assert item.url.endswith(f"?thread_ts={parent}&cid={world.ops}")

    @pytest.mark.parametrize(("thorough", "wait"), [(False, DAY), (True, 1)])
    async def test_replies_to_very_old_threads(self, world, slack, start, clock, thorough, wait):
        slack.search_finds = False
        watched, direct = slack.post(world.ops, "a"), slack.post(world.dm, "b")
        started, joined, other = (slack.post(world.random, "c", user=user) for user in (OWNER, PEER, PEER))
        slack.post(world.random, "my view", user=OWNER, thread=joined)
        clock.advance(days=400)
        source = await start(thorough=thorough)
        slack.post(world.ops, "watched", thread=watched)
        slack.post(world.dm, "direct", thread=direct)
        slack.post(world.random, "started", thread=started)
        slack.post(world.random, "joined", thread=joined)
        slack.post(world.random, "not for the owner", thread=other)
        slack.post(world.random, ME, thread=other)
        items = await source.poll(after=wait)
        assert texts(items) == ["watched", "direct", "started", "joined", "@The Owner"]
        assert [item.to_me for item in items] == [False, True, True, True, True]

    async def test_search_finds_a_mention_in_an_old_thread_at_once(self, world, slack, start, clock):
        parent = slack.post(world.random, "long ago")
        slack.post(world.random, f"{ME} before the baseline", thread=parent)
        clock.advance(days=60)
        source = await start()
        for n in range(7):
            slack.post(world.random, f"{ME} {n}", thread=parent)
        assert texts(await source.poll()) == [f"@The Owner {n}" for n in range(7)]

    async def test_a_thread_is_followed_from_when_the_owner_joins(self, slack, source):
        elsewhere = slack.channel("legal", members=[PEER])
        parent = slack.post(elsewhere, "question")
        slack.post(elsewhere, "before", thread=parent)
        slack.post(elsewhere, "answer", user=OWNER, thread=parent)
        assert await source.poll(after=300) == []
        slack.post(elsewhere, "thanks", thread=parent)
        assert texts(await source.poll()) == ["thanks"]

    async def test_an_answer_to_a_fresh_question_comes_with_the_next_poll(self, world, slack, source):
        parent = slack.post(world.random, "who has the key?", user=OWNER)
        await source.poll()
        slack.post(world.random, "me", thread=parent)
        assert texts(await source.poll()) == ["me"]

    async def test_a_reply_does_not_move_the_channels_cursor(self, world, slack, source):
        parent = slack.post(world.ops, "parent", user=OWNER)
        await source.poll()
        slack.post(world.ops, "in the channel")
        slack.post(world.ops, "in the thread", thread=parent)
        slack.scripted[HISTORY] = [refusal("internal_error")] * (TRIES + 2)
        assert texts(await source.poll()) == ["in the thread"]
        assert texts(await source.poll()) == ["in the channel"]

    async def test_a_reply_also_sent_to_the_channel_comes_once(self, world, slack, source):
        parent = slack.post(world.ops, "parent")
        slack.post(world.ops, "both", thread=parent, subtype="thread_broadcast")
        await source.poll()
        await source.poll(after=DAY)
        assert texts(source.emitted) == ["parent", "both"]

    async def test_a_deleted_thread_is_dropped_quietly(self, world, slack, source):
        parent = slack.post(world.random, "oops", user=OWNER)
        await source.poll()
        slack.channels[world.random].messages.clear()
        await source.poll()
        assert source.problem is None
        assert f'"{parent.replace(".", "")}"'.encode() not in source.stored_cursor

    async def test_the_cursor_forgets_threads_without_losing_their_replies(self, world, slack, source):
        slack.page_size = 100
        parents = [slack.post(world.ops, "topic") for _ in range(45)]
        for parent in parents:
            slack.post(world.ops, "reply", thread=parent)
        await source.poll()
        full = len(source.stored_cursor)
        await source.poll(after=DAY)
        assert len(source.stored_cursor) < 0.7 * full
        slack.post(world.ops, "revived", thread=parents[0])
        await source.poll(after=300)
        assert texts(source.emitted[90:]) == ["revived"]

    async def test_the_deep_sweep_is_bounded(self, world, slack, start, clock):
        slack.page_size = 500
        old = int(clock().timestamp()) - 100 * DAY
        slack.channels[world.ops].messages = [{"ts": f"{old + n}.000000"} for n in range(7000)]
        source = await start(thorough=True)
        await source.poll()
        assert sum(bool(call.param("cursor")) for call in slack.calls(HISTORY)) == 9
