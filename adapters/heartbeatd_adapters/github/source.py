"""Polls every list in turn, one page at a time, so that none blocks the others."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta

from heartbeatd.adapter import (
    Adapter,
    Changes,
    Context,
    Failure,
    FollowUp,
    Item,
    NeedsOperator,
    RetryAt,
    Transient,
    in_thread,
)
from heartbeatd_adapters.github.api import Api, BadToken, Refused
from heartbeatd_adapters.github.cursor import Cursor, Place
from heartbeatd_adapters.github.follow_up import what_came_of
from heartbeatd_adapters.github.follower import Follower
from heartbeatd_adapters.github.listings import NOTIFICATIONS, listings
from heartbeatd_adapters.github.settings import GitHubSettings

# What one call to `changes` may spend before it hands back what it has.
_MAX_CALLS = 50
_MAX_ITEMS = 500

_ASK_WHO_EVERY = timedelta(hours=6)  # while GitHub does not say whose token it is
_NEW_ACCOUNT = "the token now belongs to another GitHub user, whose earlier notifications are left out"


@dataclass(frozen=True)
class _Session:
    api: Api
    account: int
    login: str
    followers: list[Follower]
    began: datetime


class GitHub(Adapter[GitHubSettings, Cursor]):
    settings_type = GitHubSettings
    cursor_type = Cursor

    def __init__(self, settings: GitHubSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._session: _Session | None = None
        self._turns: deque[tuple[Follower, bool]] = deque()  # True: retry what it postponed
        self._problems: list[Failure] = []

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self.retrier.begin()
        return await in_thread(lambda: self._poll(cursor))

    async def follow_up(self, item: Item) -> FollowUp:
        session, since = self._session, item.at or self.context.now()
        assert session, "`changes` signs in"
        self.retrier.begin()
        return await in_thread(lambda: what_came_of(session.api, session.login, item.thread, since))

    def _poll(self, cursor: Cursor | None) -> Changes[Cursor]:
        session = self._session
        if session is None or not self._turns:
            session = self._begin_round()
        stored_account = cursor.account if cursor else 0
        account = session.account or stored_account
        places = self._places(cursor, session)
        notice = ""
        if stored_account not in (0, account):
            places.pop(NOTIFICATIONS.name, None)
            notice = _NEW_ACCOUNT
        items: list[Item] = []
        last_call = session.api.calls + _MAX_CALLS

        def is_spent() -> bool:
            full = session.api.calls >= last_call or len(items) >= _MAX_ITEMS
            return full or not self.retrier.has_time()

        while self._turns:
            follower, retry = self._turns.popleft()
            name = follower.listing.name
            steps = follower.retry_postponed if retry else follower.read_page
            try:
                for found, place in steps(places.get(name)):
                    items += found
                    places[name] = place
                    if is_spent():
                        break
                if retry or (name in places and places[name].walk):
                    self._turns.append((follower, False))
            except (BadToken, RetryAt) as failure:
                self._problems = [failure]
                self._turns.clear()
            except Failure as failure:
                self._problems.append(failure)
            if is_spent():
                break

        latest = Cursor(account, places)
        if cursor == latest:
            latest = cursor
        return self._outcome(items, latest, notice, unmoved=latest is cursor)

    def _outcome(self, items: list[Item], cursor: Cursor, notice: str, *, unmoved: bool) -> Changes[Cursor]:
        # A problem ends the core's paging, so it waits for the round's end, unless it is what slows us.
        stalled = not self.retrier.has_time() and any(isinstance(each, Transient) for each in self._problems)
        if self._turns and not stalled:
            return Changes(items, cursor, more=True, notice=notice, lost_place=bool(notice))
        if any(place.postponed for place in cursor.places.values()):
            self._problems.append(Transient("GitHub fails to send some details; it will be retried"))
        problem = _summary(self._problems)
        if isinstance(problem, BadToken | RetryAt) and unmoved and not items:
            raise problem
        return Changes(items, cursor, problem=problem, notice=notice, lost_place=bool(notice))

    def _begin_round(self) -> _Session:
        session = self._session
        if (
            session is None
            or (self._problems and self.settings.token.reveal() != session.api.token)
            or (not session.account and self.context.now() - session.began >= _ASK_WHO_EVERY)
        ):
            session = self._session = self._sign_in()
        self._turns = deque((follower, True) for follower in session.followers)
        self._problems = []
        return session

    def _sign_in(self) -> _Session:
        token = self.settings.token.reveal_for_header("keep the token alone in `token`, on one line")
        api = Api(self.settings, token, self.context.now, self.retrier)
        account, login = _whose_token(api)
        followers = [Follower(each, api, login, self.context) for each in listings(self.settings)]
        return _Session(api, account, login, followers, self.context.now())

    def _places(self, cursor: Cursor | None, session: _Session) -> dict[str, Place]:
        """Return each list's stored place. A list that has none takes a baseline."""
        names = [follower.listing.name for follower in session.followers]
        if cursor is None:
            since = self.context.backfill_since
            return dict.fromkeys(names, Place(floor=since, horizon=since)) if since else {}
        return {name: cursor.places[name] for name in names if name in cursor.places}


def _whose_token(api: Api) -> tuple[int, str]:
    """Return the user's id and login, or blanks for an App's token or a proxy that refuses /user."""
    try:
        user = api.record("/user")
    except Refused:
        return 0, ""
    if not isinstance(user.get("login"), str) or not isinstance(user.get("id"), int):
        raise Transient("GitHub does not say whose token this is; check `base_url`")
    return user["id"], user["login"]


def _summary(problems: list[Failure]) -> Failure | None:
    """Choose the failure to report. Rate limits and failures that need the owner come first."""
    for_owner = dict.fromkeys(str(problem) for problem in problems if isinstance(problem, NeedsOperator))
    if len(for_owner) > 1:
        return NeedsOperator(f"{next(iter(for_owner))} (and {len(for_owner) - 1} more like it)")
    return max(problems, key=lambda problem: isinstance(problem, RetryAt | NeedsOperator), default=None)
