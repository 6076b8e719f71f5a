"""Change detection for `http`, `command` and `sql`. See docs/sources/changes.md."""
