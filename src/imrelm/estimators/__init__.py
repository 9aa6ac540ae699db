"""The scikit-learn contract, and nothing else."""
