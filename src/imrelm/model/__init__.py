"""All that a fitted model answers."""
