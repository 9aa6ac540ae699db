"""The one place where rows are divided for validation.

A `Splitter` says which rows validate a whole fit. Choices within a fit that need folds of their own
take them from `k_folds`, `blocked_folds` or `forward_folds`, so that no fold ever parts a group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Rows, uniform
from imrelm.errors import InputError, Remedy

FOLDS = 5  # A fold then trains on 80% of the rows, so its error is near the whole model's.
_EARLIER_STARTS = 0.4, 0.6  # As shares of a series. Before those, too little would train a fold.
_LEAST_SERIES_ROWS = 30  # With fewer, the earlier folds would hold a handful of rows.
_LEAST_HELD_ROWS = 50  # Fewer would choose by noise, and more would ignore quick forgetting.
_MANY_GROUPS = 1000  # A fifth of so many validates well, and saves fitting four more folds.


def k_folds(rank: NDArray, folds: int = FOLDS, group: NDArray | None = None) -> NDArray:
    """Deal the rows out in order of `rank`, a permutation, and return each one's fold.

    Random ranks shuffle, and ranks by target stratify. A group goes where its first row does.
    """
    return _group_rank(rank, group, folds) % folds


def blocked_folds(rank: NDArray, folds: int = FOLDS, group: NDArray | None = None) -> NDArray:
    """Like `k_folds`, but cut the order into stretches, as neighbours in a series are alike."""
    rank = _group_rank(rank, group, folds)
    return rank * folds // (rank.max(initial=0) + 1)


def _group_rank(rank: NDArray, group: NDArray | None, folds: int) -> NDArray:
    if group is None:
        return rank
    _, first, members = np.unique(group, return_index=True, return_inverse=True)
    # With fewer groups than folds some folds would be empty, so the rows then count singly.
    return np.argsort(np.argsort(rank[first]))[members] if len(first) >= folds else rank


def forward_folds(starts: Sequence[int], rows: int, gap: int = 0) -> list[tuple[slice, slice]]:
    """Return the training and validation rows of folds that each predict what follows them.

    `gap` rows are left out before each start, but never more than half of the rows before it.
    """
    ends = pairwise([*starts, rows])
    return [(slice(max(start - gap, start // 2)), slice(start, stop)) for start, stop in ends]


@dataclass(frozen=True)
class Split:
    """One fold of a fit."""

    held_out: Batch
    trains: Callable[[Rows | Batch], NDArray] | None = None  # Marks rows. None means all of them.


class Splitter:
    """Leave-one-out, for independent rows. It has a closed form, so no row need be held out."""

    name: ClassVar[str] = "left-out"

    def splits(self, rows: Batch) -> list[Split]:
        """Divide a weighted sample of the rows. A fit makes its choices on the last split."""
        return []


@dataclass(frozen=True)
class GivenRows(Splitter):
    """Validation on rows that the user has set aside."""

    rows: Batch

    name = "validation"

    def splits(self, rows: Batch) -> list[Split]:
        return [Split(self.rows)]


@dataclass(frozen=True)
class Groups(Splitter):
    """Group k-fold cross-validation: every group is left out once, unless it is most rows."""

    seed: int

    name = "validation"

    def splits(self, rows: Batch) -> list[Split]:
        keys, before = _cumulative(self._key(rows), rows.weight)
        if len(keys) < 2:
            remedy = Remedy("Leave groups out.", "Leave --group out.")
            raise InputError("All rows are in one group, so none can be held out.", remedy)
        shares = np.arange(1, FOLDS)[-1 if len(keys) >= _MANY_GROUPS else 0 :] / FOLDS
        cuts = sorted({keys[_nearest_cut(before, share)] for share in shares})
        edges = pairwise([*[0.0] * (len(shares) > 1), *cuts, 1.0])
        outside = [partial(self._outside, *own) for own in edges]
        # Without a group that is most of the data, a fold would say little of the whole model.
        kept = [rows.weight[trains(rows)].sum() for trains in outside]
        least = min(rows.weight.sum() / 2, max(kept))
        pairs = zip(outside, kept, strict=True)
        return [Split(rows[~trains(rows)], trains) for trains, weight in pairs if weight >= least]

    def _key(self, rows: Rows | Batch) -> NDArray:
        assert rows.group is not None
        return uniform(rows.group, self.seed)

    def _outside(self, low: float, high: float, rows: Rows | Batch) -> NDArray:
        key = self._key(rows)
        return (key < low) | (key >= high)


@dataclass(frozen=True)
class Forward(Splitter):
    """Forward chaining: validation on the last fifth of the weight, and on two stretches before."""

    gap: int = 0  # The rows to leave out before each stretch, as they share its lags or results.
    earlier: bool = False  # Whether to take the earlier stretches, as the last may be a calm one.

    name = "validation"

    def splits(self, rows: Batch) -> list[Split]:
        index, before = _cumulative(rows.index, rows.weight)
        if (count := len(index)) < 2:
            return []
        # Under quick forgetting, a fifth of the weight is a row or two.
        latest = count - min(count // FOLDS, _LEAST_HELD_ROWS)
        last = min(_nearest_cut(before, 1 - 1 / FOLDS), latest)
        shares = _EARLIER_STARTS if self.earlier and count >= _LEAST_SERIES_ROWS else ()
        starts = [start for share in shares if (start := int(share * count)) < last]
        splits = []
        # The gap counts all rows, of which these may be a sample, so it is taken from the index.
        for start, stop in pairwise([*starts, last, count]):
            end = max(index[start] - self.gap, index[start // 2], index[0] + 1)
            splits.append(Split(rows[start:stop], partial(_before, end)))
        return splits


def _before(end: int, rows: Rows | Batch) -> NDArray:
    return rows.index < end


def _cumulative(keys: NDArray, weight: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct keys in order, and the weight up to and including each."""
    keys, places = np.unique(keys, return_inverse=True)
    return keys, np.cumsum(np.bincount(places, weight))


def _nearest_cut(before: NDArray, share: float) -> int:
    """Return how many keys come nearest to a share of the weight, with one or more on each side."""
    return 1 + int(np.argmin(np.abs(before[:-1] - share * before[-1])))
