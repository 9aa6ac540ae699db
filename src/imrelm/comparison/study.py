"""Repeated cross-validation of several models on the same splits: `imrelm.compare`."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from imrelm.comparison.models import (
    Entry,
    Grid,
    Trial,
    default_models,
    entries_named,
    estimator_entry,
)
from imrelm.comparison.results import Comparison
from imrelm.errors import InputError, Remedy
from imrelm.methods import METHODS
from imrelm.model.prediction import Prediction
from imrelm.network.losses import LOSSES
from imrelm.series.source import SeriesSource
from imrelm.settings import Settings, plain
from imrelm.sources.dask import is_dask
from imrelm.sources.files import MOST_NUMBERED_CLASSES
from imrelm.sources.python import Columns, array_source, target_names
from imrelm.sources.source import HeldRows, Layout, Source
from imrelm.tasks.classification import Classification, Multilabel
from imrelm.tasks.regression import Regression
from imrelm.tasks.scoring import CLASS_METRICS, known_mean
from imrelm.tasks.task import Task
from imrelm.text.choosing import with_unread_text
from imrelm.training.progress import ConsoleProgress, Progress
from imrelm.training.survey import survey
from imrelm.validation.splitter import standard_folds

# A deviance needs positive predictions, which squared error does not promise. Those below this
# share of the mean target, and below every positive target, are raised.
_LEAST_SHARE = 0.01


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
        As published: "elm", "textbook-relm", "telm", "melm" and "mrelm". The default: this
        package's "relm", "imrelm" and "guided", and "ridge", "PLS" and "HistGradientBoosting".
        Estimators are cloned, and get the rows of X as they are. A dict's keys label the results.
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
        What "guided" and "HistGradientBoosting" minimise, and all are scored by.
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
        It prints as a table, and has `results`, `to_csv`, `to_json`, `to_latex` and `plot`.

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
    grid, labelled, entries = Grid.of(n_hidden, n_layers, alpha), _labelled(models), list[Entry]()
    for label, model in labelled:
        if isinstance(model, str):
            named = entries_named(model, grid)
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


def sampled(settings: Settings, source: Source, most: int, progress: Progress) -> HeldRows:
    """Return up to about `most` rows, in their order."""
    seed = settings.random_state or 0
    found = survey(METHODS["relm"], settings, source, seed, progress)
    count, task = found.sampler.rows, found.coder.task
    task.check_learnable()
    encoder = with_unread_text(found.coder.encoder, found.subsample.cells, warns=False)
    progress.understood(count, encoder, task)
    rows = found.source.sample(lambda _: most / count, seed)
    if count > most:
        progress.say(f"Comparing on a sample of {len(rows):,} rows. --rows sets its size.")
    # The task now knows every class, so a fold that lacks one still has a score for it.
    return HeldRows(replace(source.layout, task=task), rows)


def cross_validate(
    entries: Sequence[Entry],
    settings: Settings,
    held: HeldRows,
    folds: int,
    repeats: int,
    say: Callable[[str], None],
    series: SeriesSource | None = None,
) -> Comparison:
    """Score each entry on every split. `held` may be a sample of a `series`."""
    runs: dict[Entry, list[dict[str, Any]]] = {entry: [] for entry in entries}
    gap = -(-series.gap * len(held.rows) // series.count()) if series else None
    splits = []
    for repeat in range(repeats):
        seeded = replace(settings, random_state=(settings.random_state or 0) + repeat)
        for number, (past, future) in enumerate(_folds(seeded, held, folds, repeat), start=1):
            say(f"Fold {number} of {folds}" + f", repeat {repeat + 1} of {repeats}" * (repeats > 1))
            past = past[: max(len(past) - (gap or 0), len(past) // 2)]
            rows = replace(held.rows[past], index=np.arange(len(past)))
            alone = rows.group is not None and len(np.unique(rows.group)) == 1
            train = HeldRows(held.layout, replace(rows, group=None) if alone else rows)
            trial = Trial(seeded, train, held.rows[future], (past, future), gap)
            splits.append(trial.places)
            for entry, run in runs.items():
                run.append(_measured(entry, trial))

    task = held.layout.task
    errors = np.array([[found["error"] for found in run] for run in runs.values()])
    best = errors.mean(axis=1).argmin()
    results = [
        {"method": entry.name, "n_hidden": entry.n_hidden, "n_layers": entry.n_layers}
        | _summary(run)
        | {"p_value": None if at == best else _p_value(errors[at] - errors[best], splits)}
        for at, (entry, run) in enumerate(runs.items())
    ]
    metric = f"{settings.loss}_deviance" if LOSSES[settings.loss].power else task.scorer.metric
    return Comparison(task.name, len(held.rows), folds, repeats, metric, results)


def _folds(
    settings: Settings, held: HeldRows, folds: int, repeat: int
) -> list[tuple[NDArray, NDArray]]:
    rows, strata = held.rows, held.layout.task.places(held.rows.y)
    if settings.ordered and rows.group is not None:
        remedy = Remedy("Give either groups or ordered.", "Give either --group or --ordered.")
        raise InputError("Groups and time order would each pick the folds.", remedy)
    units, least = ("rows", 2 * folds + 2) if rows.group is None else ("groups", folds)
    if (count := len(np.unique(rows.index if rows.group is None else rows.group))) < least:
        raise InputError(
            f"{folds} folds need at least {least} {units}, but there are {count}.",
            Remedy("Lower folds.", "Lower --folds, or raise --rows if that cut them short."),
        )
    seed, ordered = settings.random_state, settings.ordered
    return standard_folds(strata, folds, seed, ordered, rows.group, shuffle_groups=repeat > 0)


def _measured(entry: Entry, trial: Trial) -> dict[str, Any]:
    started = time.perf_counter()
    found, train_seconds, depth = entry.run(trial)
    values = found.values() if isinstance(found, Prediction) else found
    figures = {"seconds": time.perf_counter() - started, "train_seconds": train_seconds}
    if isinstance(found, Prediction):
        figures |= found.task.scorer.metrics(found.tally(trial.test.y, trial.test.weight))
    return figures | _scores(values, trial) | {"depth": depth}


def _scores(values: NDArray, trial: Trial) -> dict[str, float]:
    """Score bare predictions, which are all that some models give."""
    task, y, weight = trial.train.layout.task, trial.test.y, trial.test.weight
    values = values.reshape(y.shape)
    if not task.has_intervals:
        right = (task.encode(values) == task.encode(y)).all(axis=1)
        accuracy = np.average(right, weights=weight)
        return {"score": accuracy, "error": 1 - accuracy}
    if power := LOSSES[trial.settings.loss].power:
        known = trial.train.rows.y
        smallest = known.min(0, initial=np.inf, where=known > 0)
        values = np.maximum(values, np.minimum(_LEAST_SHARE * task.scaling[1], smallest))
        deviance = partial(metrics.mean_tweedie_deviance, sample_weight=weight, power=power)
        error = np.mean([*map(deviance, y.T, values.T)])
    else:
        error = metrics.root_mean_squared_error(y, values, sample_weight=weight)
    return {"score": error, "error": error}


def _summary(run: list[dict[str, Any]]) -> dict[str, Any]:
    each = {key: [found[key] for found in run] for key in run[0]}
    means = (key for key in ("score", "error", *CLASS_METRICS[1:], "seconds") if key in each)
    return {key: float(known_mean(np.array(each[key]))) for key in means} | {
        "spread": float(np.std(each["score"], ddof=1)),
        "depth": None if None in each["depth"] else float(np.mean(each["depth"])),
        # The median ignores the first fit's warm-up, and a moment's load on the machine.
        "train_seconds": float(np.median(each["train_seconds"])),
        "folds": list(map(float, each["score"])),
    }


def _p_value(differences: NDArray, splits: list[tuple[NDArray, NDArray]]) -> float:
    """Test whether two models' errors differ on average, given their difference on each split.

    This is Nadeau and Bengio's corrected resampled t-test (Machine Learning 52, 2003), two-sided.
    Splits share training rows, so their J differences are correlated. The variance of the mean is
    then taken as (1/J + test rows / training rows)·s², not s²/J.
    """
    # A split that comes again, as forward folds do in each repeat, brings no new rows.
    seen: dict[bytes, int] = {}
    which = [seen.setdefault(test.tobytes(), len(seen)) for _, test in splits]
    differences = np.bincount(which, differences) / np.bincount(which)
    train, test = np.mean([[*map(len, split)] for split in splits], axis=0)
    variance = (1 / len(differences) + test / train) * differences.var(ddof=1)
    if not variance:
        return float(not differences.any())
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / np.sqrt(variance)))
