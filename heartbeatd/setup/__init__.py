"""Implements `init`, `check` and `service install`."""
