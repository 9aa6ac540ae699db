"""Warns of leakage: validation rows that are not independent of the training rows."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.encoder import Scaled
from imrelm.errors import warn
from imrelm.spectra.treatments import Prepared
from imrelm.tasks.calibration import MEMORY
from imrelm.training.problem import Problem

_SERIES_ROWS = 100

_SCAN_ROWS, _FEWEST_SAMPLES = 1000, 8

_ALIKE, _GLIDING = 0.2, 0.92  # Autocorrelations of the errors, and of an input.


def warn_of_series(problem: Problem, scores: NDArray | None) -> None:
    """Warn if left-out rows had help from their neighbours in time."""
    rated = problem.validation
    if scores is None or problem.held_out is not None or len(rated) < _SERIES_ROWS:
        return
    steps = np.diff(rated.index)
    near = np.flatnonzero(steps <= np.quantile(steps, 0.2))[:MEMORY]  # A subsample skips most rows.

    def autocorrelation(values: NDArray) -> NDArray:
        pairs = np.array([values[near], values[near + 1]], float)
        pairs -= pairs.mean(axis=(0, 1))
        return 2 * pairs.prod(axis=0).sum(axis=0) / (np.square(pairs).sum(axis=(0, 1)) + 1e-300)

    errors = rated.target - problem.coder.task.loss.mean(scores)
    alike = autocorrelation(np.clip(errors, *np.quantile(errors, [0.01, 0.99], axis=0))).max()
    if alike < max(_ALIKE, 4 / np.sqrt(len(near))):
        return
    # Sorting a table also puts like errors together. Only in a series do inputs glide up and down.
    x = rated.x[:, problem.coder.encoder.places_of(Scaled)[:_SERIES_ROWS]]
    change = x[near + 1] - x[near]
    turns = np.minimum((change > 0).mean(axis=0), (change < 0).mean(axis=0)) > 0.2
    glides = turns & (autocorrelation(x) > _GLIDING)
    if 4 * glides.sum() >= max(len(glides), 1):
        warn(
            f"The rows look like a time series: the errors of neighbours correlate by {alike:.2f}. "
            "The reported error and the intervals will be too small for later rows. Pass "
            "--ordered, or ordered=True in Python."
        )


def warn_of_scans(problem: Problem) -> None:
    """Warn if left-out spectra had help from other scans of their samples."""
    rated, coder = problem.validation[:_SCAN_ROWS], problem.coder
    if problem.held_out is not None or not coder.encoder.schema.channels:
        return
    _, values, counts = np.unique(rated.target, return_inverse=True, return_counts=True, axis=0)
    if not coder.task.has_intervals or len(counts) < _FEWEST_SAMPLES:
        return
    x, values = rated.x[:, coder.encoder.places_of(Prepared)].astype(float), values.ravel()
    distances = np.square(x).sum(axis=1) - 2 * x @ x.T  # Less a constant in each row.
    np.fill_diagonal(distances, np.inf)
    twins = np.mean(values[distances.argmin(axis=1)] == values)
    if twins > 0.5 + np.square(counts / len(x)).sum():
        warn(
            "Most spectra have the same target as the one most like them. If they are scans of one "
            "sample, the reported error and the intervals are far too small. Name the sample with "
            "--group, or groups= in Python."
        )
