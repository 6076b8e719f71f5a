"""Signs in to Slack and runs each poll on a copy of the cursor."""

from heartbeatd.adapter import Adapter, Changes, FollowUp, Item
from heartbeatd_adapters.slack.answers import Question
from heartbeatd_adapters.slack.api import Api
from heartbeatd_adapters.slack.cursor import Cursor, stamp
from heartbeatd_adapters.slack.items import ItemWriter
from heartbeatd_adapters.slack.poll import Memory, Poll
from heartbeatd_adapters.slack.settings import SlackSettings

_NEW_ACCOUNT = "The token now belongs to another Slack user, whose earlier messages are left out."


class Slack(Adapter[SlackSettings, Cursor]):
    settings_type = SlackSettings
    cursor_type = Cursor

    _api: Api | None = None
    _writer: ItemWriter
    _memory: Memory

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self.retrier.begin()
        api = self._api or await self._sign_in(cursor)
        account = f"{api.account.team}:{api.account.user}"
        backfill = self.context.backfill_since if cursor is None else None
        if cursor and cursor.account == account:
            state, baseline = cursor.copy(), False
            state.visits = dict(self._memory.visits)
        else:
            since = max(backfill.timestamp(), 0) if backfill else api.slack_clock()
            state, baseline = Cursor(account, stamp(since)), not backfill

        told = set(state.without)
        thorough = self.context.thorough or backfill is not None
        poll = Poll(api, state, self._memory, thorough=thorough, baseline=baseline)
        if state.watches.keys() != set(self.settings.channels):
            added = state.since if baseline or backfill else stamp(api.slack_clock())
            poll.directory.watch(self.settings.channels, added)
        try:
            await poll.run()
            found = [news for _, news in sorted(poll.reader.news.items())]
            titles = {id: place.title for id, place in state.conversations.items()}
            items = await self._writer.items(found, titles) if found else []
        finally:
            api.limiter.end_poll(api.clock())
        self._memory.visits = state.visits
        state.holds = api.limiter.holds(api.clock())

        problem = (
            poll.setback
            or api.missing_scope()
            or next(iter(self._memory.refusals.values()), None)
            or poll.directory.missing_channels()
        )
        lost = cursor is not None and cursor.account != account
        notices = [_NEW_ACCOUNT] if lost else []
        notices += (advice for task, advice in state.without.items() if task not in told)
        if cursor and state == cursor and not poll.setback:  # after one, a new adapter needs the visits
            state = cursor
        return Changes(
            items, state, more=poll.more, problem=problem, notice=" ".join(notices), lost_place=lost
        )

    async def answered(self, item: Item) -> bool:
        return (await self.follow_up(item)).settles

    async def follow_up(self, item: Item) -> FollowUp:
        assert self._api, "`changes` signs in"
        self.retrier.begin()
        return await Question(self._api, item).what_came_of_it() if item.thread else FollowUp("unknown")

    async def aclose(self) -> None:
        api, self._api = self._api, None
        if api:
            await api.aclose()

    async def _sign_in(self, cursor: Cursor | None) -> Api:
        api = self._api = Api(self.settings, self.context, self.retrier)
        await api.sign_in()
        for method, until in cursor.holds.items() if cursor else ():
            api.limiter.hold(method, until, api.clock())
        self._writer = ItemWriter(api)
        self._memory = Memory(cursor.visits if cursor else {})
        return api
