"""Checks of the training data: outlying targets, gap codes, duplicate rows and leakage."""
