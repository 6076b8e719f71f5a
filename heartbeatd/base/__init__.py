"""Plumbing that knows nothing of items: errors, text, time, threads, HTTP, programs, secrets and logs."""
