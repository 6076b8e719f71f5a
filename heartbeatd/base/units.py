"""Spans of time are seconds, and sizes are bytes."""

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

MIB = 2**20
