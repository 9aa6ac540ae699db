"""What classes and multilabel targets share: probabilities from scores."""

import math
from abc import abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.losses import Loss, SquaredError
from imrelm.tasks.calibration import MEMORY, Calibration, Outcomes
from imrelm.tasks.task import Task

CLASS_METRICS = "accuracy", "base_rate", "roc_auc", "average_precision", "log_loss"
_KNOTS = -1e9, 0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1e9
_STIFFNESS = 0.5  # The penalty on each bend, and
_LEAST_GAIN = 3.0  # what the bends must save, in log likelihood.
_BENDING_ROWS, _MOST_ROWS = 200, 10_000
_MOST_SCORES = 50_000


class Labelling(Task):
    estimator_type, metric, error_name = "classifier", "accuracy", "RMSE of the class scores"

    _link: ClassVar[Loss]

    def with_loss(self, name: str, linked: bool) -> Self:
        if name != SquaredError.name:
            raise InputError(f"The {name} loss is for quantities. Pass --task regression.")
        return replace(self, loss=self._link if linked else SquaredError())

    @property
    def _even(self) -> float:
        """The score at which a label is as likely as not."""
        return 0.0 if self.loss.linked else 0.5

    @abstractmethod
    def _logits(self, scores: Array, slopes: NDArray | None) -> Array:
        """Return what the link turns into chances, before the temperature."""

    def explained(self, scores: NDArray) -> NDArray:
        return self.output_map()(scores)

    def calibrated(self, outcomes: Outcomes) -> Calibration:
        if self.loss.linked:  # Scores that were learnt through the link are calibrated as they are.
            return Calibration(outcomes, 1.0)
        few = outcomes[:: 1 + len(outcomes) * self.width // _MOST_SCORES]
        plain = self.tuned(Calibration(few))
        slopes = self._slopes(plain) if len(few) >= _BENDING_ROWS else None
        return Calibration(outcomes, plain.sharpness, slopes=slopes)

    def _slopes(self, plain: Calibration) -> NDArray | None:
        """Fit a rising broken line from scores to logits, if it clearly beats a straight one.

        Least squares makes a rare class's score its chance, which is far from its log odds.
        """
        from scipy.optimize import minimize

        (target, scores), weight = self._softened(plain.outcomes), _in_rows(plain.outcomes.weight)
        weight = weight * min(1.0, _MOST_ROWS / weight.sum())
        pieces = np.array([self._logits(scores, one).T for one in np.eye(len(_KNOTS) - 1)])
        pieces, target = pieces * plain.sharpness, np.asfortranarray(target)

        def cost(logs: NDArray) -> tuple[float, NDArray]:
            logits, bends = np.tensordot(np.exp(logs), pieces, 1).T, np.diff(logs)
            pull = np.tensordot(pieces, (self._link.mean(logits) - target).T * weight, 2)
            slope = pull * np.exp(logs) - _STIFFNESS * np.diff(bends, prepend=0, append=0)
            return weight @ self._link(target, logits) + _STIFFNESS / 2 * bends @ bends, slope

        straight = np.zeros(len(pieces))
        best = minimize(cost, straight, jac=True, bounds=[(-7, 7)] * len(pieces), tol=1e-6)
        return np.exp(best.x) if best.fun < cost(straight)[0] - _LEAST_GAIN else None

    def _softened(self, outcomes: Outcomes) -> tuple[NDArray, NDArray]:
        """Soften the targets, as Platt does, so that a faultless record is not certainty."""
        target, scores = outcomes.pairs()
        doubt = 1 / (min(_in_rows(outcomes.weight).sum(), max(len(target), MEMORY)) + 2)
        return target * (1 - doubt) + doubt * self._link.mean(0 * scores), scores

    def probabilities(self, scores: Array, calibration: Calibration) -> Array:
        return self._link.mean(self._logits(scores, calibration.slopes) * calibration.sharpness)

    def tuned(self, calibration: Calibration) -> Calibration:
        """Fit the temperature by maximum likelihood."""
        (target, scores), weight = self._softened(calibration.outcomes), calibration.outcomes.weight
        if not len(target):
            return calibration
        target, logits = map(np.asfortranarray, (target, self._logits(scores, calibration.slopes)))
        low, high = 0.01, 1000.0
        for _ in range(16):  # The loss is convex in the sharpness, so bisect its slope.
            middle = math.sqrt(low * high)
            slope = weight @ ((self._link.mean(logits * middle) - target) * logits).sum(axis=1)
            low, high = (low, middle) if slope > 0 else (middle, high)
        return replace(calibration, sharpness=math.sqrt(low * high), untuned_rows=0)

    def score(self, y: NDArray, predicted: NDArray, weight: NDArray) -> float:
        return np.average((predicted == y).reshape(len(y), -1).all(axis=1), weights=weight)


def bent(scores: Array, slopes: NDArray | None) -> Array:
    """Map scores along a line that has these slopes between the knots."""
    if slopes is None:
        return scores
    xp, spans = namespace(scores), zip(pairwise(_KNOTS), slopes.tolist(), strict=True)
    first, *others = (xp.clip(scores, *ends) * slope for ends, slope in spans)
    return sum(others, first)


def _in_rows(weight: NDArray) -> NDArray:
    return weight / weight.min(initial=1.0)


def surprise(chances: NDArray) -> NDArray:
    return -np.log(np.maximum(chances, 1e-15))
