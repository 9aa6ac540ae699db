"""The soft sensor: a meta-estimator that adds lagged inputs and earlier lab results."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from imrelm.data.cells import Cells, Schema
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.estimators.base import BaseELM, Check, Fitted
from imrelm.model.model import Model
from imrelm.reading.frames import FrameTable, is_frame
from imrelm.reading.options import ReadOptions
from imrelm.series import frames
from imrelm.series.checks import check_time
from imrelm.series.history import next_row
from imrelm.series.lab import read_sheet
from imrelm.series.plant import Plant
from imrelm.series.source import SeriesSource
from imrelm.series.timing import Series, Sheet, Timing
from imrelm.settings import plain
from imrelm.sources.python import Columns, target_names
from imrelm.sources.source import CheckedInputs, Layout
from imrelm.workflow import fitting, stepping
from imrelm.workflow.stepping import Answer
from imrelm.workflow.updating import Accept, start_stream, update


def _if_estimator_has(name: str) -> Any:
    return available_if(lambda sensor: hasattr(sensor.estimator, name))


@dataclass(eq=False, repr=False)
class SoftSensor(MetaEstimatorMixin, Fitted):
    """Predicts a lab's results from a plant's current and past readings.

    It sorts the rows by time, joins the lab's results to them, adds lagged inputs, and validates on
    later rows [1]_.

    Parameters
    ----------
    estimator : one of imrelm's estimators
        The model to fit on the lagged inputs. It is cloned.
    time : str or int, default=None
        The column of X with each row's time, as dates or numbers. Without it, a pandas index of
        dates, periods or durations is the time, and otherwise rows are evenly spaced, oldest first.
    lags : int or "auto", default="auto"
        How many steps of each input's past to read. "auto" chooses by forward validation.
    lab_delay : int, str or timedelta, default=None
        How late results arrive, in steps or as in "2h". If set, earlier results are inputs too.
    group : str or int, default=None
        The column of X, or the level of its index, that tells lines, units or batches apart. Each
        is a series of its own. A lab's table needs this column too.
    hold : str, int or a list of them, default=()
        The columns that are written only when they change. A gap in one takes its last value.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone, whose columns include the lags.
    lags_ : int
        The steps of history that a row needs.
    n_layers_ : int
        The number of hidden layers kept.
    history_ : list of dict
        For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`.
    classes_ : ndarray of shape (n_classes,)
        The class labels, for a classifier.
    feature_importances_ : ndarray
        For a guided model, each column's importance, summed over its lags.
    n_features_in_ : int
        The number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had names.

    References
    ----------
    .. [1] L. Fortuna, S. Graziani, A. Rizzo and M. G. Xibilia, "Soft Sensors for Monitoring and
       Control of Industrial Processes", Springer, 2007.

    Examples
    --------
    >>> import numpy as np
    >>> from imrelm import RELMRegressor, SoftSensor
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> y = np.roll(X[:, 0], 2)  # A dead time of two steps.
    >>> sensor = SoftSensor(RELMRegressor(n_hidden=50, random_state=0), lags=3)
    >>> sensor.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.8
    True
    """

    estimator: BaseELM
    time: str | int | None = None
    lags: int | str = "auto"
    lab_delay: Any = None
    group: str | int | None = None
    hold: str | int | Sequence[str | int] = ()

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on the rows that have a result. All rows serve as history.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), or a frame
            An entry for each row of X, with NaN where there is no result. Or the lab's table, with
            the time and the targets, which is joined to X by time.
        sample_weight : array-like, default=None
            A non-negative weight for each row of y.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._start(X, y, sample_weight, fitting.fit)

    def _start(self, X: Any, y: Any, sample_weight: Any, fit: Callable[..., Model]) -> Self:
        if not isinstance(self.estimator, BaseELM):
            kind = type(self.estimator).__name__
            raise TypeError(f"SoftSensor wraps one of imrelm's estimators, not {kind}.")
        if y is None:
            raise InputError("SoftSensor requires y to be passed, but the target y is None.")
        estimator = clone(self.estimator)
        settings, time, group = estimator._settings(), plain(self.time), plain(self.group)
        time = frames.dated_index(X) if time is None else time
        frames.check_levels(X, time, group)
        X = frames.with_index(X, time, group)
        schema = Columns.of(X, "SoftSensor").schema
        time, group = _column(schema.names, time, "time"), _column(schema.names, group, "group")
        hold = tuple(dict.fromkeys(str(_column(schema.names, n, "held")) for n in _each(self.hold)))
        timing = Timing(time, plain(self.lags), _delay(self.lab_delay), group, hold)
        schema = _with_category(schema, group) if group else schema
        check_time(schema, timing)
        y, times = frames.targets_and_times(X, y, Series.blank(timing, schema))
        task = estimator._task(y, None)
        if schema.named:  # A table that holds its results too must not be given them as inputs.
            schema = _without(schema, target_names(y)[0])
        if gone := [name for name in (group, *hold) if name and name not in schema.names]:
            raise InputError(f"{gone[0]!r} is a target, so it can be neither held nor the group.")
        inputs = Columns(schema, "SoftSensor").read(X)
        sheet = frames.as_sheet(X, y, times, sample_weight, task)
        plant = Plant.first("X", Series.blank(timing, schema), frames.numbered(inputs), sheet)
        source = SeriesSource.of(Layout(schema, task, seen=inputs.seen), plant)
        for note in plant.notes:
            warn(note, "series")
        estimator._fitted = fit(settings, source, estimator._progress())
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
        accept_unfamiliar: bool = False,
    ) -> Self:
        """Learn the results that are new, and reach the predictions that `step` would.

        The last rows of earlier calls serve as history. A first call starts a stream, which is
        fitted again as it grows, until it has 1,000 results.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame
            The lab's results, as in `fit`.
        sample_weight : array-like, default=None
            A non-negative weight for each row of y.
        bias_only : bool, default=False
            Whether only to shift all predictions by their mean error on the new results.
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
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, sample_weight, partial(start_stream, accept=accept))
        model, plant = self._model, self._plant(X, y, sample_weight, continues=True)
        source = SeriesSource.of(Layout(plant.series.schema, model.task), plant, only_new=True)
        model = self.estimator._with_settings(model, ordered=True)
        for note in plant.notes:
            warn(note, "series")
        kind: Literal["offset", "update"] = "offset" if bias_only else "update"
        self._fitted._fitted = update(model, source, self.estimator._progress(), accept, kind)
        return self

    def step(
        self, X: Any, y: Any = None, coverage: float = 0.9, *, accept_unfamiliar: bool = False
    ) -> Answer:
        """Take new readings and the results that have just arrived, and answer the readings.

        The sensor keeps its own history and learns each result. It predicts by a pool of the
        fitted model, the updated one, linear models and bias corrections, weighted by their recent
        errors, and it steers the intervals to their coverage.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), or None
            The new rows, oldest first. NaN marks a reading that is missing.
        y : a frame or a series, or array-like of shape (n_samples,), default=None
            The results that have arrived, each with the time at which its sample was taken: in a
            column, or in a pandas index. Without a time column, a pandas index that counts rows as
            that of X does says which row each belongs to. An array holds the results of X's own
            rows, with NaN for none. No result serves a row before `lab_delay` has passed.
        coverage : float, default=0.9
            The share of results that the intervals should hold.
        accept_unfamiliar : bool, default=False
            Whether to learn rows that look like faults, as in `partial_fit`.

        Returns
        -------
        answer : Answer
            The arrays `prediction`, `low`, `high`, `status` and `reason`, with an entry for each
            row. A status is "good", "suspect" or "bad", and the reason says why it is not good.

        Examples
        --------
        >>> import numpy as np
        >>> from imrelm import RELMRegressor, SoftSensor
        >>> X = np.random.default_rng(0).normal(size=(201, 2))
        >>> y = np.roll(X[:, 0], 1)
        >>> sensor = SoftSensor(RELMRegressor(n_hidden=30, random_state=0), lags=1)
        >>> answer = sensor.fit(X[:200], y[:200]).step(X[200:])
        >>> answer.status[0], bool(abs(answer.prediction[0] - y[200]) < 0.5)
        ('good', True)
        """
        model, series, sheet = self._model, self._series, None
        cells = Cells.of_gaps(series.schema, 0)
        if X is not None:
            X = frames.with_index(X, series.timing.time, series.timing.group)
            cells = Cells.join([*self._read(X, model.spare_in_updates).read()] or [cells])
        y = [y] if np.isscalar(y) or getattr(y, "shape", None) == () else y
        if y is not None and len(y):
            y, times = frames.targets_and_times(X, y, series)
            if series.timing.time is None:
                times = frames.counted_rows(X, y, next_row(series), bool(series.timing.group))
            sheet = frames.as_sheet(X, y, times, None, model.task, model.gap_marks)
            model = self.estimator._with_settings(model, ordered=True)
        accept = Accept.of(False, accept_unfamiliar)
        self._fitted._fitted, answer = stepping.step(model, cells, sheet, coverage, accept)
        return answer

    def predict(self, X: Any, y: Any = None) -> NDArray:
        """Predict for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `fit`. They are read only with `lab_delay`, and are not needed
            if X has the target's column. A row sees only those that had arrived by its time.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in the order of X.
        """
        return self._fitted.predict(self._inputs(X, y))

    @_if_estimator_has("predict_interval")
    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, y: Any = None
    ) -> tuple[NDArray, NDArray]:
        """Return conformal prediction intervals.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        coverage : float, default=0.9
            The share of targets that the intervals should hold, between 0 and 1.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        low, high : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The ends of each interval.
        """
        return self._fitted.predict_interval(self._inputs(X, y), coverage)

    @_if_estimator_has("predict_quantiles")
    def predict_quantiles(self, X: Any, quantiles: ArrayLike, *, y: Any = None) -> NDArray:
        """Return quantiles of each row's target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        quantiles : array-like of shape (n_quantiles,)
            The probabilities, each between 0 and 1.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_quantiles) or (n_samples, n_outputs, n_quantiles)
            The quantiles, which never cross.
        """
        return self._fitted.predict_quantiles(self._inputs(X, y), quantiles)

    @_if_estimator_has("predict_proba")
    def predict_proba(self, X: Any, *, y: Any = None) -> NDArray:
        """Return calibrated class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`, or of the labels in a multilabel y.
        """
        return self._fitted.predict_proba(self._inputs(X, y))

    @_if_estimator_has("decision_function")
    def decision_function(self, X: Any, *, y: Any = None) -> NDArray:
        """Return a score for each class or label.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores. Two classes share one, which is positive for the second.
        """
        return self._fitted.decision_function(self._inputs(X, y))

    def staged_predict(self, X: Any, *, y: Any = None) -> Iterator[NDArray]:
        """Yield the predictions of the network as it stood at each kept depth.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in the order of X.
        """
        return self._fitted.staged_predict(self._inputs(X, y))

    def encode(self, X: Any, *, y: Any = None) -> NDArray:
        """Return the numbers that enter the first layer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_inputs)
            The inputs after scaling, imputing and encoding.
        """
        return self._fitted.encode(self._inputs(X, y))

    def check(self, X: Any, *, y: Any = None) -> Check:
        """Score how unlike the training rows each row is, as a named tuple.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        novelty : ndarray of shape (n_samples,)
            The novelty score. Above 1, the row is unlike the training rows.
        column : ndarray of shape (n_samples,)
            The column that contributes most to it: a name, or a position if the fit had no names.
        """
        novelty, column = self._fitted.check(self._inputs(X, y))
        if (schema := self._answered).labels and schema.named:
            labels = dict(zip(schema.names, schema.labelled, strict=True))
            column = np.array([labels[name] for name in column], dtype=object)
        return Check(novelty, column)

    def explain(self, X: Any, *, y: Any = None) -> tuple[Any, NDArray]:
        """Estimate each column's Shapley value for each prediction.

        With the base, they add up to the prediction, to its log under a log link, or to
        `decision_function`. A column's lags count together. With `lab_delay`, each target adds a
        column for its earlier results.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        base : float or ndarray of shape (n_outputs,)
            The mean output over the background rows.
        contributions : ndarray of shape (n_samples, n_features[, n_outputs])
            What each column adds to the base.
        """
        base, contributions = self._fitted.explain(self._inputs(X, y))
        return base, self._answered.by_label(contributions, 1)

    def gains(self, X: Any, *, y: Any = None) -> NDArray:
        """Estimate each numeric column's steady-state gain at each row.

        That is the change in the prediction for one unit more of the column, throughout its past.
        With `lab_delay`, the earlier results move with the prediction, as they would in the end.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_features[, n_outputs])
            The gains. They are NaN for a gap, and for a column that is no number or is left out.
        """
        return self._fitted.gains(self._inputs(X, y))

    def short_history(self, X: Any, y: Any = None) -> NDArray:
        """Mark the rows that lack some of the past that the model reads.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame, default=None
            The lab's results, as in `predict`.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            True where some history is missing.
        """
        blocks = self._plant(X, y if self._series.targets else None).blocks()
        return np.concatenate([np.zeros(0, dtype=bool), *(short for _, short in blocks)])

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Score the predictions on the rows that have a result.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The plant's readings, in memory.
        y : array-like or frame
            The lab's results, as in `fit`.
        sample_weight : array-like, default=None
            A non-negative weight for each row of y.

        Returns
        -------
        float
            R² for a regressor, or the accuracy for a classifier.
        """
        model, plant = self._model, self._plant(X, y, sample_weight)
        source = SeriesSource.of(Layout(plant.series.schema, model.task), plant)
        predicted = np.concatenate([model.predict(rows.cells).values() for rows in source.read()])
        metric = r2_score if model.task.has_intervals else accuracy_score
        return metric(source.results.y, predicted, sample_weight=source.results.weight)

    @property
    def lags_(self) -> int:
        """How many steps of history a row needs."""
        return self._series.max_lag

    @property
    def nodes_(self) -> str:
        """The kind of the first layer's nodes, if the estimator is RELM or IMRELM."""
        return self._fitted.nodes_

    @property
    def classes_(self) -> NDArray:
        """The class labels, if the estimator is a classifier."""
        return self._fitted.classes_

    @property
    def feature_importances_(self) -> NDArray:
        """Each column's importance, summed over its lags, if the estimator is a guided model."""
        return self._answered.by_label(self._fitted.feature_importances_)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.input_tags.sparse = False
        return tags

    @classmethod
    def _around(cls, fitted: BaseELM) -> "SoftSensor":
        assert fitted._model.series
        sensor = cls(clone(fitted), **vars(fitted._model.series.timing))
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
    def _schema(self) -> Schema:
        return self._series.schema

    @property
    def _answered(self) -> Schema:
        """The columns that answers speak of: those of X, and then the earlier results."""
        schema, names = self._series.schema, self._series.names
        labels = schema.labels and (*schema.labels, *names[len(schema.names) :])
        return replace(schema, names=names, labels=labels)

    def _read(self, X: Any, spare: Collection[str]) -> CheckedInputs:
        columns = Columns(self._series.schema, "SoftSensor", spare, self._model.gap_marks)
        return columns.read(X, least_rows=0)

    def _plant(self, X: Any, y: Any, weight: Any = None, continues: bool = False) -> Plant:
        model, series = self._model, self._series
        X = frames.with_index(X, series.timing.time, series.timing.group)
        inputs = self._read(X, model.spare_in_updates if continues else model.spare)
        sheet = Sheet.empty(model.task)
        if y is not None:
            y, times = frames.targets_and_times(X, y, series)
            sheet = frames.as_sheet(X, y, times, weight, model.task, model.gap_marks)
        elif series.targets and is_frame(X):
            table = FrameTable(X, ReadOptions(na=model.gap_marks, dialect=series.schema.dialect))
            if table.has(series.targets):
                sheet = read_sheet(table, model.task, map(table.find, series.targets))
        plant = Plant.later("X", series, frames.numbered(inputs), sheet, continues)
        return plant if continues else plant.screened(model.task.extent)

    def _inputs(self, X: Any, y: Any) -> CheckedInputs:
        plant = self._plant(X, y if self._series.targets else None)

        def blocks() -> Iterator[Cells]:
            short = 0
            for cells, lacking in plant.blocks():
                short += int(lacking.sum())
                yield cells
            if short == len(plant.timeline) > 0 and short <= max(self.lags_, 1):
                text = "No row has all the history that the sensor reads, so expect large errors."
                remedy = Remedy("Give the rows before them too, or use step, which keeps them.")
                warn(text, "short history", rows=short, remedy=remedy)

        return CheckedInputs(blocks, len(plant.timeline))


def _without(schema: Schema, targets: tuple[str, ...]) -> Schema:
    """Drop each target's column, whatever its case unless one is spelt exactly so."""
    keys = {name_key(name) for name in targets if name not in schema.names}
    gone = {*targets, *(name for name in schema.names if name_key(name) in keys)}
    kinds = {n: k for n, k in zip(schema.names, schema.kinds, strict=True) if n not in gone}
    labels = tuple(label for label in schema.labels if label.strip() not in gone)
    return replace(schema, names=tuple(kinds), kinds=tuple(kinds.values()), labels=labels)


def _with_category(schema: Schema, name: str) -> Schema:
    """Read a column as categories, for lines and batches are often numbered."""
    kinds = list(schema.kinds)
    kinds[schema.names.index(name)] = "category"
    declared = tuple(dict.fromkeys((*schema.declared, name)))
    return replace(schema, kinds=tuple(kinds), declared=declared)


def _each(asked: Any) -> list[Any]:
    several = isinstance(asked, Collection) and not isinstance(asked, str)
    return [plain(name) for name in (asked if several else [asked]) if name is not None]


def _column(names: tuple[str, ...], asked: Any, role: str) -> str | None:
    if asked is None:
        return None
    if isinstance(asked, int) and -len(names) <= asked < len(names):
        return names[asked]
    alike = [name for name in names if name_key(name) == name_key(str(asked))]
    if asked not in alike and len(alike) != 1:
        raise InputError(f"X has no {role} column {asked!r}. Its columns are {listing(names)}.")
    return asked if asked in alike else alike[0]


def _delay(asked: Any) -> Any:
    asked = asked.astype("m8[us]").item() if isinstance(asked, np.timedelta64) else plain(asked)
    return f"{asked.total_seconds():f}s" if hasattr(asked, "total_seconds") else asked
