"""Regression: the targets are quantities, which a network learns standardised."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.ranges import Ranges, widened
from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.records import stored
from imrelm.tasks.scoring import RegressionScorer
from imrelm.tasks.task import Task, unfitted


@stored("regression")
class Regression(Task):
    flat: bool = True  # Whether y came as a vector.
    mean: NDArray = unfitted()
    scale: NDArray = unfitted()
    low: NDArray = unfitted()
    high: NDArray = unfitted()

    name, has_intervals = "regression", True

    @property
    def scorer(self) -> RegressionScorer:
        return RegressionScorer(self.names, self.mean, self._bounds, self.loss.power)

    def from_array(self, y: NDArray, first: int, gap_codes: Sequence[float]) -> NDArray:
        y = super().from_array(y, first, gap_codes)
        if (marked := np.isin(y, gap_codes)).any():
            where = f"{y[marked][0]:g} in row {first + marked.any(axis=1).argmax()}"
            raise InputError(f"y holds {where}, which marks a gap. Drop that row.")
        return y

    def with_scale(self, statistics: Ranges, y: NDArray, weights: NDArray) -> Self:
        low, high = self._allowed(statistics.low), statistics.high
        span = np.where(high > low, high - low, 1.0)
        position = (y - low) / span  # Squares of the raw values could overflow.
        mean = np.average(position, axis=0, weights=weights)
        deviation = np.sqrt(np.average((position - mean) ** 2, axis=0, weights=weights))
        scale = span * np.where(deviation > 1e-12, deviation, 1.0)
        mean = low + span * mean
        if self.loss.linked:  # A log link needs the target's own zero.
            mean, scale = 0 * mean, np.where(mean > 0, mean, span)
        return replace(self, mean=mean, scale=scale, low=low, high=high)

    def _allowed(self, low: NDArray) -> NDArray:
        for name, value in zip(self.names, low.tolist(), strict=True):
            if reason := self.loss.refusal(value):
                raise InputError(f"The target {name!r} holds {value:.6g}, but {reason}")
        return low

    def quantities(self, y: NDArray) -> NDArray:
        return y

    @property
    def extent(self) -> NDArray:
        return np.array([self.low, self.high])

    def widened(self, statistics: Ranges) -> Self:
        low, high = np.minimum(self.low, statistics.low), np.maximum(self.high, statistics.high)
        return replace(self, low=self._allowed(low), high=high)

    def moved(self, actual: NDArray, predicted: NDArray) -> Self:
        if self.loss.linked:  # The offset of a log is a factor.
            return replace(self, scale=self.scale * np.where(actual > 0, actual / predicted, 1.0))
        return replace(self, mean=self.mean + actual - predicted)

    @property
    def scaling(self) -> tuple[NDArray, NDArray]:
        return self.mean, self.scale

    def encode(self, y: NDArray) -> NDArray:
        return (y - self.mean) / self.scale

    def corners(self, target_mean: NDArray) -> NDArray | None:
        return self.encode(self.extent) if self.width == 1 else None

    @property
    def _bounds(self) -> tuple[NDArray, NDArray]:
        """Predictions stay no further from the training range than it is wide."""
        return widened(self.low, self.high, 1.0)

    def _decode(self, scores: Array) -> Array:
        xp, (low, high) = namespace(scores), self._bounds
        return xp.minimum(xp.maximum(self.loss.mean(scores) * self.scale + self.mean, low), high)

    def predict(self, scores: Array, error: Array | None = None) -> Array:
        """An `error`, in the units of `target`, moves the predictions to the end of an interval."""
        values = self._decode(scores)
        if error is not None:
            values = values + error * self.scale
            values = namespace(values).maximum(values, 0.0) if self.loss.linked else values
        return values[:, 0] if self.flat else values

    def output_map(self) -> Linear:
        return Linear(np.diag(self.scale), self.mean)

    def explained(self, scores: NDArray) -> NDArray:
        values = self._decode(scores)
        return np.log(values) if self.loss.linked else values
