"""What classes and multilabel targets share: probabilities from scores."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array
from imrelm.model.calibration import MEMORY, Calibration, Outcomes
from imrelm.model.settings import Settings
from imrelm.model.task import Task
from imrelm.network.losses import Loss, SquaredError

CLASS_METRICS = "accuracy", "base_rate", "roc_auc", "average_precision", "log_loss"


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
    def _chances(self, scores: Array, sharpness: float) -> Array: ...

    def calibrated(self, outcomes: Outcomes) -> Calibration:
        # Scores that were learnt through the link are calibrated as they are.
        return Calibration(outcomes, 1.0) if self.loss.linked else self.tuned(Calibration(outcomes))

    def probabilities(self, scores: Array, calibration: Calibration) -> Array:
        return self._chances(scores, calibration.sharpness)

    def tuned(self, calibration: Calibration) -> Calibration:
        """Fit the temperature by maximum likelihood."""
        (target, scores), weight = calibration.outcomes.pairs(), calibration.outcomes.weight
        if not len(target):
            return calibration
        # As in Platt's scaling, softened targets keep a faultless record from meaning certainty.
        doubt = 1 / (min(weight.sum() / min(weight.min(), 1.0), MEMORY) + 2)
        target = target * (1 - doubt) + doubt * self._chances(scores, 0.0)
        low, high = 0.01, 1000.0
        for _ in range(16):  # The loss is convex in the sharpness, so bisect its slope.
            middle = math.sqrt(low * high)
            excess = self._chances(scores, middle) - target
            slope = weight @ (excess * (scores - self._even)).sum(axis=1)
            low, high = (low, middle) if slope > 0 else (middle, high)
        return replace(calibration, sharpness=math.sqrt(low * high), untuned_rows=0)

    def score(self, y: NDArray, predicted: NDArray, weight: NDArray) -> float:
        return np.average((predicted == y).reshape(len(y), -1).all(axis=1), weights=weight)


def surprise(chances: NDArray) -> NDArray:
    return -np.log(np.maximum(chances, 1e-15))
