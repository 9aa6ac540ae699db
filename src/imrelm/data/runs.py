"""Runs of equal readings, by which a stuck sensor or a frozen link shows."""

import numpy as np
from numpy.typing import NDArray


def run_lengths(x: NDArray) -> NDArray:
    """Count, for each cell, the equal ones in a row down its column that end with it.

    Gaps count as equal, so a tag that stays empty is a run too.
    """
    changed = np.ones(x.shape, dtype=bool)
    changed[1:] = (x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))
    rows = np.arange(len(x))[:, None]
    return rows + 1 - np.maximum.accumulate(np.where(changed, rows, 0), axis=0)
