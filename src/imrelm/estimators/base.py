"""What all the estimators share.

An estimator's parameters are its dataclass fields, which gives the constructor that scikit-learn
asks for. Equality and `repr` are left to scikit-learn.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from imrelm.data.cells import Cells, Schema
from imrelm.data.encoding import CONSTANT
from imrelm.errors import InputError, Remedy, warn
from imrelm.methods import settings_for
from imrelm.model.gains import gains
from imrelm.model.model import Model
from imrelm.model.prediction import Prediction
from imrelm.network.network import Network
from imrelm.settings import Settings
from imrelm.sources.dask import DaskSource, head, is_dask, map_rows, narrowed
from imrelm.sources.python import Columns, array_source, read_standards
from imrelm.sources.source import Layout, Source
from imrelm.storage.file import dump, restore
from imrelm.tasks.task import Task
from imrelm.training.progress import ConsoleProgress, Progress
from imrelm.workflow import fitting, predicting
from imrelm.workflow.updating import Accept, start_stream, update

_SETTINGS = set(Settings.__dataclass_fields__) - {"method"}


class Check(NamedTuple):
    """Each row's novelty score, and the column that contributes most to it."""

    novelty: NDArray
    column: NDArray


class Fitted(BaseEstimator):
    """The attributes that estimators and soft sensors both read from their model."""

    @property
    def n_layers_(self) -> int:
        """The number of hidden layers kept."""
        return self._model.n_layers

    @property
    def history_(self) -> list[dict[str, Any]]:
        """For each layer tried: `layer`, `error`, `alpha`, `correction`, `seconds` and `kept`."""
        return [dict(record) for record in self._model.history]

    @property
    def log_(self) -> list[dict[str, Any]]:
        """An entry for the fit and for each of the latest updates, oldest first.

        Each has its `kind`, `when` it was made, the `first` and `last` time of a series' results,
        the rows `learnt` and `refused`, and the `error` and `bias` before they were learnt.
        """
        return [dict(entry) for entry in self._model.log]

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the X of `fit`."""
        return len(self._schema.labels or self._schema.names)

    @property
    def feature_names_in_(self) -> NDArray:
        """The names of the columns in the X of `fit`, if it had names."""
        if not self._schema.named:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns.")
        return np.array(self._schema.labels or self._schema.names, dtype=object)

    @property
    def _schema(self) -> Schema:
        return self._model.encoder.schema


@dataclass(kw_only=True, eq=False, repr=False)
class BaseELM(Fitted):
    """An estimator of any method and any task."""

    n_hidden: int | str = Settings.n_hidden
    alpha: float | str = Settings.alpha
    ordered: bool = Settings.ordered
    forgetting: float = Settings.forgetting
    window: int | None = Settings.window
    standardize: bool = Settings.standardize
    spectra: str | Sequence[str | int] | None = Settings.spectra
    dtype: str = Settings.dtype
    device: str = Settings.device
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    verbose: bool = False

    _method: ClassVar[str]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        groups: ArrayLike | None = None,
        standards: tuple[Any, Any] | None = None,
    ) -> Self:
        """Train on X and y.

        The penalty and the depth are chosen by leave-one-out or cross-validation, which assume
        independent rows. Otherwise give `X_val` and `y_val`, or `groups`, or set `ordered`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            An array, a sparse matrix, a pandas, polars or Arrow frame, or a Dask array or frame.
            Frames may hold text, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.
        X_val : array-like of shape (n_validation, n_features), default=None
            Validation rows, which make every choice and are not trained on.
        y_val : array-like of shape (n_validation,) or (n_validation, n_outputs), default=None
            Their targets.
        groups : array-like of shape (n_samples,), default=None
            Each row's group, such as its specimen. Validation leaves out whole groups.
        standards : pair of array-like of shape (n_standards, n_features), default=None
            The same samples in the same order, on the instrument of X and on a second one. With
            `spectra`, the model then serves both. Frames need only the channels.

        Returns
        -------
        self
            The fitted estimator.
        """
        settings = self._settings()
        if (X_val is None) != (y_val is None):
            raise InputError("Give X_val and y_val together.")
        layout, columns = self._describe(X, y)
        source = _source(layout, columns, X, y, sample_weight, groups)

        def validation(schema: Schema, _: object) -> Source:
            return _source(layout, Columns(schema, columns.owner), X_val, y_val)

        given = None if X_val is None else validation
        both = None if standards is None else partial(read_standards, standards, columns.owner)
        self._fitted: Model = fitting.fit(settings, source, self._progress(), given, standards=both)
        return self

    def _partial_fit(
        self, X: Any, y: Any, weight: Any, classes: ArrayLike | None, accept: Accept
    ) -> Self:
        if not self.__sklearn_is_fitted__():
            source = _source(*self._describe(X, y, classes), X, y, weight)
            self._fitted = start_stream(self._settings(), source, self._progress(), accept)
            return self
        model = self._with_settings(self._fitted)
        schema, owner = model.encoder.schema, type(self).__name__
        columns = Columns(schema, owner, model.spare_in_updates, model.gap_marks)
        source = _source(Layout(schema, model.task), columns, X, y, weight)
        self._fitted = update(model, source, self._progress(), accept)
        return self

    def _with_settings(self, model: Model, **implied: Any) -> Model:
        """Take in the one setting that may change between updates."""
        settings = replace(self._settings(), **implied)
        if settings.window != model.settings.window:
            raise InputError("window cannot change between updates. Call fit to change it.")
        if settings.forgetting != model.settings.forgetting:
            if settings.window:
                raise InputError("With a window, forgetting cannot change. Call fit to change it.")
            model = replace(model, settings=replace(model.settings, forgetting=settings.forgetting))
        names = _SETTINGS.intersection(vars(self))
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            names.remove("random_state")  # It gives another seed each time.
        if changed := sorted(n for n in names if vars(settings)[n] != vars(model.settings)[n]):
            text = f"partial_fit ignores the change to {', '.join(changed)}."
            warn(text, "ignored parameter", remedy=Remedy("Call fit to apply it."))
        return model

    def predict(self, X: Any) -> NDArray:
        """Predict for each row. Dask input gives a lazy Dask array.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in the order of X.
        """
        return self._predicted(X, Prediction.values)

    def staged_predict(self, X: Any) -> Iterator[NDArray]:
        """Yield the predictions of the network as it stood at each kept depth.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions, in the order of X.
        """
        for network in self._model.network.stages():
            yield self._predicted(X, Prediction.values, network)

    def check(self, X: Any) -> Check:
        """Score how unlike the training rows each row is, as a named tuple.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        novelty : ndarray of shape (n_samples,)
            The novelty score. Above 1, the row is unlike the training rows.
        column : ndarray of shape (n_samples,)
            The column that contributes most to it: a name, or a position if the fit had no names.
        """
        model = self._model
        both = self._mapped(X, lambda cells: np.column_stack(model.check(cells)), warns=False)
        both = np.asarray(both)  # Names cannot wait in a Dask array.
        place = both[:, 1].astype(np.intp)
        names = self._schema.labelled if self._schema.labels else np.array(model.names, object)
        return Check(both[:, 0], names[place] if model.schema.named else place)

    def explain(self, X: Any) -> tuple[Any, NDArray]:
        """Estimate each column's Shapley value for each prediction.

        With the base, they add up to the prediction, to its log under a log link, or to
        `decision_function`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        base : float or ndarray of shape (n_outputs,)
            The mean output over the background rows.
        contributions : ndarray of shape (n_samples, n_features[, n_outputs])
            What each column adds to the base.
        """
        model, schema = self._model, self._schema
        base = model.explain(Cells.of_gaps(schema, 0))[0]
        contributions = self._mapped(X, lambda cells: schema.by_label(model.explain(cells)[1], 1))
        return (base, contributions) if len(base) > 1 else (base[0], contributions[:, :, 0])

    def gains(self, X: Any) -> NDArray:
        """Estimate the change in each prediction for one unit more of each numeric column.

        It is the slope over about a standard deviation, which is wide enough to see through trees.
        A classifier's is that of its probabilities, and with two classes of the second one's.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_features[, n_outputs])
            The gains. They are NaN for a gap, and for a column that is no number or is left out.
        """
        model = self._model
        found = self._mapped(X, lambda cells: model.schema.by_label(gains(model, cells), 1))
        return found if found.shape[2] > 1 else found[:, :, 0]

    def encode(self, X: Any) -> NDArray:
        """Return the numbers that enter the first layer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, in any form that `fit` takes. Named columns are matched by name.

        Returns
        -------
        ndarray of shape (n_samples, n_inputs)
            The inputs after scaling, imputing and encoding.
        """
        return self._mapped(X, self._encoding())

    def _encoding(self) -> Callable[[Cells], NDArray]:
        encoder, dtype = self._model.encoder, self._model.settings.dtype
        return lambda cells: encoder(cells, dtype).take(encoder.standard, axis=1)

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as its file, which holds no caches and names no private class."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            dump(self._fitted, file := io.BytesIO())
            state["_fitted"] = file.getvalue()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_fitted" in state:
            self._fitted = restore(io.BytesIO(state["_fitted"]), "The pickle")

    def _task(self, y: Any, classes: ArrayLike | None) -> Task:
        raise NotImplementedError

    def _settings(self) -> Settings:
        given = {name: value for name, value in vars(self).items() if name in _SETTINGS}
        match given["random_state"]:
            case np.random.RandomState() as generator:
                given["random_state"] = generator.randint(2**31 - 1)
            case np.random.Generator() as generator:
                given["random_state"] = generator.integers(2**63)
        return settings_for(self._method, **given)

    def _progress(self) -> Progress:
        return ConsoleProgress() if self.verbose else Progress()

    def _describe(self, X: Any, y: Any, classes: Any = None) -> tuple[Layout, Columns]:
        name = type(self).__name__
        if y is None:
            raise InputError(f"{name} requires y to be passed, but the target y is None.")
        columns = Columns.of(head(X) if is_dask(X) else X, name)
        return Layout(columns.schema, self._task(y, classes)), columns

    def _predicted(
        self, X: Any, answer: Callable[[Prediction], NDArray], network: Network | None = None
    ) -> NDArray:
        model = self._model
        return self._mapped(X, lambda cells: answer(model.predict(cells, network)))

    def _mapped(self, X: Any, function: Callable[[Cells], NDArray], warns: bool = True) -> NDArray:
        """Apply a function to X in blocks of rows, lazily if X is a Dask collection."""
        model, schema = self._model, self._schema
        unused = model.encoder.unused
        unread = [name for name, why in unused.items() if why != CONSTANT]
        columns = Columns(schema, type(self).__name__, unused, model.gap_marks, unread)
        nothing = Cells.of_gaps(schema, 0)

        def apply(part: Any) -> NDArray:
            blocks = zip(columns.read(part, least_rows=0).read())
            results = list(predicting.predict(model, blocks, function, warns))
            if len(results) == 1:  # Joining would only copy it.
                return results[0]
            return np.concatenate([function(nothing), *results])

        if is_dask(X):
            return map_rows(apply, narrowed(X, schema, unused), function(nothing))
        return apply(X)


def _source(
    layout: Layout, columns: Columns, X: Any, y: Any, weight: Any = None, groups: Any = None
) -> Source:
    build = partial(array_source, layout, columns)
    if is_dask(X):
        return DaskSource(layout, build, X, {"y": y, "sample_weight": weight, "groups": groups})
    return build(X, y, weight, groups)
