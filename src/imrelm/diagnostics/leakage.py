"""Warns of leakage: validation rows that are not independent of the training rows."""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.encoder import Encoder, Scaled
from imrelm.errors import Remedy, warn
from imrelm.spectra.treatments import Prepared
from imrelm.tasks.calibration import MEMORY
from imrelm.training.problem import Problem

_SERIES_ROWS = 100  # Fewer rows give too noisy an autocorrelation.
_MOST_INPUTS, _SCAN_ROWS = 100, 1000  # Examined. More cost time, and rows do so quadratically.
_FEWEST_SAMPLES = 8  # With fewer distinct targets, neighbours share one by chance.
# Lag-1 autocorrelations that suggest a series. Lower ones would warn of sorted tables.
_OF_ERRORS, _OF_INPUTS = 0.2, 0.92


def warn_of_series(problem: Problem, scores: NDArray | None) -> None:
    """Warn of autocorrelated errors, which make leave-one-out estimates optimistic."""
    rows = problem.validation
    if scores is None or not problem.leaves_one_out or len(rows) < _SERIES_ROWS:
        return
    steps = np.diff(rows.index)
    near = np.flatnonzero(steps <= np.quantile(steps, 0.2))[:MEMORY]  # A subsample skips most rows.

    def autocorrelation(values: NDArray) -> NDArray:
        pairs = np.array([values[near], values[near + 1]], float)
        pairs -= pairs.mean(axis=(0, 1))
        return 2 * pairs.prod(axis=0).sum(axis=0) / (np.square(pairs).sum(axis=(0, 1)) + 1e-300)

    errors = rows.target - problem.coder.task.loss.mean(scores)
    correlation = autocorrelation(np.clip(errors, *np.quantile(errors, [0.01, 0.99], axis=0))).max()
    if correlation < max(_OF_ERRORS, 4 / np.sqrt(len(near))):
        return
    # Sorting a table also puts like errors together. Only in a series do inputs rise and fall.
    x = rows.x[:, problem.coder.encoder.places_of(Scaled)[:_MOST_INPUTS]]
    change = x[near + 1] - x[near]
    turns = np.minimum((change > 0).mean(axis=0), (change < 0).mean(axis=0)) > 0.2
    smooth = turns & (autocorrelation(x) > _OF_INPUTS)
    if 4 * smooth.sum() >= max(len(smooth), 1):
        warn(
            "The rows look like a time series: the errors of neighbours correlate by "
            f"{correlation:.2f}. The reported error and the intervals will be too small for later "
            "rows.",
            "time series",
            remedy=Remedy("Pass ordered=True.", "Pass --ordered."),
        )


def warn_of_scans(problem: Problem) -> None:
    """Warn of replicate scans: spectra whose nearest neighbour has the very same target."""
    rows, coder = problem.validation[:_SCAN_ROWS], problem.coder
    if not problem.leaves_one_out or not coder.encoder.schema.channels:
        return
    _, values, counts = np.unique(rows.target, return_inverse=True, return_counts=True, axis=0)
    if not coder.task.has_intervals or len(counts) < _FEWEST_SAMPLES:
        return
    x, values = rows.x[:, coder.encoder.places_of(Prepared)].astype(float), values.ravel()
    distances = np.square(x).sum(axis=1) - 2 * x @ x.T  # Less a constant in each row.
    np.fill_diagonal(distances, np.inf)
    same_target = np.mean(values[distances.argmin(axis=1)] == values)
    if same_target > 0.5 + np.square(counts / len(x)).sum():
        warn(
            "Most spectra have the same target as the one most like them. If they are scans of one "
            "sample, the reported error and the intervals are far too small.",
            "replicate scans",
            remedy=Remedy("Name the sample with groups=.", "Name the sample with --group."),
        )


def warn_of_group_input(encoder: Encoder, rows: Rows) -> None:
    """Warn of an input that names the group. Held-out groups then stand only for new ones."""
    if rows.group is None:
        return
    groups, first, members = np.unique(rows.group, return_index=True, return_inverse=True)
    if not _FEWEST_SAMPLES <= len(groups) <= len(rows) / 2:
        return
    schema, numbers = encoder.schema, rows.cells.numbers
    columns = dict(zip(schema.textual, rows.cells.texts.T, strict=True))
    if isinstance(numbers, np.ndarray):
        whole = np.flatnonzero((numbers == numbers.round()).all(axis=0) & encoder.measured)
        columns |= {schema.numeric[column]: numbers[:, column] for column in whole}
    for place, values in columns.items():
        name, own = schema.names[place], values[first]
        one_to_one = (values == own[members]).all() and len(set(own.tolist())) == len(own)
        if one_to_one and name not in encoder.unused:
            warn(
                f"The input {name!r} names the group. Whole groups are held out, so the model is "
                "tuned for new groups, and may make little use of what it knows of each one. The "
                "reported error is that of new groups too.",
                "group as input",
                [name],
                remedy=Remedy(
                    "For groups that return, leave groups out. For new ones, drop that column.",
                    "For groups that return, leave --group out. For new ones, --drop that column.",
                ),
            )
