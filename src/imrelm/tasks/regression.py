"""The task of predicting quantities, which are learnt standardised."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.data.ranges import Ranges
from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.network.losses import LOSSES
from imrelm.records import stored
from imrelm.tasks.calibration import Calibration, Outcomes
from imrelm.tasks.task import Quantity, Task, unfitted


@stored("regression")
class Regression(Task):
    flat: bool = True  # Whether y came as a vector.
    mean: NDArray = unfitted()
    scale: NDArray = unfitted()
    low: NDArray = unfitted()
    high: NDArray = unfitted()

    name, estimator_type, metric, error_name = "regression", "regressor", "rmse", "RMSE"
    has_intervals = True

    def from_array(self, y: NDArray, first: int, gap_codes: Sequence[float]) -> NDArray:
        y = super().from_array(y, first, gap_codes)
        if (marked := np.isin(y, gap_codes)).any():
            where = f"{y[marked][0]:g} in row {first + marked.any(axis=1).argmax()}"
            raise InputError(f"y holds {where}, which marks a gap. Drop that row.")
        return y

    def with_loss(self, name: str, linked: bool) -> Self:
        return replace(self, loss=LOSSES[name])

    def with_scale(self, census: Ranges, y: NDArray, weights: NDArray) -> Self:
        low, high = self._allowed(census.low), census.high
        span = np.where(high > low, high - low, 1.0)
        position = (y - low) / span  # Squares of the raw values could overflow.
        mean = np.average(position, axis=0, weights=weights)
        spread = np.sqrt(np.average((position - mean) ** 2, axis=0, weights=weights))
        scale = span * np.where(spread > 1e-12, spread, 1.0)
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

    def widened(self, census: Ranges) -> Self:
        low, high = np.minimum(self.low, census.low), np.maximum(self.high, census.high)
        self._allowed(census.low)
        return replace(self, low=low, high=high)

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

    def _decode(self, scores: Array) -> Array:
        return self._bounded(self.loss.mean(scores) * self.scale + self.mean)

    def _bounded(self, values: Array) -> Array:
        """Keep values no further from the range seen than it is wide."""
        xp, span = namespace(values), self.high - self.low
        return xp.minimum(xp.maximum(values, self.low - span), self.high + span)

    def predict(self, scores: Array) -> Array:
        values = self._decode(scores)
        return values[:, 0] if self.flat else values

    def output_map(self) -> Linear:
        return Linear(np.diag(self.scale), self.mean)

    def residual(self, target: NDArray, scores: NDArray) -> NDArray:
        return target - self.loss.mean(scores)

    def remembered(self, outcomes: Outcomes) -> tuple[NDArray, NDArray]:
        target, mean = outcomes.pairs()
        return target, self.loss.link(mean)

    def shifted(self, scores: Array, offset: Array) -> Array:
        values = self._decode(scores) + offset * self.scale
        values = namespace(values).maximum(values, 0.0) if self.loss.linked else values
        return values[:, 0] if self.flat else values

    def explained(self, scores: NDArray) -> NDArray:
        values = self._decode(scores)
        return np.log(values) if self.loss.linked else values

    def score(self, y: NDArray, predicted: NDArray, weight: NDArray) -> float:
        return np.sqrt(np.average((predicted - y) ** 2, axis=0, weights=weight)).mean()

    def tally(self, y: NDArray, scores: NDArray, calibration: Calibration) -> dict[str, Any]:
        error, centred = self._decode(scores) - y, y - self.mean
        parts = {"squared": error**2, "absolute": np.abs(error), "wild": self._bounded(y) != y}
        parts |= {"y": centred, "y_squared": centred**2, "error": error, "cross": error * centred}
        return {name: part.sum(axis=0) for name, part in parts.items()}

    def metrics(self, sums: dict[str, Any]) -> dict[str, Any]:
        spread = sums["y_squared"] - sums["y"] ** 2 / sums["rows"]
        spread = np.where(spread > 1e-12 * sums["y_squared"], spread, np.nan)
        each = {"rmse": np.sqrt(sums["squared"] / sums["rows"])}
        each |= {"mae": sums["absolute"] / sums["rows"], "r2": 1 - sums["squared"] / spread}
        # The slope is that of the actual values on the predicted, so 1 needs no correction.
        rows, bias = sums["rows"], sums["error"] / sums["rows"]
        cross = sums["cross"] - bias * sums["y"]
        predicted = spread + 2 * cross + sums["squared"] - rows * bias**2
        slope = (spread + cross) / np.where(predicted > 1e-12 * spread, predicted, np.nan)
        deviation = np.sqrt(spread / max(rows - 1, 1))
        rpd = deviation / np.where(each["rmse"] > 0, each["rmse"], np.nan)
        each |= {"bias": bias, "slope": slope, "rpd": rpd}
        overall = {name: float(values.mean()) for name, values in each.items()}
        return overall | {"targets": self.by_target(each)}

    def review(self, target: NDArray, scores: NDArray, calibration: Calibration) -> list[Quantity]:
        actual, predicted = target * self.scale + self.mean, self._decode(scores)
        return list(map(Quantity, self.names, actual.T, predicted.T))
