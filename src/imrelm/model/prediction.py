"""The one way from scores to answers, for Python, the commands, the report and ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array
from imrelm.model.calibration import Calibration
from imrelm.model.task import Choice, Quantity, Task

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


@dataclass(frozen=True)
class Prediction:
    task: Task
    calibration: Calibration
    scores: Array

    def values(self) -> Array:
        return self.task.predict(self.scores)

    def probabilities(self) -> Array:
        return self.task.probabilities(self.scores, self.calibration)

    def decision(self) -> NDArray:
        decision = self.task.output_map()(self.scores)
        return decision[:, 0] if decision.shape[1] < self.task.width else decision

    def interval(self, coverage: float) -> tuple[Array, Array]:
        return self.task.interval(self.scores, self.calibration, coverage)

    def _decided(self, threshold: float | None) -> NDArray:
        if threshold is None:
            return self.values()
        if not 0 < threshold < 1:
            raise InputError(f"--threshold must lie between 0 and 1, such as 0.2, not {threshold}.")
        return self.task.thresholded(self.scores, self.calibration, threshold)

    def outputs(self) -> dict[str, Array]:
        """Return what a deployed graph gives."""
        chances = {} if self.task.has_intervals else {"probabilities": self.probabilities()}
        return {"prediction": self.values()} | chances

    def columns(self, asked: Asked) -> list[tuple[str, NDArray]]:
        """Return the named columns of a table of predictions."""

        def each(values: NDArray) -> NDArray:
            return (values if values.ndim == 2 else values[:, None]).T

        names, labels = self.task.names, self.task.labels
        columns = list(zip(names, each(self._decided(asked.threshold)), strict=True))
        if (coverage := asked.coverage) is not None:
            for name, low, high in zip(names, *map(each, self.interval(coverage)), strict=True):
                columns += [(f"{name}_low", low), (f"{name}_high", high)]
        if asked.proba:
            headings = (f"p_{label}" for label in (names if labels is None else labels.tolist()))
            columns += zip(headings, self.probabilities().T, strict=True)
        return columns

    def score(self, y: NDArray, weight: NDArray) -> float:
        """Return the accuracy, or the mean of the targets' RMSE."""
        return self.task.score(y, self.values().reshape(y.shape), weight)

    def tally(self, y: NDArray) -> Tally:
        return Tally(self.task.tally(y, self.scores, self.calibration), rows=len(y))

    def review(self, target: NDArray) -> Sequence[Quantity | Choice]:
        return self.task.review(target, np.asarray(self.scores), self.calibration)
