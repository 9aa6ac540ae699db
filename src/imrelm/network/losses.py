"""Losses with a link function, as in generalised linear models.

A score s, the linear predictor, stands for the expected target μ = mean(s). With r the loss's
negative gradient in s and h its curvature, a Newton step is the ridge fit of r/h with weights h.
That is iteratively reweighted least squares (McCullagh and Nelder, 1989).
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace
from imrelm.records import stored

_MOST_SCORE = 30.0  # No exponential of a score within this bound overflows, even in float32.


class Loss(ABC):
    name: ClassVar[str]
    linked: ClassVar[bool] = True  # False if the score is the expected target itself.
    dispersed: ClassVar[bool] = True  # Whether the noise has a scale that μ does not settle.
    power: ClassVar[int] = 0  # Under a log link, the variance grows as this power of μ.

    @abstractmethod
    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        """Return each row's cost. Its gradient is −r."""

    @abstractmethod
    def mean(self, scores: Array) -> Array: ...

    @abstractmethod
    def link(self, mean: NDArray) -> NDArray: ...

    @abstractmethod
    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        """Return r, and h for each score."""

    def working(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        """Return the working residual, damped so that a full step is safe, and row weights."""
        residual, curvature = self.newton(target, scores)
        return residual / curvature, curvature.mean(axis=1)

    def stepped(self, scores: Array, step: Array) -> Array:
        """Move scores by a fit of the working residual."""
        return scores + step

    def refusal(self, least: float) -> str | None:
        """Say why targets that go down to `least` cannot be learnt, if they cannot."""
        return None

    def narrowed(self, target: NDArray) -> tuple["Loss", NDArray, NDArray]:
        """Return the same problem in the fewest scores, and the matrix that widens them again."""
        return self, target, np.eye(target.shape[1])


@stored("squared error")
class SquaredError(Loss):
    name = "squared_error"
    linked = False

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        return np.square(target - scores).sum(axis=1) / 2

    def mean(self, scores: Array) -> Array:
        return scores

    def link(self, mean: NDArray) -> NDArray:
        return mean

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        return target - scores, np.ones_like(scores)


@stored("logistic")
class Logistic(Loss):
    """Each score is the log odds of its own label."""

    name = "logistic"
    dispersed = False

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        softplus = np.maximum(scores, 0.0) + np.log1p(np.exp(-np.abs(scores)))
        return (softplus - target * scores).sum(axis=1)

    def mean(self, scores: Array) -> Array:
        return namespace(scores).tanh(scores * 0.5) * 0.5 + 0.5

    def link(self, mean: NDArray) -> NDArray:
        mean = np.clip(mean, 1e-6, 1 - 1e-6)
        return np.log(mean / (1 - mean))

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        probabilities = self.mean(scores)
        return target - probabilities, np.maximum(probabilities * (1 - probabilities), 1e-9)

    def working(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        # At a confident score h is nearly 0, and one wrong row would take a huge step. The secant
        # of μ from s = 0 takes its place, as in the quadratic bound of Jaakkola and Jordan (2000).
        probabilities, scores = self.mean(scores), self._centred(scores)
        slope = self.newton(target, 0 * scores)[1].mean(axis=1)
        rise, run = (probabilities - self.mean(0 * scores)) * scores, np.square(scores).sum(axis=1)
        secant = (rise.sum(axis=1) + 1e-9 * slope) / (run + 1e-9)
        return (target - probabilities) / secant[:, None], secant

    def _centred(self, scores: NDArray) -> NDArray:
        return scores


@stored("softmax")
class Softmax(Logistic):
    """The scores are the logs of the classes' probabilities, up to a constant."""

    name = "softmax"

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        return -(target * np.log(np.maximum(self.mean(scores), 1e-300))).sum(axis=1)

    def mean(self, scores: Array) -> Array:
        xp = namespace(scores)
        odds = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
        return odds / xp.sum(odds, axis=1, keepdims=True)

    def link(self, mean: NDArray) -> NDArray:
        return np.log(np.maximum(mean, 1e-6))

    def narrowed(self, target: NDArray) -> tuple[Loss, NDArray, NDArray]:
        if target.shape[1] != 2:
            return super().narrowed(target)
        return Logistic(), target[:, 1:], np.array([[-0.5, 0.5]])

    def _centred(self, scores: NDArray) -> NDArray:
        return scores - scores.mean(axis=1, keepdims=True)


@stored("poisson")
class Poisson(Loss):
    """For counts and rates: the score is log μ, and the variance grows as μ."""

    name = "poisson"
    power = 1

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        mean = self.mean(scores)
        return (target * np.log(np.maximum(target, 1e-300) / mean) + mean - target).sum(axis=1)

    def mean(self, scores: Array) -> Array:
        xp = namespace(scores)
        return xp.exp(xp.clip(scores, -_MOST_SCORE, _MOST_SCORE))

    def link(self, mean: NDArray) -> NDArray:
        return np.log(np.maximum(mean, 1e-6))

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        mean = self.mean(scores)
        return target - mean, mean

    def stepped(self, scores: Array, step: Array) -> Array:
        # The step is y/μ − 1. Added to the score, it would overshoot a large change of level.
        xp = namespace(scores)
        return scores + xp.log(xp.clip(step + 1.0, 0.01, None))

    def refusal(self, least: float) -> str | None:
        reason = "the poisson loss takes nothing below 0. Mend those rows, or use squared_error."
        return reason if least < 0 else None


@stored("gamma")
class Gamma(Poisson):
    """For positive amounts: the score is log μ, and the variance grows as μ²."""

    name = "gamma"
    power = 2

    def __call__(self, target: NDArray, scores: NDArray) -> NDArray:
        ratio = target / self.mean(scores)
        return (ratio - np.log(ratio) - 1).sum(axis=1)

    def newton(self, target: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
        return target / self.mean(scores) - 1, np.ones_like(scores)  # h is its expected value.

    def refusal(self, least: float) -> str | None:
        reason = "the gamma loss takes only values above 0. Mend those rows, or use poisson for 0."
        return reason if least <= 0 else None


LOSSES = {loss.name: loss for loss in (SquaredError(), Poisson(), Gamma())}  # For regression.
