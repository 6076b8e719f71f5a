"""Channels, tokens, and going without a scope or a method."""

from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from heartbeatd.adapter import DAY, HOUR, NeedsOperator, Transient
from heartbeatd_adapters.slack import Slack
from heartbeatd_adapters.slack.limits import PER_MINUTE
from tests.fakes.server import Response
from tests.fakes.slack import BOSS, HISTORY, ME, OWNER, PEER, TOKEN, Token, refusal
from tests.support.driver import texts

MANIFEST = Path(__file__).parents[3] / "examples" / "slack-manifest.yaml"


class TestChannels:
    async def test_names_and_ids_joined_or_not(self, slack, start):
        for n in range(7):
            slack.channel(f"filler-{n}", members=[])
        ids = [slack.channel(name, members=[]) for name in ("by-name", "by-id")]
        ids.append(slack.channel("secret", type="private_channel"))
        source = await start(channels=["By-Name", ids[1], " #secret "])
        for id in ids:
            slack.post(id, "news")
        assert [item.subject for item in await source.poll()] == ["#by-name", "#by-id", "#secret"]
        assert source.problem is None

    async def test_an_added_channel_gets_its_own_baseline(self, world, slack, source):
        identity = source.settings.identity()
        slack.post(world.random, "before it was added")
        slack.post(world.ops, "kept its place")
        await source.restart(world.table | {"channels": [world.ops, "random"]})
        assert texts(await source.poll()) == ["kept its place"]
        slack.post(world.random, "after")
        assert texts(await source.poll()) == ["after"]
        assert source.settings.identity() == identity

    async def test_a_removed_channel_keeps_only_its_mentions(self, world, slack, source):
        await source.restart(world.table | {"channels": []})
        slack.post(world.ops, "chatter")
        slack.post(world.ops, ME)
        assert texts(await source.poll()) == ["@The Owner"]

    async def test_a_renamed_channel_is_still_watched(self, world, slack, source):
        slack.channels[world.ops].name = "platform"
        slack.post(world.ops, "news")
        assert [item.subject for item in await source.poll()] == ["#platform"]

    @pytest.mark.parametrize("entry", ["#opps", "C0MISSING"])
    async def test_an_unknown_channel_is_named_and_stops_nothing(self, world, slack, start, entry):
        source = await start(channels=["ops", entry])
        assert entry in str(source.problem)
        slack.post(world.ops, "news")
        assert texts(await source.poll()) == ["news"]
        assert isinstance(source.problem, NeedsOperator)

    @pytest.mark.parametrize(
        ("error", "kind"),
        [("not_in_channel", NeedsOperator), ("channel_not_found", NeedsOperator), ("fatal_error", Transient)],
    )
    async def test_an_unreadable_channel_stops_no_other(self, world, slack, source, error, kind):
        slack.channels[world.ops].error = error
        slack.post(world.ops, "held up")
        slack.post(world.dm, "gets through")
        assert texts(await source.poll()) == ["gets through"]
        assert isinstance(source.problem, kind)
        slack.channels[world.ops].error = ""
        assert texts(await source.poll()) == ["held up"]
        assert source.problem is None

    @pytest.mark.parametrize("error", ["channel_not_found", "not_in_channel", "access_denied"])
    @pytest.mark.parametrize("place", ["dm", "random"])
    async def test_an_unreadable_conversation_that_was_not_named_is_told_once(
        self, world, slack, source, place, error
    ):
        id = getattr(world, place)
        slack.channels[id].error = error
        slack.post(id, f"{ME} held up")
        for _ in range(3):
            slack.post(world.ops, "gets through")
            assert (texts(await source.poll(after=DAY)), source.problem) == (["gets through"], None)
            await source.restart()
        assert [f"{id}: {error}" in notice for notice in source.notices] == [True]
        slack.channels[id].error = ""
        assert texts(await source.poll()) == ["@The Owner held up"]

    @pytest.mark.parametrize("channels", ["#ops, #dev", [""], ["@boss"]])
    def test_a_bad_entry_is_refused(self, world, channels):
        with pytest.raises(ValidationError, match="one channel name or id"):
            Slack.settings_type(token=TOKEN, base_url=world.table["base_url"], channels=channels)


class TestTokens:
    async def test_the_manifests_scopes_suffice_and_each_is_needed(self, world, slack, start):
        scopes = yaml.safe_load(MANIFEST.read_text())["oauth_config"]["scopes"]
        assert list(scopes) == ["user"]
        assert all(scope.endswith((":read", ":history")) for scope in scopes["user"])
        slack.tokens[TOKEN].scopes = set(scopes["user"])
        slack.groups = {"S0ONCALL": [OWNER]}
        places = [world.random, world.dm, slack.dm(BOSS, PEER), slack.channel("hr", type="private_channel")]
        source = await start()
        for place in places:
            slack.post(place, "<!subteam^S0ONCALL>")
        slack.post(slack.channel("unjoined", members=[]), ME)
        assert [item.sender_name for item in await source.poll()] == ["The Boss"] * 5
        assert source.problem is None
        for scope in set(scopes["user"]) - {"usergroups:read", "search:read"}:
            slack.tokens[TOKEN].scopes = set(scopes["user"]) - {scope}
            assert f"lacks the scope {scope};" in str((await start()).problem)

    async def test_a_bot_token_reads_its_channels_without_search(self, world, slack, start):
        slack.tokens[TOKEN].bot = True
        slack.tokens[TOKEN].scopes.remove("search:read")
        source = await start()
        slack.post(world.ops, "news")
        assert texts(await source.poll()) == ["news"]
        assert source.problem is None

    async def test_a_rotated_token_keeps_the_place_and_another_account_does_not(self, world, slack, source):
        slack.tokens |= {"xoxp-dummy-rotated": Token(), "xoxp-dummy-peer": Token(PEER)}
        slack.post(world.ops, "kept")
        await source.restart(world.table | {"token": "xoxp-dummy-rotated"})
        assert texts(await source.poll()) == ["kept"]
        slack.post(world.ops, "before the new baseline")
        await source.restart(world.table | {"token": "xoxp-dummy-peer"})
        assert await source.poll() + await source.poll() == []
        assert ["another Slack user" in notice for notice in source.notices] == [True]

    @pytest.mark.parametrize("token", ["xoxp-dummy-wrong", "xoxp-dummy\nsecond line", "“xoxp-dummy”"])
    async def test_a_bad_token_says_how_to_mend_it(self, start, token):
        with pytest.raises(NeedsOperator, match="User OAuth Token") as failure:
            await start(token=token)
        assert "xoxp" not in str(failure.value)


class TestGoingWithout:
    async def test_a_sign_in_that_names_no_team(self, world, slack, start):
        slack.omitted = {"team_id"}
        source = await start()
        slack.post(world.ops, "news")
        assert texts(await source.poll()) == ["news"]

    async def test_dms_that_are_not_flagged(self, world, slack, start):
        slack.omitted = {"is_im", "is_mpim"}
        source = await start()
        for place in (world.dm, slack.dm(BOSS, PEER), world.random):
            slack.post(place, "hello")
        assert [(i.subject, i.to_me) for i in await source.poll()] == [("DM", True), ("Group DM", True)]

    async def test_a_search_hit_without_a_name_renames_nothing(self, world, slack, source):
        hit = {"channel": {"id": world.ops}, "ts": slack.post(world.ops, ME)}
        slack.scripted["search.messages"] = [Response({"ok": True, "messages": {"matches": [hit]}})]
        assert [item.subject for item in await source.poll()] == ["#ops"]

    @pytest.mark.parametrize("error", ["unknown_method", "missing_scope"])
    async def test_an_unjoined_channel_is_read_by_id_without_its_name(self, slack, start, error):
        id = slack.channel("alerts", members=[])
        slack.scripted["conversations.info"] = [refusal(error)] * 9
        source = await start(channels=[id])
        slack.post(id, "news")
        assert (texts(await source.poll()), source.problem) == (["news"], None)

    @pytest.mark.parametrize("entry", ["#opps", "C0MISSING"])
    async def test_a_wrong_channel_is_named_without_the_means_to_look_it_up(self, slack, start, entry):
        slack.unknown = {"conversations.info", "conversations.list"}
        assert entry in str((await start(channels=[entry])).problem)

    @pytest.mark.parametrize("scope", ["usergroups:read", "search:read"])
    async def test_an_optional_scope_is_named_once_each_time_it_is_lost(self, slack, source, scope):
        for times in (1, 2):
            slack.tokens[TOKEN].scopes.remove(scope)
            for _ in range(3):
                await source.restart()
                await source.poll(after=HOUR)
                assert source.problem is None
            assert [f"lacks the scope {scope};" in notice for notice in source.notices] == [True] * times
            slack.tokens[TOKEN].scopes.add(scope)
            await source.poll(after=HOUR)

    async def test_known_groups_outlast_a_refusal(self, world, slack, start):
        slack.groups = {"S0ONCALL": [OWNER]}
        source = await start()
        slack.tokens[TOKEN].scopes.remove("usergroups:read")
        slack.post(world.random, "<!subteam^S0ONCALL|@oncall> disk full")
        assert texts(await source.poll(after=HOUR)) == ["@oncall disk full"]

    async def test_a_type_that_cannot_be_listed_stops_no_other(self, world, slack, start):
        slack.search_finds, known = False, slack.dm(BOSS, PEER)
        source = await start()
        slack.tokens[TOKEN].scopes.remove("mpim:read")
        await source.poll()
        slack.channels[world.random].archived = True
        for _ in range(3):
            await source.poll()
        assert world.random.encode() not in source.stored_cursor
        slack.post(slack.dm(PEER), "new DM")
        slack.post(known, "known group")
        slack.post(slack.dm(BOSS, "U0OTHER"), "new group")
        await source.restart()
        assert texts(await source.poll()) == ["new DM", "known group"]
        assert "mpim:read" in str(source.problem)
        await source.poll(after=5 * DAY)
        slack.tokens[TOKEN].scopes.add("mpim:read")
        assert (texts(await source.poll()), source.problem) == (["new group"], None)

    @pytest.mark.parametrize("listing", ["users.conversations", "conversations.list"])
    async def test_single_runs_on_a_server_with_the_fewest_methods(self, world, slack, start, listing):
        slack.unknown = set(PER_MINUTE) - {HISTORY, "conversations.replies", listing}
        unjoined, parent = slack.channel("legal", members=[PEER]), slack.post(world.ops, "old")
        source = await start(thorough=True)
        for place, thread in [(unjoined, None), (world.ops, None), (world.dm, None), (world.ops, parent)]:
            assert source.problem is None
            slack.post(place, ME, thread=thread)
            await source.restart()
            await source.poll(after=1)
        assert [item.subject for item in source.emitted] == ["#ops", "DM", "#ops (thread)"]
        assert (source.problem, len(source.notices)) == (None, 1)
