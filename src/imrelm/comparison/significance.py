"""Nadeau and Bengio's corrected resampled t-test (Machine Learning 52, 2003)."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr


def p_value(differences: NDArray, splits: list[tuple[NDArray, NDArray]]) -> float:
    """Test whether two models' errors differ on average, given their difference on each split.

    Splits share training rows, so their J differences are correlated. The variance of the mean is
    then taken as (1/J + test rows / training rows)·s², not s²/J. The test is two-sided.
    """
    # A split that comes again, as forward folds do in each repeat, brings no new rows.
    seen: dict[bytes, int] = {}
    which = [seen.setdefault(test.tobytes(), len(seen)) for _, test in splits]
    differences = np.bincount(which, differences) / np.bincount(which)
    train, test = np.mean([[*map(len, split)] for split in splits], axis=0)
    variance = (1 / len(differences) + test / train) * differences.var(ddof=1)
    if not variance:
        return float(not differences.any())
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / np.sqrt(variance)))
