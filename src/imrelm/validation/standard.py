"""scikit-learn's own folds, for comparisons that its users should be able to reproduce."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection


def standard_folds(
    strata: NDArray,
    folds: int,
    seed: int | None,
    ordered: bool,
    group: NDArray | None,
    shuffle_groups: bool = False,
) -> list[tuple[NDArray, NDArray]]:
    """Return each fold's training and test rows, by the splitter that suits them.

    `strata` numbers each row's class, and is all 0 for quantities. No seed means no shuffling.
    """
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
