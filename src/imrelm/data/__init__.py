"""From typed columns to the numbers that enter a network."""
