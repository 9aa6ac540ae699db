"""From a source of rows to a fitted model."""
