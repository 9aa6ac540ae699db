"""Runs of equal readings, by which a stuck sensor or a frozen link shows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LONG_RUN = 12  # Rows. Fewer would show a stuck sensor sooner, but come about by chance.


def run_lengths(x: NDArray) -> NDArray:
    """Count, for each cell, the equal ones in a row down its column that end with it.

    Gaps count as equal, so a tag that stays empty is a run too.
    """
    changed = np.ones(x.shape, dtype=bool)
    changed[1:] = (x[1:] != x[:-1]) & ~(np.isnan(x[1:]) & np.isnan(x[:-1]))
    rows = np.arange(len(x))[:, None]
    return rows + 1 - np.maximum.accumulate(np.where(changed, rows, 0), axis=0)


class Runs(NamedTuple):
    """Some runs of equal cells, with the indices of each one's first and last row."""

    column: NDArray
    value: NDArray
    first: NDArray
    last: NDArray
    length: NDArray
    opens: NDArray  # Whether it starts its block of rows, and so may continue one before.

    @classmethod
    def of(cls, x: NDArray, index: NDArray) -> "Runs":
        """Return a block's long runs, and those at its edges, which may be parts of long ones."""
        lengths = run_lengths(x)
        opens = lengths > np.arange(len(x))[:, None]
        ends = np.ones(x.shape, dtype=bool)
        ends[:-1] = (lengths[1:] == 1) & (opens | (lengths >= LONG_RUN))[:-1]
        rows, columns = at = np.nonzero(ends)
        first = index[rows + 1 - lengths[at]]
        return cls(columns, x[at], first, index[rows], lengths[at], opens[at])


def long_runs(blocks: Sequence[Runs]) -> Iterator[tuple[int, float, int, int, int]]:
    """Join the runs of consecutive blocks. Yield each long one's first five fields."""
    parts = [*map(np.concatenate, zip(*blocks, strict=True))]
    order = np.argsort(parts[0], kind="stable")
    column, value, first, last, length, opens = (part[order] for part in parts)
    goes_on = opens & (run_lengths(np.column_stack([column, value])) > 1).all(axis=1)
    starts = np.flatnonzero(~goes_on)
    last, length = np.maximum.reduceat(last, starts), np.add.reduceat(length, starts)
    joined = column[starts], value[starts], first[starts], last, length
    return zip(*(part[length >= LONG_RUN].tolist() for part in joined), strict=True)
