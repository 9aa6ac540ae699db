"""ROC AUC and average precision, from histograms that merge across blocks of rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MOST_CHANCES = 400_000  # Bounds all classes' memory. Beyond it, neighbours count as ties.


@dataclass(frozen=True)
class Curve:
    """The positive and negative rows of one class, by predicted probability."""

    chances: NDArray  # Distinct, and rising.
    hits: NDArray  # The weight of the rows at each chance that have the class,
    misses: NDArray  # and that lack it.
    most: int

    @classmethod
    def of(cls, chances: NDArray, hits: NDArray, misses: NDArray, most: int) -> "Curve":
        chances, places = np.unique(chances, return_inverse=True)
        step = -(-len(chances) // most) or 1
        sums = (np.bincount(places // step, part) for part in (hits, misses))
        return cls(chances[::step], next(sums), next(sums), most)

    def __add__(self, other: "Curve") -> "Curve":
        names = "chances", "hits", "misses"
        chances, hits, misses = (np.append(getattr(self, n), getattr(other, n)) for n in names)
        return Curve.of(chances, hits, misses, self.most)

    def precision_recall(self) -> tuple[NDArray, NDArray]:
        """Return both at each threshold, from the highest down."""
        hits, misses = np.cumsum(self.hits[::-1]), np.cumsum(self.misses[::-1])
        return hits / np.maximum(hits + misses, 1e-300), hits / (self.hits.sum() or np.nan)

    def metrics(self) -> dict[str, float]:
        hits, misses = float(self.hits.sum()), float(self.misses.sum())
        precision, recall = self.precision_recall()
        beaten = self.hits @ (np.cumsum(self.misses) - self.misses / 2)
        average_precision = float(precision @ np.diff(recall, prepend=0.0)) if hits else np.nan
        return {
            "base_rate": hits / (hits + misses or np.nan),
            "roc_auc": float(beaten) / (hits * misses or np.nan),
            "average_precision": average_precision,
        }


class Curves(tuple[Curve, ...]):
    """A curve for each column of 0/1 targets."""

    @classmethod
    def of(cls, target: NDArray, chances: NDArray, weight: NDArray) -> "Curves":
        most = max(_MOST_CHANCES // target.shape[1], 1000)
        columns = zip(chances.T, target.T, strict=True)
        return cls(Curve.of(own, weight * has, weight * (1 - has), most) for own, has in columns)

    def __add__(self, other: tuple) -> "Curves":
        return Curves(map(Curve.__add__, self, other))

    def metrics(self, left_out: bool = False) -> dict[str, NDArray]:
        """Return each curve's metrics. On `left_out` rows, a ranking below chance counts as none.

        Leaving rows out moves a fit away from their class. With no signal that is all that differs
        between the scores, so they rank backwards (Parker, Günter and Bedo, 2007). New rows do not.
        """
        each = [curve.metrics() for curve in self]
        for own in each:
            if left_out and own["roc_auc"] < 0.5:
                own.update(roc_auc=0.5, average_precision=own["base_rate"])
        return {name: np.array([own[name] for own in each]) for name in each[0]}


def known_mean(values: NDArray) -> float:
    """Average over the classes or labels for which the metric is defined."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan
