"""Changes and reminders in any calendar that has an iCalendar (ICS) address."""

from heartbeatd_adapters.ical.source import Ical

__all__ = ["Ical"]
