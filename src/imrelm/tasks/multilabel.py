"""Multilabel classification: a row has (1) or lacks (0) each of several labels."""

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear
from imrelm.network.losses import Logistic
from imrelm.records import stored
from imrelm.tasks.calibration import Calibration
from imrelm.tasks.classification import Labelling
from imrelm.tasks.scoring import MultilabelScorer


@stored("multilabel")
class Multilabel(Labelling):
    dtype: str = "int64"

    name, _link = "multilabel", Logistic()

    @property
    def scorer(self) -> MultilabelScorer:
        return MultilabelScorer(self.names, self.encode)

    @property
    def _even(self) -> float:
        """The score at which a label is as likely as not."""
        return 0.0 if self.loss.linked else 0.5

    def encode(self, y: NDArray) -> NDArray:
        if (wrong := (y != 0) & (y != 1)).any():
            row, column = np.argwhere(wrong)[0]
            raise InputError(
                f"A classifier takes several targets only if each is 0 or 1, but "
                f"{self.names[column]!r} holds {y[row, column]}. Fit one model for each target."
            )
        return y.astype(np.float64)

    def predict(self, scores: Array) -> Array:
        xp, has = namespace(scores), scores > self._even
        return xp.take(np.array([0, 1], self.dtype), xp.astype(has, np.int64), axis=0)

    def output_map(self) -> Linear:
        return Linear(np.eye(self.width), np.full(self.width, -self._even))

    def thresholded(self, scores: NDArray, calibration: Calibration, threshold: float) -> NDArray:
        return (self.calibrator.probabilities(scores, calibration) >= threshold).astype(self.dtype)
