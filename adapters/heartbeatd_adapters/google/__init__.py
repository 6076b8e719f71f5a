"""The client, settings and errors that Gmail, Calendar and Drive share."""

from heartbeatd_adapters.google.api import Api, Json, instant, start_sign_in
from heartbeatd_adapters.google.errors import Forbidden, Rejected, TooLarge, garbled
from heartbeatd_adapters.google.settings import CALENDAR, DRIVE, GMAIL, GoogleSettings

__all__ = [
    "CALENDAR",
    "DRIVE",
    "GMAIL",
    "Api",
    "Forbidden",
    "GoogleSettings",
    "Json",
    "Rejected",
    "TooLarge",
    "garbled",
    "instant",
    "start_sign_in",
]
