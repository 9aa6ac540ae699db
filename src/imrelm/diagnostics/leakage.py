"""Leakage: validation rows that are not independent of the training rows."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Rows
from imrelm.data.encoder import Encoder, Scaled
from imrelm.errors import Remedy, warn
from imrelm.linalg.threads import block_rows
from imrelm.spectra.treatments import Prepared
from imrelm.tasks.calibration import MEMORY
from imrelm.training.problem import Problem

_SERIES_ROWS = 100  # Fewer rows give too noisy an autocorrelation.
_MOST_INPUTS, _SCAN_ROWS = 100, 1000  # Examined. More cost time, and rows do so quadratically.
_FEWEST_SAMPLES = 8  # With fewer distinct targets, neighbours share one by chance.
# Lag-1 autocorrelations that suggest a series. Lower ones would warn of sorted tables.
_OF_ERRORS, _OF_INPUTS = 0.2, 0.92

_LEAST_SHARE = 0.02  # Of the rows. Fewer duplicates bias the estimate too little to merge them.
_MOST_COLUMNS = 50  # Taken as independent in a tie's chance. More would overstate the evidence.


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

    def turns(values: NDArray) -> NDArray:
        change = values[near + 1] - values[near]
        return np.minimum((change > 0).mean(axis=0), (change < 0).mean(axis=0)) > 0.2

    errors = rows.target - problem.coder.task.loss.mean(scores)
    correlation = autocorrelation(np.clip(errors, *np.quantile(errors, [0.01, 0.99], axis=0))).max()
    if correlation < max(_OF_ERRORS, 4 / np.sqrt(len(near))):
        return
    # Sorting a table also puts like errors together. Only in a series do inputs rise and fall.
    x = rows.x[:, problem.coder.encoder.places_of(Scaled)[:_MOST_INPUTS]]
    # A sorted target, such as classes in blocks, lends its smoothness to the inputs that follow it.
    design = np.column_stack([np.ones(len(rows)), rows.target[:, ~turns(rows.target)]])
    smooth = turns(x) & (autocorrelation(x - design @ np.linalg.lstsq(design, x)[0]) > _OF_INPUTS)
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


def without_copies(problem: Problem) -> Problem:
    """Merge the copies of a row and sum their weights, so that they are left out together."""
    sample, coder = problem.sample, problem.coder
    if not _are_copies(sample, coder.encoder.owners):
        return problem
    subsample, sample = _merged(problem.subsample), _merged(sample)
    importance = _merged(replace(problem.subsample, weight=problem.importance)).weight
    # A subsample row must stand for its copies in the larger sample too.
    stand_in = dict(zip(_row_keys(subsample), subsample.index, strict=True))
    sample = replace(sample, index=np.array([*map(stand_in.get, _row_keys(sample), sample.index)]))

    def weigh_copies(rows: Rows) -> Counter:
        batch, found = coder(rows), Counter[int]()
        for key, weight in zip(_row_keys(batch), batch.weight, strict=True):
            if key in stand_in:
                found[key] += weight
        return found

    if not problem.complete:  # The moments also hold the copies that the subsample missed.
        weights = problem.source.reduce(weigh_copies, block_rows(subsample.x.shape[1]))
        assert weights is not None
        subsample = replace(subsample, weight=np.array([weights[key] for key in stand_in]))
    sample = sample[np.argsort(sample.index)]
    return replace(problem, subsample=subsample, importance=importance, sample=sample)


def _are_copies(rows: Batch, owners: NDArray) -> bool:
    """Tell copies from rows that agree by chance, as those of a few discrete inputs do."""
    first = np.unique(_keys(rows.x, rows.target), return_index=True)[1]
    repeats, alike = len(rows) - len(first), len(rows) - len(np.unique(_keys(rows.x)))
    if repeats < _LEAST_SHARE * len(rows):
        return False
    # Rows with equal inputs must differ in their targets far less often than any two rows do.
    if alike - repeats > 0.1 * alike * (1 - _chance_of_a_tie(_keys(rows.target))):
        return False
    # The numbers of one column, such as its one-hots, count once.
    x = rows.x[first]
    ties = sorted(_chance_of_a_tie(_keys(x[:, owners == own])) for own in np.unique(owners))
    # The ties expected by chance, among all pairs of rows, must be a small share of those found.
    return len(rows) ** 2 / 2 * np.prod(ties[:_MOST_COLUMNS]) < 0.04 * repeats


def _chance_of_a_tie(values: NDArray) -> float:
    return float(np.square(np.unique(values, return_counts=True)[1] / len(values)).sum())


def _keys(*parts: NDArray) -> NDArray:
    """Hash each row's numbers."""
    keys = np.zeros(len(parts[0]), np.uint64)
    for column in (column for part in parts for column in part.T):
        keys = (keys ^ (column.astype(float) + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def _row_keys(rows: Batch) -> list[int]:
    return _keys(rows.x, rows.target).tolist()


def _merged(rows: Batch) -> Batch:
    _, first, places = np.unique(_keys(rows.x, rows.target), return_index=True, return_inverse=True)
    return replace(rows[first], weight=np.bincount(places, rows.weight))[np.argsort(first)]
