"""Oblivious decision trees, and the nodes that make their inputs.

An oblivious tree makes the same split throughout each level. So k comparisons give the k bits of a
row's leaf, with no branching. Compiled loops evaluate trees about four times as fast as array
functions, but take half a second to load, so a process turns to them only once that pays.
"""

import sys
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.linalg.threads import split
from imrelm.network.layers import Node
from imrelm.records import stored

_GROUP_VALUES = 2**16  # Trees times rows times outputs, to stay in a core's cache.
_STRIP_ROWS, _LOOP_ROWS = 256, 2048  # More at once would leave the cache: in NumPy, and compiled.
_LOOKUPS_TO_LOAD = 2e8  # They take NumPy about half a second, as does loading Numba.
_FOLDS = 5  # Boosting grows so many trees at a time, and the compiled loops count on that.
_GRAPH_ROWS = 8  # A graph's batch size is unknown, so it groups its trees as for so many rows.


@stored("picked")
class Picked(Node):
    columns: NDArray

    def __call__(self, x: Array) -> Array:
        return pick_columns(x, self.columns)


@stored("pairs")
class Pairs(Node):
    operation: str  # "difference", "ratio" or "product".
    first: NDArray
    second: NDArray

    def __call__(self, x: Array) -> Array:
        xp, a, b = namespace(x), pick_columns(x, self.first), pick_columns(x, self.second)
        if self.operation == "ratio":
            with np.errstate(over="ignore"):  # Infinity lies beyond every threshold, as it should.
                return a / xp.where(xp.equal(b, 0.0), 1e-18, b)
        return a - b if self.operation == "difference" else a * b


@stored("side by side")
class SideBySide(Node):
    parts: tuple[Node, ...]

    def __call__(self, x: Array) -> Array:
        return namespace(x).concatenate([part(x) for part in self.parts], axis=1)


@stored("grids")
class ObliviousTrees(Node):
    """The sum of many trees of one depth."""

    columns: NDArray  # Of each distinct split, in rising order.
    threshold: NDArray
    picks: NDArray  # For each bit of a leaf's number, the split that each tree takes.
    firsts: NDArray  # Each tree's first row in `values`.
    values: NDArray

    in_strips = False

    def __call__(self, z: Array) -> Array:
        xp = namespace(z)
        if xp is not np:
            return self._by_arrays(z, self.values, _GRAPH_ROWS)
        # Both ways add the same float64 values in the same order, so they agree to the last bit.
        # NumPy adds those of a lone row in another order, so that is always left to it.
        trees = len(self.firsts)
        if len(z) > 1 and trees % _FOLDS == 0 and _compiling_pays(len(z) * trees):
            sums = self._by_loops(z)
        else:
            strips = [z[rows] for rows in split(len(z), _STRIP_ROWS)] or [z]
            sums = np.concatenate([self._by_arrays(own, self._wide, len(own)) for own in strips])
        return sums.astype(self.values.dtype, copy=False)

    def _by_arrays(self, z: Array, values: NDArray, rows: int) -> Array:
        """Take a group of trees at a time, with a row of bytes for each split."""
        xp, sums = namespace(z), list[Array]()
        right = xp.astype(xp.take(z.T, self.columns, axis=0) > self.threshold[:, None], np.uint8)
        group = max(_GROUP_VALUES // (max(rows, 1) * values.shape[1]), 8)
        for trees in split(len(self.firsts), group):
            # No place is out of range, but a check for that would triple the time.
            leaf, *lower = (xp.take(right, pick[trees], axis=0, mode="clip") for pick in self.picks)
            for bit in lower:
                leaf += leaf
                leaf += bit
            places = xp.astype(leaf, np.int64)
            places += self.firsts[trees, None]
            found = xp.take(values, places, axis=0, mode="clip")
            if xp is np and sums:  # Carry on from the sum so far, tree by tree.
                found[0] += sums.pop()
            sums = [sum(sums, xp.sum(found, axis=0, keepdims=False))]
        return sums[0]

    def _by_loops(self, z: NDArray) -> NDArray:
        from imrelm.network.tree_sums import add_trees, rank_columns

        used, edges, counts, columns, cuts, firsts, values = self._ranked
        sums = np.zeros((len(z), self.values.shape[1]))
        for rows in split(len(z), _LOOP_ROWS):
            inputs = np.ascontiguousarray(z[rows].T[used], float)
            ranks = np.zeros(inputs.shape, np.uint8)
            rank_columns(inputs, edges, counts, ranks)
            leaves = np.zeros((_FOLDS, inputs.shape[1]), np.uint8)
            add_trees(ranks, columns, cuts, firsts, values, leaves, sums[rows])
        return sums

    @cached_property
    def _wide(self) -> NDArray:
        return np.require(self.values, float, ["C", "W"])

    @cached_property
    def _ranked(self) -> tuple[NDArray, ...]:
        """Return the columns in use, their thresholds and counts, and the trees on their ranks."""
        used, starts, columns = np.unique(self.columns, return_index=True, return_inverse=True)
        cuts = np.arange(len(columns)) - starts[columns]
        edges = np.full((len(used), 255), np.inf)  # The splits were found on ranks of one byte.
        edges[columns, cuts] = self.threshold
        picks = np.ascontiguousarray(self.picks.T)
        splits = columns.astype(np.uint32)[picks], cuts.astype(np.uint8)[picks]
        # The loops check no index, so give room to every leaf, even of a tree that has fewer.
        firsts, values = np.clip(self.firsts, 0, len(self.values)).astype(np.uint32), self._wide
        if (missing := int(firsts.max()) + 2 ** len(self.picks) - len(values)) > 0:
            values = np.pad(values, [(0, missing), (0, 0)], "edge")
        return used, edges, np.bincount(columns), *splits, firsts.reshape(len(picks)), values


_lookups = 0  # Of a row in a tree, by this process.


def _compiling_pays(lookups: int) -> bool:
    """Tell whether Numba is loaded, or NumPy has by now cost as much as loading it would."""
    global _lookups
    _lookups += lookups
    return _lookups > _LOOKUPS_TO_LOAD or "imrelm.linalg.compiler" in sys.modules
