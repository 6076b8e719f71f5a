"""The jobs that run beside the stages, and that no item has to pass through."""
