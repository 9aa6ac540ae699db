"""How far to trust a prediction: intervals, novelty detection and explanations."""
