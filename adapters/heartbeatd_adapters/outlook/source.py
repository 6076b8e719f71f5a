"""Polls the mail or the calendar of one Microsoft account."""

from dataclasses import dataclass
from datetime import datetime

from heartbeatd.adapter import Adapter, Appointment, Changes, Context, FollowUp, Item, SignIn
from heartbeatd_adapters.events.agenda import appointments
from heartbeatd_adapters.events.items import invited_to
from heartbeatd_adapters.outlook import calendar, messages
from heartbeatd_adapters.outlook.calendar import Calendar, View
from heartbeatd_adapters.outlook.graph import Graph
from heartbeatd_adapters.outlook.mail import Mail, Mailbox
from heartbeatd_adapters.outlook.settings import OutlookSettings

_NEW_ACCOUNT = "the credentials now open another mailbox, whose earlier mail and events are left out"


@dataclass(frozen=True, slots=True)
class Cursor:
    account: str
    """The mailbox's address. A different address starts a new baseline."""
    mail: Mailbox | None = None
    calendar: View | None = None


class Outlook(Adapter[OutlookSettings, Cursor]):
    settings_type = OutlookSettings
    cursor_type = Cursor

    def __init__(self, settings: OutlookSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._graph = Graph(settings, context, self.retrier)
        self._mail = Mail(self._graph, settings, context)
        self._calendar = Calendar(self._graph, settings, context)

    @staticmethod
    def start_sign_in(client: str) -> SignIn:
        from heartbeatd_adapters.outlook import signin  # here, so that reading a config does not load msal

        return signin.SignIn(client)

    @staticmethod
    def agenda(cursor: Cursor, start: datetime, end: datetime) -> list[Appointment] | None:
        return appointments([cursor.calendar.agenda] if cursor.calendar else [], start, end)

    async def changes(self, cursor: Cursor | None) -> Changes[Cursor]:
        self.retrier.begin()
        account = await self._graph.address()
        lost = bool(cursor and cursor.account != account)
        before = cursor if cursor and not lost else Cursor(account)
        found: Changes[Mailbox] | Changes[View]
        if self.settings.watch == "mail":
            found = await self._mail.changes(before.mail, account)
            latest = Cursor(account, mail=found.cursor)
        else:
            found = await self._calendar.changes(before.calendar)
            latest = Cursor(account, calendar=found.cursor)
        latest = before if latest == before else latest
        notice = _NEW_ACCOUNT if lost else ""
        return Changes(found.items, latest, found.more, found.problem, notice=notice, lost_place=lost)

    async def answered(self, item: Item) -> bool:
        return (await self._what_came_of(item)).settles

    async def follow_up(self, item: Item) -> FollowUp:
        # A meeting that the owner had already accepted can still be moved or cancelled.
        can_tell = item.thread if self.settings.watch == "mail" else invited_to(item)
        return await self._what_came_of(item) if can_tell else FollowUp("unknown")

    async def _what_came_of(self, item: Item) -> FollowUp:
        self.retrier.begin()
        look = messages.what_came_of if self.settings.watch == "mail" else calendar.what_came_of
        return await look(self._graph, item)

    async def aclose(self) -> None:
        await self._graph.aclose()
