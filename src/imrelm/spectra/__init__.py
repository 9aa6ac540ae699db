"""Spectra: finding the channels, and choosing and applying their pre-treatments."""
