"""`hire`: turns a sentence into a source in the config."""
