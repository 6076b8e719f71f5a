"""Builds, renders, rate-limits and sends the owner's notifications."""
