"""Activations, layers and the forward pass."""
