"""A fitted model for people: its description, its plots and the HTML report."""
