"""An estimator that reads a plant's past."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from imrelm.data.cells import Schema
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, listing, warn
from imrelm.estimators.base import BaseELM, Check
from imrelm.model.model import Model
from imrelm.reading.frames import FrameTable, is_frame
from imrelm.reading.options import ReadOptions
from imrelm.series.frames import as_sheet, dated_index, lined, parted, with_time
from imrelm.series.plant import Plant, Sheet, read_sheet
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Series, Timing, check_time
from imrelm.settings import plain
from imrelm.sources.arrays import Inputs
from imrelm.sources.dask import is_dask
from imrelm.sources.python import Columns, target_names
from imrelm.sources.source import Layout
from imrelm.workflow import fitting
from imrelm.workflow.updating import update

_FITTED = "n_layers_", "history_", "classes_"


def _answer(name: str) -> Any:
    """Offer a method of the wrapped estimator, on rows that have been given their past."""

    def method(self: "SoftSensor", X: Any, *arguments: Any, y: Any = None, **options: Any) -> Any:
        return getattr(self._fitted, name)(self._inputs(X, y), *arguments, **options)

    method.__name__ = name
    method.__doc__ = f"Return the estimator's `{name}`. `y` is as in `predict`."
    return available_if(lambda self: hasattr(self.estimator, name))(method)


class SoftSensor(MetaEstimatorMixin, BaseEstimator):
    """Predicts from each row of a plant and from the rows before it.

    Parameters
    ----------
    estimator : one of imrelm's estimators
    time : default=None
        The column of X with each row's time, as dates or numbers. Without it, a pandas index of
        dates is the time, and otherwise rows are evenly spaced, oldest first.
    lags : default="auto"
        How many steps of each input's past to read, or 'auto' to choose that on later rows.
    lab_delay : default=None
        How late results arrive, in steps or as in '2h'. If set, earlier results are inputs too.
    """

    def __init__(
        self,
        estimator: BaseELM,
        time: str | int | None = None,
        lags: int | str = "auto",
        lab_delay: Any = None,
    ) -> None:
        self.estimator, self.time, self.lags, self.lab_delay = estimator, time, lags, lab_delay

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows that have a result. All rows serve as history.

        y has an entry for each row of X, with NaN where there is no result. Or it is a lab's
        table, with the time and the targets, which is joined to X by time.
        """
        if not isinstance(self.estimator, BaseELM):
            kind = type(self.estimator).__name__
            raise TypeError(f"SoftSensor wraps one of imrelm's estimators, not {kind}.")
        if y is None:
            raise InputError("SoftSensor requires y to be passed, but the target y is None.")
        estimator = clone(self.estimator)
        settings, asked = estimator._settings(), plain(self.time)
        asked = dated_index(X) if asked is None else asked
        X = with_time(_in_memory(X), asked if isinstance(asked, str) else None)
        schema = Columns.of(X, "SoftSensor").schema
        timing = Timing(_column(schema.names, asked), plain(self.lags), _delay(self.lab_delay))
        check_time(schema, timing)
        y, times = parted(X, y, schema, timing.time)
        task = estimator._task(y, None)
        if schema.named:  # A table that holds its results too must not be given them as inputs.
            schema = _without(schema, target_names(y)[0])
        inputs = Columns(schema, "SoftSensor").read(X)
        sheet = as_sheet(X, y, times, sample_weight, task)
        plant = Plant.first("X", schema, timing, lined(inputs), sheet)
        seen = inputs.match.seen if inputs.match else {}
        source = SeriesSource.of(Layout(schema, task, seen=seen), plant)
        _warn_of(plant)
        estimator._fitted = fitting.fit(settings, source, estimator._progress())
        self.estimator_ = estimator
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        bias_only: bool = False,
        accept_wild: bool = False,
    ) -> Self:
        """Learn the results that are new, or with `bias_only` just their mean error.

        The last rows of earlier calls serve as history. A first call is a `fit`.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        model, plant = self._model, self._plant(X, y, sample_weight, goes_on=True)
        source = SeriesSource.of(Layout(plant.series.schema, model.task), plant, only_new=True)
        model = self.estimator._with_settings(model, ordered=True)
        _warn_of(plant)
        progress = self.estimator._progress()
        self._fitted._fitted = update(model, source, progress, accept_wild, bias_only)
        return self

    def predict(self, X: Any, y: Any = None) -> NDArray:
        """Return a prediction for each row, in X's order.

        With `lab_delay`, `y` gives the results as in `fit`, unless X has the target's column. Each
        row sees only those that had arrived by its time.
        """
        return self._fitted.predict(self._inputs(X, y))

    predict_interval, predict_quantiles = _answer("predict_interval"), _answer("predict_quantiles")
    predict_proba, decision_function = _answer("predict_proba"), _answer("decision_function")
    staged_predict, encode = _answer("staged_predict"), _answer("encode")

    def check(self, X: Any, *, y: Any = None) -> Check:
        """Return the estimator's `check`. `y` is as in `predict`."""
        novelty, column = self._fitted.check(self._inputs(X, y))
        if (schema := self._answered).labels and schema.named:
            labels = dict(zip(schema.names, schema.labelled, strict=True))
            column = np.array([labels[name] for name in column], dtype=object)
        return Check(novelty, column)

    def explain(self, X: Any, *, y: Any = None) -> tuple[Any, NDArray]:
        """Return the estimator's `explain`. `y` is as in `predict`."""
        base, contributions = self._fitted.explain(self._inputs(X, y))
        return base, self._answered.by_label(contributions, 1)

    def short_history(self, X: Any, y: Any = None) -> NDArray:
        """Mark the rows that lack some of the past that the model reads."""
        blocks = self._plant(X, y if self._series.targets else None).blocks()
        return np.concatenate([np.zeros(0, dtype=bool), *(short for _, short in blocks)])

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return R² or the accuracy, on the rows that have a result."""
        model, plant = self._model, self._plant(X, y, sample_weight)
        source = SeriesSource.of(Layout(plant.series.schema, model.task), plant)
        predicted = np.concatenate([model.predict(rows.cells).values() for rows in source.read()])
        metric = r2_score if model.task.has_intervals else accuracy_score
        return metric(source.results.y, predicted, sample_weight=source.results.weight)

    @property
    def lags_(self) -> int:
        """How many steps of history a row needs."""
        return self._series.reach

    @property
    def n_features_in_(self) -> int:
        return len(self._series.schema.labels or self._series.schema.names)

    @property
    def feature_names_in_(self) -> NDArray:
        schema = self._series.schema
        if not schema.named:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return np.array(schema.labels or schema.names, dtype=object)

    def __getattr__(self, name: str) -> Any:
        if name == "feature_importances_":
            return self._answered.by_label(getattr(self._fitted, name))
        if name in _FITTED:
            return getattr(self._fitted, name)
        raise AttributeError(f"This SoftSensor has no attribute {name!r}.")

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.input_tags.sparse = False
        return tags

    @classmethod
    def _around(cls, fitted: BaseELM) -> "SoftSensor":
        assert fitted._model.series
        timing = fitted._model.series.timing
        sensor = cls(clone(fitted), timing.time, timing.lags, timing.lab_delay)
        sensor.estimator_ = fitted
        return sensor

    @property
    def _fitted(self) -> BaseELM:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This SoftSensor is not fitted yet. Call fit first.")
        return self.estimator_

    @property
    def _model(self) -> Model:
        return self._fitted._model

    @property
    def _series(self) -> Series:
        assert self._model.series
        return self._model.series

    @property
    def _answered(self) -> Schema:
        """The columns that answers speak of: those of X, and then the earlier results."""
        schema, names = self._series.schema, self._series.names
        labels = schema.labels and (*schema.labels, *names[len(schema.names) :])
        return replace(schema, names=names, labels=labels)

    def _plant(self, X: Any, y: Any, weight: Any = None, goes_on: bool = False) -> Plant:
        model, series = self._model, self._series
        schema, time = series.schema, series.timing.time
        X = with_time(_in_memory(X), time)
        inputs = Columns(schema, "SoftSensor", model.spare, model.gap_marks).read(X, least_rows=0)
        sheet = Sheet.empty(model.task)
        if y is not None:
            sheet = as_sheet(X, *parted(X, y, schema, time), weight, model.task, model.gap_marks)
        elif series.targets and is_frame(X):
            table = FrameTable(X, ReadOptions(na=model.gap_marks, dialect=schema.dialect))
            if table.has(series.targets):
                sheet = read_sheet(table, model.task, map(table.find, series.targets))
        if series.targets and not sheet.name:
            warn(f"This model uses earlier results of {listing(series.targets)}. Pass them as y.")
        return Plant.later("X", series, lined(inputs), sheet, goes_on)

    def _inputs(self, X: Any, y: Any) -> Inputs:
        plant = self._plant(X, y if self._series.targets else None)
        return Inputs(lambda: (cells for cells, _ in plant.blocks()), len(plant.timeline))


def _in_memory(X: Any) -> Any:
    if is_dask(X):
        raise InputError("SoftSensor takes rows in memory. For a large file, use imrelm fit.")
    return X


def _without(schema: Schema, targets: tuple[str, ...]) -> Schema:
    """Drop each target's column, whatever its case unless one is spelt exactly so."""
    keys = {name_key(name) for name in targets if name not in schema.names}
    gone = {*targets, *(name for name in schema.names if name_key(name) in keys)}
    kinds = {n: k for n, k in zip(schema.names, schema.kinds, strict=True) if n not in gone}
    labels = tuple(label for label in schema.labels if label.strip() not in gone)
    return replace(schema, names=tuple(kinds), kinds=tuple(kinds.values()), labels=labels)


def _column(names: tuple[str, ...], asked: Any) -> str | None:
    if asked is None:
        return None
    if isinstance(asked, int) and -len(names) <= asked < len(names):
        return names[asked]
    alike = [name for name in names if name_key(name) == name_key(str(asked))]
    if asked not in alike and len(alike) != 1:
        raise InputError(f"X has no time column {asked!r}. Its columns are {listing(names)}.")
    return asked if asked in alike else alike[0]


def _delay(asked: Any) -> Any:
    asked = asked.astype("m8[us]").item() if isinstance(asked, np.timedelta64) else plain(asked)
    return f"{asked.total_seconds():f}s" if hasattr(asked, "total_seconds") else asked


def _warn_of(plant: Plant) -> None:
    for text in plant.notes:
        warn(text)
