"""The `slack` source: all messages in chosen channels, plus DMs, mentions and the owner's threads."""

from heartbeatd_adapters.slack.source import Slack

__all__ = ["Slack"]
