"""Changes, reminders and the agenda, for every source that reads a calendar."""
