"""Regression, classification and multilabel targets: their coding, calibration and scores."""
