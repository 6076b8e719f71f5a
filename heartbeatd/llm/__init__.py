"""One metered model call: the protocol, the prompts, the backends, the budget and the prompt cache."""
