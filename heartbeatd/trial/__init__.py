"""The `try` command, which shows what a source would do, with nothing stored and no model called."""
