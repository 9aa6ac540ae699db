"""Probabilities from class scores, by temperature scaling (Guo et al., 2017).

p = σ(g(scores) / T), where σ is the softmax or the logistic function. T, and the rising piecewise
linear g, are fitted by maximum likelihood on the calibration set. Neither changes which class is
likeliest.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace
from imrelm.network.losses import Loss
from imrelm.tasks.calibration import MEMORY, Calibration, Calibrator, Outcomes

_KNOTS = -1e9, 0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1e9  # Dense near 0, where log odds curve most.
_SMOOTHING = 0.5  # The penalty on changes in g's log slope. Less would let g follow noise.
_LEAST_GAIN = 3.0  # The log likelihood by which g must beat a line, so that luck seldom does.
_LEAST_ROWS = 200  # Fewer cannot settle seven slopes.
_MOST_ROWS = 10_000  # Heavy weights count for no more, or they would drown the penalty.
_MOST_SCORES = 50_000  # Rows times classes. More would slow a fit for the sake of eight numbers.


@dataclass(frozen=True)
class TemperatureScaling(Calibrator):
    link: Loss  # Its mean is σ, and its value the negative log likelihood.
    of_logits: bool  # Whether the scores were learnt through σ, rather than by least squares.
    binary: bool  # Whether each score stands for a label that a row has or lacks.

    def probabilities(self, scores: Array, calibration: Calibration) -> Array:
        return self.link.mean(self._logits(scores, calibration.slopes) * calibration.sharpness)

    def fit(self, outcomes: Outcomes) -> Calibration:
        if self.of_logits:
            return Calibration(outcomes, 1.0)
        few = outcomes[:: 1 + outcomes.residual.size // _MOST_SCORES]
        plain = self.tuned(Calibration(few))
        slopes = self._slopes(plain) if len(few) >= _LEAST_ROWS else None
        return Calibration(outcomes, plain.sharpness, slopes=slopes)

    def tuned(self, calibration: Calibration) -> Calibration:
        """Fit the temperature. The loss is convex in 1/T, so bisection finds its slope's zero."""
        (target, scores), weight = self._smoothed(calibration.outcomes), calibration.outcomes.weight
        if not len(target):
            return calibration
        target, logits = map(np.asfortranarray, (target, self._logits(scores, calibration.slopes)))
        low, high = 0.01, 1000.0
        for _ in range(16):
            middle = math.sqrt(low * high)
            slope = weight @ ((self.link.mean(logits * middle) - target) * logits).sum(axis=1)
            low, high = (low, middle) if slope > 0 else (middle, high)
        return replace(calibration, sharpness=math.sqrt(low * high), untuned_rows=0)

    def _logits(self, scores: Array, slopes: NDArray | None) -> Array:
        logits = _piecewise_linear(scores, slopes)
        if self.binary and not self.of_logits:
            # Fitted on 0 and 1, the score of lacking a label is 1 less that of having it.
            return logits - _piecewise_linear(scores * -1.0 + 1.0, slopes)
        return logits

    def _slopes(self, plain: Calibration) -> NDArray | None:
        """Fit the slopes of g, or return None unless it clearly beats a straight line.

        Least squares makes a rare class's score its probability, which is far from its log odds.
        """
        from scipy.optimize import minimize

        (target, scores), weight = self._smoothed(plain.outcomes), _in_rows(plain.outcomes.weight)
        weight = weight * min(1.0, _MOST_ROWS / weight.sum())
        pieces = np.array([self._logits(scores, one).T for one in np.eye(len(_KNOTS) - 1)])
        pieces, target = pieces * plain.sharpness, np.asfortranarray(target)

        def cost(logs: NDArray) -> tuple[float, NDArray]:
            logits, bends = np.tensordot(np.exp(logs), pieces, 1).T, np.diff(logs)
            by_slope = np.tensordot(pieces, (self.link.mean(logits) - target).T * weight, 2)
            gradient = by_slope * np.exp(logs) - _SMOOTHING * np.diff(bends, prepend=0, append=0)
            return weight @ self.link(target, logits) + _SMOOTHING / 2 * bends @ bends, gradient

        straight = np.zeros(len(pieces))
        best = minimize(cost, straight, jac=True, bounds=[(-7, 7)] * len(pieces), tol=1e-6)
        return np.exp(best.x) if best.fun < cost(straight)[0] - _LEAST_GAIN else None

    def _smoothed(self, outcomes: Outcomes) -> tuple[NDArray, NDArray]:
        """Smooth the labels, after Platt (1999), so that a faultless record is not certainty."""
        target, scores = outcomes.pairs()
        share = 1 / (min(_in_rows(outcomes.weight).sum(), max(len(target), MEMORY)) + 2)
        return target * (1 - share) + share * self.link.mean(0 * scores), scores


def _piecewise_linear(scores: Array, slopes: NDArray | None) -> Array:
    if slopes is None:
        return scores
    xp, spans = namespace(scores), zip(pairwise(_KNOTS), slopes.tolist(), strict=True)
    first, *others = (xp.clip(scores, *ends) * slope for ends, slope in spans)
    return sum(others, first)


def _in_rows(weight: NDArray) -> NDArray:
    """Rescale weights so that the lightest row counts at least once."""
    return weight / weight.min(initial=1.0)
