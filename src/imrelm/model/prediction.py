"""The one way from scores to answers, for Python, the commands, the report and ONNX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array
from imrelm.network.spread import offset
from imrelm.tasks.calibration import Calibration
from imrelm.tasks.task import Choice, Quantity, Task

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "base_rate": "Base rate",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "bias": "Bias",
    "slope": "Slope",
    "rpd": "RPD",
}


class Tally(dict[str, Any]):
    """Sums by name, which add up across blocks of rows."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally({name: value + other[name] for name, value in self.items()})


@dataclass(frozen=True)
class Asked:
    """What a table of predictions is to hold."""

    proba: bool = False
    coverage: float | None = None
    threshold: float | None = None
    quantiles: tuple[float, ...] = ()
    check: bool = False
    explain: bool = False


@dataclass(frozen=True)
class Prediction:
    task: Task
    calibration: Calibration
    scores: Array
    find_sides: Callable[[], Array | None] = lambda: None  # Only intervals pay for them.

    @cached_property
    def _sides(self) -> Array | None:
        return self.find_sides()

    def values(self) -> Array:
        return self.task.predict(self.scores)

    def probabilities(self) -> Array:
        return self.task.probabilities(self.scores, self.calibration)

    def decision(self) -> NDArray:
        decision = self.task.explained(self.scores)
        return decision[:, 0] if decision.shape[1] < self.task.width else decision

    def interval(self, coverage: float) -> tuple[Array, Array]:
        low, high = map(self._shifted, self._errors().interval(coverage))
        return low, high

    def quantiles(self, shares: Sequence[float]) -> NDArray:
        """Return the quantiles along the last axis."""
        errors = [self._errors().quantile(share) for share in shares]
        return np.stack(list(map(self._shifted, errors)), axis=-1)

    def _errors(self) -> Calibration:
        if not self.task.has_intervals:
            raise InputError("Intervals are for regression. A classifier has probabilities.")
        return self.calibration

    def _shifted(self, errors: NDArray) -> Array:
        return self.task.shifted(self.scores, offset(errors, self._sides))

    def _decided(self, threshold: float | None) -> NDArray:
        if threshold is None:
            return self.values()
        if not 0 < threshold < 1:
            raise InputError(f"--threshold must lie between 0 and 1, such as 0.2, not {threshold}.")
        return self.task.thresholded(self.scores, self.calibration, threshold)

    def outputs(self, coverage: float | None = None) -> dict[str, Array]:
        """Return what a deployed graph gives."""
        chances = {} if self.task.has_intervals else {"probabilities": self.probabilities()}
        ends = () if coverage is None else self.interval(coverage)
        return (
            {"prediction": self.values()} | chances | dict(zip(("low", "high"), ends, strict=False))
        )

    def columns(self, asked: Asked) -> list[tuple[str, NDArray]]:
        """Return the named columns of a table of predictions."""

        def each(values: NDArray) -> NDArray:
            return (values if values.ndim == 2 else values[:, None]).T

        names = self.task.names
        columns = list(zip(names, each(self._decided(asked.threshold)), strict=True))
        if (coverage := asked.coverage) is not None:
            for name, low, high in zip(names, *map(each, self.interval(coverage)), strict=True):
                columns += [(f"{name}_low", low), (f"{name}_high", high)]
        for share in asked.quantiles:
            values = each(self.quantiles([share])[..., 0])
            columns += zip((f"{name}_q{share}" for name in names), values, strict=True)
        if asked.proba:
            headings = (f"p_{label}" for label in self.task.outputs)
            columns += zip(headings, self.probabilities().T, strict=True)
        return columns

    def score(self, y: NDArray, weight: NDArray) -> float:
        """Return the accuracy, or the mean of the targets' RMSE."""
        return self.task.score(y, self.values().reshape(y.shape), weight)

    def tally(self, y: NDArray) -> Tally:
        return Tally(self.task.tally(y, self.scores, self.calibration), rows=len(y))

    def review(self, target: NDArray) -> Sequence[Quantity | Choice]:
        return self.task.review(target, np.asarray(self.scores), self.calibration)
