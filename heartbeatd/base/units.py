"""Units for durations in seconds and sizes in bytes."""

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MIB = 2**20
