"""What every method trains with: the subsample, passes over the rows, and the growth loop."""
