"""The process around the pipeline: start-up, signals, reloading, the listener and systemd."""
