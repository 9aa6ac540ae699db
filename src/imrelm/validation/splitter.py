"""The one place where rows are divided for validation.

A fit is validated on its `Split`s or, if it has none, by leave-one-out, which has a closed form.
Choices within a fit take their own folds from here too, so that no fold ever parts a group.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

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
    """One fold of a fit, which makes its choices on the last."""

    held_out: Batch
    trains: Callable[[Rows | Batch], NDArray] | None = None  # Marks rows. None means all of them.


def group_splits(sample: Batch, seed: int) -> list[Split]:
    """Group k-fold cross-validation: every group is left out once, unless it is most rows."""

    def key(rows: Rows | Batch) -> NDArray:
        assert rows.group is not None
        return uniform(rows.group, seed)

    def outside(low: float, high: float, rows: Rows | Batch) -> NDArray:
        keys = key(rows)
        return (keys < low) | (keys >= high)

    keys, before = _cumulative(key(sample), sample.weight)
    if len(keys) < 2:
        remedy = Remedy("Leave groups out.", "Leave --group out.")
        raise InputError("All rows are in one group, so none can be held out.", remedy)
    cuts = [keys[_nearest_cut(before, k / FOLDS)] for k in range(1, FOLDS)]
    edges = [cuts[-1], 1.0] if len(keys) >= _MANY_GROUPS else sorted({0.0, *cuts, 1.0})
    folds = [partial(outside, *own) for own in pairwise(edges)]
    # Without a group that is most of the data, a fold would say little of the whole model.
    kept = {trains: sample.weight[trains(sample)].sum() for trains in folds}
    least = min(sample.weight.sum() / 2, max(kept.values()))
    return [Split(sample[~trains(sample)], trains) for trains in folds if kept[trains] >= least]


def forward_splits(sample: Batch, gap: int, earlier: bool) -> list[Split]:
    """Forward chaining: validate on the last fifth of the weight, which may be a calm stretch.

    So `earlier` adds two stretches before it. The `gap` rows before each stretch are left out, as
    they share its lags or results.
    """
    index, before = _cumulative(sample.index, sample.weight)
    if (count := len(index)) < 2:
        return []
    # Under quick forgetting, a fifth of the weight is a row or two.
    last = min(_nearest_cut(before, 1 - 1 / FOLDS), count - min(count // FOLDS, _LEAST_HELD_ROWS))
    shares = _EARLIER_STARTS if earlier and count >= _LEAST_SERIES_ROWS else ()
    starts = [start for share in shares if (start := int(share * count)) < last]

    def split(start: int, stop: int) -> Split:
        # The gap counts all rows, of which these may be a sample, so it is taken from the index.
        end = max(index[start] - gap, index[start // 2], index[0] + 1)
        return Split(sample[start:stop], lambda rows: rows.index < end)

    return [split(*ends) for ends in pairwise([*starts, last, count])]


def _cumulative(keys: NDArray, weight: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct keys in order, and the weight up to and including each."""
    keys, places = np.unique(keys, return_inverse=True)
    return keys, np.cumsum(np.bincount(places, weight))


def _nearest_cut(before: NDArray, share: float) -> int:
    """Return how many keys come nearest to a share of the weight, with one or more on each side."""
    return 1 + int(np.argmin(np.abs(before[:-1] - share * before[-1])))


def standard_folds(
    strata: NDArray,
    folds: int,
    seed: int | None,
    ordered: bool,
    group: NDArray | None,
    shuffle_groups: bool = False,
) -> list[tuple[NDArray, NDArray]]:
    """Return scikit-learn's own folds, for comparisons that its users should be able to reproduce.

    `strata` numbers each row's class, and is all 0 for quantities. No seed means no shuffling.
    """
    from sklearn import model_selection  # A command that only predicts should not wait for it.

    shuffled = {} if seed is None else {"shuffle": True, "random_state": seed % 2**32}
    if ordered:
        splitter = model_selection.TimeSeriesSplit(folds)
    elif group is not None and (groups := len(np.unique(group))) > 1:
        # Unshuffled, the folds are as even in size as the groups allow.
        options = shuffled if shuffle_groups else {}
        splitter = model_selection.GroupKFold(min(folds, groups), **options)
        return list(splitter.split(strata, groups=group))
    elif strata.any() and np.bincount(strata).max() >= folds:
        splitter = model_selection.StratifiedKFold(folds, **shuffled)
    else:
        splitter = model_selection.KFold(folds, **shuffled)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter.split(strata, strata))
