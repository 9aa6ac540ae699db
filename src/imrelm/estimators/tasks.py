"""What classifiers and regressors each add."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score

from imrelm.data.checks import as_labels
from imrelm.errors import InputError
from imrelm.estimators.base import BaseELM
from imrelm.model.prediction import Prediction
from imrelm.settings import Settings
from imrelm.sources.dask import computed, gathered, is_dask, narrowed
from imrelm.sources.python import check_index, checked_targets, checked_weights, target_names
from imrelm.tasks.classification import Classification, Multilabel
from imrelm.tasks.regression import Regression
from imrelm.tasks.task import Task
from imrelm.workflow.updating import Accept


class _Scoring:
    """Replaces scikit-learn's `score` by one that takes y and weights as `fit` does."""

    def score(self: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return a classifier's accuracy, or a regressor's coefficient of determination.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.

        Returns
        -------
        float
            The weighted share of rows whose labels are all right, or R² averaged over the outputs.
        """
        encoder, task = self._model.encoder, self._model.task
        if is_dask(X):
            X = narrowed(X, encoder.schema, encoder.unused)
            beside = {"y": y, "sample_weight": sample_weight}
            predicted, y, weight = gathered(self.predict, X, beside)
        else:
            y, weight = computed(y), computed(sample_weight)
            check_index("y", y, X)
            check_index("sample_weight", weight, X)
            predicted = self.predict(X)
        weight = None if weight is None else checked_weights(weight, len(predicted), 0)
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(checked_targets(y, task, len(predicted)), predicted, sample_weight=weight)


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(_Scoring, ClassifierMixin, BaseELM):
    """A classifier of any method."""

    class_weight: str | dict | None = Settings.class_weight

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        accept_unfamiliar: bool = False,
    ) -> Self:
        """Learn more rows. If that fails, the model is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        classes : array-like of shape (n_classes,), default=None
            In a first call, the classes that are still to come.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.
        accept_unfamiliar : bool, default=False
            Whether to learn rows that look like faults: inputs that jump far outside their range
            or are stuck, and outlying targets. By default they are left out, with a warning.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._partial_fit(X, y, sample_weight, classes, Accept.of(False, accept_unfamiliar))

    def predict_proba(self, X: Any) -> NDArray:
        """Return calibrated class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`, or of the labels in a multilabel y.
        """
        return self._predicted(X, Prediction.probabilities)

    def decision_function(self, X: Any) -> NDArray:
        """Return a score for each class or label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores. Two classes share one, which is positive for the second.
        """
        return self._predicted(X, Prediction.decision)

    @property
    def classes_(self) -> NDArray:
        """The class labels, or the labels' positions for a multilabel y."""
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
        known = np.asarray(() if classes is None else classes)
        return Classification(names, as_labels(known, "classes", 0))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(_Scoring, MultiOutputMixin, RegressorMixin, BaseELM):
    """A regressor of any method."""

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        accept_wild: bool = False,
        accept_unfamiliar: bool = False,
    ) -> Self:
        """Learn more rows. If that fails, the model is left as it was.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.
        accept_wild : bool, default=False
            Whether to learn outliers: targets far outside the range seen so far. By default they
            are left out, with a warning.
        accept_unfamiliar : bool, default=False
            Whether to learn rows that look like faults: inputs that jump far outside their range
            or are stuck, and outlying targets. By default they are left out, with a warning.

        Returns
        -------
        self
            The fitted estimator.
        """
        accept = Accept.of(accept_wild, accept_unfamiliar)
        return self._partial_fit(X, y, sample_weight, None, accept)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[NDArray, NDArray]:
        """Return conformal prediction intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.
        coverage : float, default=0.9
            The share of targets that the intervals should hold, between 0 and 1.

        Returns
        -------
        low, high : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The ends of each interval.
        """
        ends = self._predicted(X, lambda answer: np.stack(answer.interval(coverage), axis=1))
        return ends[:, 0], ends[:, 1]

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> NDArray:
        """Return quantiles of each row's target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.
        quantiles : array-like of shape (n_quantiles,)
            The probabilities, each between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
            The quantiles, which never cross.
        """
        if not (shares := np.ravel(quantiles).tolist()):
            raise InputError("Give at least one quantile, such as [0.1, 0.5, 0.9].")
        return self._predicted(X, lambda answer: answer.quantiles(shares))

    def _task(self, y: Any, classes: ArrayLike | None) -> Task:
        return Regression(*target_names(y))
