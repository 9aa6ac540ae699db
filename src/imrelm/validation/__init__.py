"""Which rows a choice is validated on."""
