"""What classifiers and regressors each add."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score

from imrelm.errors import InputError
from imrelm.estimators.base import BaseELM
from imrelm.estimators.parameters import with_parameters
from imrelm.model.prediction import Prediction
from imrelm.settings import Settings
from imrelm.sources.dask import gathered, is_dask, narrowed
from imrelm.sources.python import check_index, checked_targets, target_names, target_order
from imrelm.tasks.classification import Classification
from imrelm.tasks.multilabel import Multilabel
from imrelm.tasks.regression import Regression
from imrelm.tasks.task import Task


@with_parameters
class Classifier(ClassifierMixin, BaseELM):
    class_weight: str | dict | None = Settings.class_weight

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
        return self._predicted(X, Prediction.probabilities)

    def decision_function(self, X: Any) -> NDArray:
        """Return a score for each class or label. Two classes share one, for the second."""
        return self._predicted(X, Prediction.decision)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy."""
        return _score(self, accuracy_score, X, y, sample_weight)

    @property
    def classes_(self) -> NDArray:
        task = self._model.task
        return np.arange(task.width) if task.labels is None else task.labels

    def _task(self, y: Any, classes: ArrayLike | None) -> Task:
        (names, flat), dtype = target_names(y), getattr(y, "dtype", None)
        if len(names) > 1:
            plain = dtype.name if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else "int64"
            return Multilabel(names, plain)
        if not flat:
            message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        return Classification(names, np.asarray(() if classes is None else classes))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, BaseELM):
    def partial_fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, *, accept_wild: bool = False
    ) -> Self:
        """Learn more rows. Those with targets far from all others need `accept_wild`."""
        return self._partial_fit(X, y, sample_weight, None, accept_wild)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[NDArray, NDArray]:
        """Return the low and high ends of conformal intervals that hold that share of targets."""
        ends = self._predicted(X, lambda answer: np.stack(answer.interval(coverage), axis=1))
        return ends[:, 0], ends[:, 1]

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> NDArray:
        """Return quantiles of each row's target, which never cross, along the last axis."""
        if not (shares := np.ravel(quantiles).tolist()):
            raise InputError("Give at least one quantile, such as [0.1, 0.5, 0.9].")
        return self._predicted(X, lambda answer: answer.quantiles(shares))

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return R²."""
        return _score(self, r2_score, X, y, sample_weight)

    def _task(self, y: Any, classes: ArrayLike | None) -> Task:
        return Regression(*target_names(y))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _score(estimator: BaseELM, metric: Callable[..., float], X: Any, y: Any, weight: Any) -> float:
    encoder, task = estimator._model.encoder, estimator._model.task
    if is_dask(X):
        X, order = narrowed(X, encoder.schema, encoder.unused), target_order(y, task)
        predicted, y, weight = gathered(estimator.predict, X, [y, weight])
        y = y[..., order]
    else:
        check_index("y", y, X)
        predicted = estimator.predict(X)
    return metric(checked_targets(y, task, len(predicted)), predicted, sample_weight=weight)
