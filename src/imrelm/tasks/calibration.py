"""The calibration set: a model's errors on rows that it had not learnt when it predicted them.

Probabilities are fitted to it here, and conformal intervals in `trust.conformal`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError, Remedy
from imrelm.linalg.arrays import Aligned, Array, namespace
from imrelm.network.error_scales import ErrorScales
from imrelm.network.losses import Loss
from imrelm.records import stored

MEMORY = 2000  # Rows kept. More would steady the tails, but enlarge the file and lag behind drift.
_RETUNE_AFTER = 50  # Rows. One more row hardly moves the temperature.
_UNTUNED = 4.0  # Without rows to tune on: the logistic function's slope at a half is a quarter.

# For the piecewise linear g of `TemperatureScaling`.
_KNOTS = -1e9, 0.0, 0.003, 0.01, 0.03, 0.1, 0.3, 1e9  # Dense near 0, where log odds curve most.
_SMOOTHING = 0.5  # The penalty on changes in g's log slope. Less would let g follow noise.
_LEAST_GAIN = 3.0  # The log likelihood by which g must beat a line, so that luck seldom does.
_LEAST_ROWS = 200  # Fewer cannot settle seven slopes.
_MOST_ROWS = 10_000  # Heavy weights count for no more, or they would drown the penalty.
_MOST_SCORES = 50_000  # Rows times classes. More would slow a fit for the sake of eight numbers.


@stored("outcomes")
class Outcomes(Aligned):
    """The rows of a calibration set."""

    residual: NDArray
    weight: NDArray
    target: NDArray | None  # Intervals do without it.
    sides: NDArray | None = None  # The lower and upper scale of each row's error, out of fold.

    @cached_property
    def intervals(self) -> dict[float, tuple[NDArray, NDArray]]:
        """The last conformal interval, by its coverage. A live sensor asks for it at every row."""
        return {}

    def pairs(self) -> tuple[NDArray, NDArray]:
        """Return the targets and their fitted values, or no rows if the targets were not kept."""
        target = self.residual[:0] if self.target is None else self.target
        return target, target - self.residual[: len(target)]


@stored("calibration")
class Calibration:
    """A calibration set, and what was fitted to it."""

    outcomes: Outcomes
    sharpness: float = _UNTUNED  # The inverse temperature.
    untuned_rows: int = 0  # Those that came since the temperature was fitted.
    spread: ErrorScales | None = None  # Predicts each error's scale. Without it, all have one.
    slopes: NDArray | None = None  # Of a piecewise linear map from class scores to logits.

    def followed(self, new: Outcomes, memory: int, tune: Callable) -> "Calibration":
        """Add the newest rows, keep the last `memory`, and tune again when that is due."""
        outcomes = Outcomes.join([self.outcomes, new])[-memory:]
        result = replace(self, outcomes=outcomes, untuned_rows=self.untuned_rows + len(new))
        due = result.untuned_rows >= min(_RETUNE_AFTER, len(self.outcomes))
        return tune(result) if due else result


@dataclass(frozen=True)
class Calibrator:
    """Makes and reads a task's `Calibration`. A regression needs only the residuals."""

    loss: Loss  # Residuals are taken from the mean that this gives the scores.

    def residual(self, target: NDArray, scores: NDArray) -> NDArray:
        return target - self.loss.mean(scores)

    def remembered(self, outcomes: Outcomes) -> tuple[NDArray, NDArray]:
        """Return the targets and scores that gave the residuals."""
        target, mean = outcomes.pairs()
        return target, self.loss.link(mean)

    def fit(self, outcomes: Outcomes) -> Calibration:
        return Calibration(outcomes)

    def tuned(self, calibration: Calibration) -> Calibration:
        """Refit what is cheap enough to follow updates."""
        return calibration

    def probabilities(self, scores: Array, calibration: Calibration) -> Array:
        remedy = Remedy("It has predict_interval.", "--proba is for classifiers; use --interval.")
        raise InputError("A regression model gives no probabilities.", remedy)


@dataclass(frozen=True)
class TemperatureScaling(Calibrator):
    """Probabilities from class scores, by temperature scaling (Guo et al., 2017).

    p = σ(g(scores) / T), where σ is the softmax or the logistic function. T, and the rising
    piecewise linear g, are fitted by maximum likelihood. Neither changes which class is likeliest.
    """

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
