"""The `files` source: a folder, a Maildir or one file. See docs/sources/files.md."""

from heartbeatd_adapters.files.source import Files

__all__ = ["Files"]
