"""What classes and multilabel targets share: probabilities from scores."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.model.calibration import MEMORY, Calibration, Outcomes
from imrelm.model.settings import Settings
from imrelm.model.task import Task
from imrelm.network.losses import Loss, SquaredError

CLASS_METRICS = "accuracy", "base_rate", "roc_auc", "average_precision", "log_loss"
_KNEES = None, 0.1, 0.03, 0.01, 0.003, 0.001
_KNEE_COST = 2.0  # What it must save, in log likelihood.
_MOST_SCORES = 50_000


class Labelling(Task):
    estimator_type, metric, error_name = "classifier", "accuracy", "RMSE of the class scores"

    _link: ClassVar[Loss]

    def with_loss(self, settings: Settings) -> Self:
        if settings.loss != Settings.loss:
            raise InputError(f"The {settings.loss} loss is for quantities. Pass --task regression.")
        return replace(self, loss=self._link if settings.method == "guided" else SquaredError())

    @property
    def _even(self) -> float:
        """The score at which a label is as likely as not."""
        return 0.0 if self.loss.linked else 0.5

    @abstractmethod
    def _logits(self, scores: Array, knee: float | None) -> Array:
        """Return what the link turns into chances, before the temperature."""

    def explained(self, scores: NDArray) -> NDArray:
        return self.output_map()(scores)

    def calibrated(self, outcomes: Outcomes) -> Calibration:
        if self.loss.linked:  # Scores that were learnt through the link are calibrated as they are.
            return Calibration(outcomes, 1.0)
        # Least squares makes a rare class's score its chance, not its log odds. A knee mends that.
        few = outcomes[:: 1 + len(outcomes) * self.width // _MOST_SCORES]
        tried = [self.tuned(Calibration(few, knee=knee)) for knee in _KNEES]
        (target, scores), weight = few.pairs(), _in_rows(few.weight)
        costs = [
            weight @ self._link(target, self._logits(scores, each.knee) * each.sharpness)
            + _KNEE_COST * (each.knee is not None)
            for each in tried
        ]
        return replace(tried[np.argmin(costs)], outcomes=outcomes)

    def probabilities(self, scores: Array, calibration: Calibration) -> Array:
        return self._link.mean(self._logits(scores, calibration.knee) * calibration.sharpness)

    def tuned(self, calibration: Calibration) -> Calibration:
        """Fit the temperature by maximum likelihood."""
        (target, scores), weight = calibration.outcomes.pairs(), calibration.outcomes.weight
        if not len(target):
            return calibration
        logits = np.asfortranarray(self._logits(scores, calibration.knee))
        # As in Platt's scaling, softened targets keep a faultless record from meaning certainty.
        doubt = 1 / (min(_in_rows(weight).sum(), max(len(target), MEMORY)) + 2)
        target = np.asfortranarray(target * (1 - doubt) + doubt * self._link.mean(0 * logits))
        low, high = 0.01, 1000.0
        for _ in range(16):  # The loss is convex in the sharpness, so bisect its slope.
            middle = math.sqrt(low * high)
            slope = weight @ ((self._link.mean(logits * middle) - target) * logits).sum(axis=1)
            low, high = (low, middle) if slope > 0 else (middle, high)
        return replace(calibration, sharpness=math.sqrt(low * high), untuned_rows=0)

    def score(self, y: NDArray, predicted: NDArray, weight: NDArray) -> float:
        return np.average((predicted == y).reshape(len(y), -1).all(axis=1), weights=weight)


def bent(scores: Array, knee: float | None) -> Array:
    """Return asinh(score / knee): in proportion to the score near 0, and its log above the knee."""
    if knee is None:
        return scores
    xp = namespace(scores)
    size = xp.maximum(scores, scores * -1.0) / knee
    size = xp.log(size + xp.sqrt(size * size + 1.0))  # ONNX Runtime has no asinh in float64.
    return xp.where(scores > 0.0, size, size * -1.0)


def _in_rows(weight: NDArray) -> NDArray:
    return weight / weight.min(initial=1.0)


def surprise(chances: NDArray) -> NDArray:
    return -np.log(np.maximum(chances, 1e-15))
