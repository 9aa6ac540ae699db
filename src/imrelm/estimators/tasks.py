"""What classifiers and regressors each add."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from imrelm.estimators.base import BaseELM
from imrelm.model.targets import Classes


class Classifier(ClassifierMixin, BaseELM):
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows. A first call may name, in `classes`, classes that are still to come."""
        return self._partial_fit(X, y, sample_weight, classes)

    def predict_proba(self, X: Any) -> NDArray:
        """Return a calibrated probability for each class, or for each label of a multilabel y."""
        return self._predicted(X, self._model.probabilities)

    def decision_function(self, X: Any) -> NDArray:
        """Return a score for each class or label. Two classes share one, for the second."""
        decision = self._model.targets.output_map()
        binary = isinstance(self._model.targets, Classes) and len(self.classes_) == 2
        return self._predicted(X, lambda scores: decision(scores)[:, 0 if binary else slice(None)])

    @property
    def classes_(self) -> NDArray:
        targets = self._model.targets
        return targets.classes if isinstance(targets, Classes) else np.arange(targets.width)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, BaseELM):
    def partial_fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn more rows."""
        return self._partial_fit(X, y, sample_weight, None)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[NDArray, NDArray]:
        """Return the low and high ends of conformal intervals that hold that share of targets."""
        half_width = self._model.half_width(coverage)
        centre = self.predict(X)
        return centre - half_width, centre + half_width

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
