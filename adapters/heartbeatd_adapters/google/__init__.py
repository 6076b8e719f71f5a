"""What the sources on Google's APIs share."""

from heartbeatd_adapters.google.api import Api, Json
from heartbeatd_adapters.google.errors import Forbidden, Rejected, TooLarge, garbled
from heartbeatd_adapters.google.services import CALENDAR, DRIVE, GMAIL
from heartbeatd_adapters.google.settings import GoogleSettings
from heartbeatd_adapters.google.times import instant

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
]
