"""Mail or calendar of Microsoft 365 and Outlook.com, through Microsoft Graph."""

from heartbeatd_adapters.outlook.source import Outlook

__all__ = ["Outlook"]
