"""Merges duplicate rows, which would leak into each other's leave-one-out predictions.

The copies of a row become one row of the subsample, with the sum of their weights, so that they
are left out together.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Rows
from imrelm.linalg.threads import block_rows
from imrelm.training.problem import Problem

_LEAST_SHARE = 0.02  # Of the rows. Fewer duplicates bias the estimate too little to merge them.
_MOST_COLUMNS = 50  # Taken as independent in a tie's chance. More would overstate the evidence.


def without_copies(problem: Problem) -> Problem:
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
