"""From a network's scores to values, probabilities and intervals, for every caller and ONNX."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array
from imrelm.network.error_scales import offset
from imrelm.tasks.calibration import Calibration
from imrelm.tasks.regression import Regression
from imrelm.tasks.scoring import weight_sums
from imrelm.tasks.task import Task
from imrelm.trust import conformal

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
    "deviance": "Deviance",
}


class Tally(dict[str, Any]):
    """Sums by name, which add up across blocks of rows."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally({name: value + other[name] for name, value in self.items()})


@dataclass(frozen=True)
class Prediction:
    task: Task
    calibration: Calibration
    scores: Array
    # Each row's lower and upper error scales. Only intervals need them, so they come on demand.
    find_scales: Callable[[], Array | None] = lambda: None

    @cached_property
    def _scales(self) -> Array | None:
        return self.find_scales()

    def values(self) -> Array:
        return self.task.predict(self.scores)

    def probabilities(self) -> Array:
        return self.task.calibrator.probabilities(self.scores, self.calibration)

    def decision(self) -> NDArray:
        decision = self.task.explained(self.scores)
        return decision[:, 0] if decision.shape[1] < self.task.width else decision

    def interval(self, coverage: float) -> tuple[Array, Array]:
        task, ends = self._regression(), conformal.interval(self.calibration.outcomes, coverage)
        low, high = (task.predict(self.scores, offset(end, self._scales)) for end in ends)
        return low, high

    def quantiles(self, shares: Sequence[float]) -> NDArray:
        """Return the quantiles along the last axis."""
        task, outcomes = self._regression(), self.calibration.outcomes
        errors = (offset(conformal.quantile(outcomes, share), self._scales) for share in shares)
        return np.stack([task.predict(self.scores, error) for error in errors], axis=-1)

    def _regression(self) -> Regression:
        if not isinstance(self.task, Regression):
            raise InputError("Intervals are for regression. A classifier has probabilities.")
        return self.task

    def outputs(self, coverage: float | None = None) -> dict[str, Array]:
        """Return what a deployed graph gives."""
        outputs = {"prediction": self.values()}
        if not self.task.has_intervals:
            outputs["probabilities"] = self.probabilities()
        if coverage is not None:
            outputs["low"], outputs["high"] = self.interval(coverage)
        return outputs

    def tally(self, y: NDArray, weight: NDArray | None = None) -> Tally:
        """Return the sums from which the task's scorer works out its metrics."""
        weight = np.ones(len(y)) if weight is None else np.asarray(weight, float)
        return Tally(self.task.scorer.sums(y, self, weight) | weight_sums(weight))
