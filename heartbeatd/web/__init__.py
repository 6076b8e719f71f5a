"""The dashboard, metrics and pushed events."""
