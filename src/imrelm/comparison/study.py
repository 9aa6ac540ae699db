"""A study in one call: `imrelm.compare`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor

from imrelm.comparison.cross_validation import cross_validate, sampled
from imrelm.comparison.models import Entry, default_models, entries_named, estimator_entry
from imrelm.comparison.results import Comparison
from imrelm.errors import InputError
from imrelm.settings import Settings, plain
from imrelm.sources.dask import is_dask
from imrelm.sources.files import MOST_NUMBERED_CLASSES
from imrelm.sources.python import Columns, array_source, target_names
from imrelm.sources.source import Layout
from imrelm.tasks.classification import Classification, Multilabel
from imrelm.tasks.regression import Regression
from imrelm.tasks.task import Task
from imrelm.training.progress import ConsoleProgress, Progress


def compare(
    X: Any,
    y: Any,
    models: str | Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    repeats: int = 1,
    folds: int = 5,
    n_hidden: int | Sequence[int] | None = None,
    n_layers: int | str | Sequence[int | str] | None = None,
    alpha: float | str = "auto",
    loss: str = "squared_error",
    task: str | None = None,
    groups: ArrayLike | None = None,
    ordered: bool = False,
    random_state: int = 0,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate models on the same splits, and test each against the best.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        An array, a sparse matrix or a frame, in memory. Frames may hold text, dates and gaps.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The targets.
    models : list or dict of names and scikit-learn estimators, default=None
        As published: "elm", "textbook-relm", "telm", "melm" and "mrelm". This package's own:
        "relm", "imrelm" and "guided". Peers: "ridge", "PLS" and "HistGradientBoosting". The default
        is the last six. An estimator is cloned, and given the rows of X as they are. The keys of a
        dict name the rows of the table.
    repeats : int, default=1
        How many times to cross-validate, each time with new folds and new random weights.
    folds : int, default=5
        The number of folds, which are stratified for classes.
    n_hidden : int or list of int, default=None
        The widths at which to try each named network. By default, its estimator's own.
    n_layers : int, "auto" or a list of these, default=None
        The depths at which to try "melm", "mrelm", "imrelm" and "guided". By default the first two
        have three layers, and the others choose.
    alpha : float or "auto", default="auto"
        The ridge penalty of the named networks that have one. "auto" chooses on training rows.
    loss : {"squared_error", "poisson", "gamma"}, default="squared_error"
        What "guided" and "HistGradientBoosting" minimise. With "poisson" or "gamma", all models are
        scored by that deviance.
    task : {"classification", "regression"}, default=None
        By default, what the estimators or the loss imply. Failing that, text or up to 20 whole
        numbers in y are classes.
    groups : array-like of shape (n_samples,), default=None
        Each row's group. Folds leave out whole groups.
    ordered : bool, default=False
        Whether the rows are in time order, so that each fold is predicted from earlier rows.
    random_state : int, default=0
        Controls the folds and the random weights. Each repeat adds 1 to it.
    verbose : bool, default=False
        Whether to show progress on standard error.

    Returns
    -------
    Comparison
        The rows are in its `results`. It prints as a table, and has `to_csv`, `to_json`,
        `to_latex` and `plot`.

    References
    ----------
    Nadeau and Bengio (2003), "Inference for the generalization error", Machine Learning 52.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import imrelm
    >>> X, y = load_wine(return_X_y=True)
    >>> study = imrelm.compare(X, y, ["elm", "imrelm"], n_hidden=[10, 30], folds=3)
    >>> [(result["method"], result["n_hidden"]) for result in study.results]
    [('elm', 10), ('elm', 30), ('imrelm', 10), ('imrelm', 30)]
    >>> study.best["error"] < 0.1
    True
    """
    for name, count, least in ("repeats", repeats, 1), ("folds", folds, 2):
        if not isinstance(plain(count), int) or count < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {count!r}.")
    if is_dask(X) or is_dask(y):
        raise InputError("compare needs rows in memory. Compute a sample of the Dask collection.")
    settings = Settings.of(ordered=ordered, random_state=random_state, loss=loss)
    labelled, entries = _labelled(models), list[Entry]()
    for label, model in labelled:
        if isinstance(model, str):
            named = entries_named(model, n_hidden, n_layers, alpha)
            entries += named if label == model else [replace(entry, name=label) for entry in named]
        else:
            entries.append(estimator_entry(label, model, X, y))
    columns = Columns.of(X, "compare")
    kind = _task(y, task, settings, {k: m for k, m in labelled if not isinstance(m, str)})
    source = array_source(Layout(columns.schema, kind), columns, X, y, None, groups)
    held = sampled(settings, source, source.count(), Progress())
    say = (ConsoleProgress() if verbose else Progress()).say
    return cross_validate(entries, settings, held, int(folds), int(repeats), say)


def _labelled(models: Any) -> list[tuple[str, Any]]:
    """Pair each model with the name of its rows."""
    models = default_models() if models is None else models
    if isinstance(models, str) or hasattr(models, "fit"):
        models = models.split(",") if isinstance(models, str) else [models]
    if isinstance(models, Mapping):
        labelled = [(str(label), model) for label, model in models.items()]
    else:
        labelled, kinds = [], []
        for model in models:
            kinds.append(kind := model if isinstance(model, str) else type(model).__name__)
            again = kinds.count(kind) > 1 and not isinstance(model, str)
            labelled.append((f"{kind} {kinds.count(kind)}" if again else kind, model))
    if not labelled:
        raise InputError("models is empty. Give at least one name or estimator.")
    for _, model in labelled:
        predicts = hasattr(model, "predict") and not isinstance(model, type)
        if not (predicts or isinstance(model, str)):
            raise InputError(f"A model must be a name or an estimator's instance, not {model!r}.")
    return labelled


def _task(y: Any, asked: str | None, settings: Settings, estimators: dict[str, Any]) -> Task:
    if asked not in (None, "classification", "regression"):
        raise InputError(f"task must be classification or regression, not {asked!r}.")
    said = {f"task is {asked}": asked} if asked else {}
    if settings.loss != Settings.loss:
        said[f"the {settings.loss} loss is for regression"] = "regression"
    for name, model in estimators.items():
        if is_classifier(model) or is_regressor(model):
            kind = "classification" if is_classifier(model) else "regression"
            said[f"{name} is for {kind}"] = kind
    if len(reasons := {kind: reason for reason, kind in said.items()}) > 1:
        raise InputError(f"A comparison has one task, but {' and '.join(reasons.values())}.")
    names, flat = target_names(y)
    if "regression" in reasons or not (reasons or _holds_classes(y, len(names) > 1)):
        return Regression(names, flat)
    return Multilabel(names) if len(names) > 1 else Classification(names)


def _holds_classes(y: Any, several: bool) -> bool:
    """Judge y as the command line does a column."""
    values = set(np.asarray(y).ravel().tolist())
    if several:
        return values <= {0, 1}
    if str(getattr(y, "dtype", "")) == "category" or not all(isinstance(v, Real) for v in values):
        return True
    return len(values) <= MOST_NUMBERED_CLASSES and not any(value % 1 for value in values)
