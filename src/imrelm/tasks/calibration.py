"""The calibration set: a model's errors on rows that it had not learnt when it predicted them.

Conformal intervals (`trust.conformal`) and probabilities (`tasks.probabilities`) come from it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from numpy.typing import NDArray

from imrelm.errors import InputError, Remedy
from imrelm.linalg.arrays import Aligned, Array
from imrelm.network.error_scales import ErrorScales
from imrelm.network.losses import Loss
from imrelm.records import stored

MEMORY = (
    2000  # Rows kept. More would steady the tails, but enlarge the file and follow drift later.
)
_RETUNE_AFTER = 50  # Rows. One more row hardly moves the temperature.
_UNTUNED = 4.0  # Without rows to tune on: the logistic function's slope at a half is a quarter.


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
