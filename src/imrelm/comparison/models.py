"""The models that a comparison can hold, and how each is fitted to one split."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import TargetEncoder
from sklearn.utils import _safe_indexing, indexable

from imrelm.data.cells import Batch, Rows
from imrelm.data.encoder import MAX_LEVELS, RAW_LIMIT, Codes, Cycles, Gaps, Raw, Scaled
from imrelm.errors import InputError, Remedy, listing
from imrelm.estimators.base import BaseELM
from imrelm.methods import METHODS, settings_for
from imrelm.model.prediction import Prediction
from imrelm.settings import Settings, plain
from imrelm.sources.source import HeldRows
from imrelm.tasks.calibration import Outcomes
from imrelm.tasks.task import Task
from imrelm.textbook import ELMClassifier, ELMRegressor
from imrelm.training.progress import Progress
from imrelm.training.survey import survey
from imrelm.validation.splitter import FOLDS, standard_folds
from imrelm.workflow.fitting import Purpose, fit_rows

# Those of `imrelm.textbook`, with their usual depths. Plain "relm" is this package's own.
_PUBLISHED = {"elm": 1, "textbook-relm": 1, "telm": 2, "melm": 3, "mrelm": 3}
_PEERS, _LAST_RESULT = ("ridge", "HistGradientBoosting", "PLS"), "last lab value"
_PUBLISHED_ALPHAS = np.logspace(-4, 3, 8)  # Each costs a fit, and a decade changes little.
_RIDGE_ALPHAS = np.logspace(-6, 5, 23)
_MOST_COMPONENTS = 30  # Of PLS. Calibrations rarely use half as many.
_MOST_MEANS = 8  # Targets to encode a category by. Each costs a column and six fits.


class Trial(NamedTuple):
    """One split of the rows, with the seed and the loss that its models share."""

    settings: Settings
    train: HeldRows
    test: Rows
    places: tuple[NDArray, NDArray]  # Of the training and the test rows, among all.
    gap: int | None  # For a series, the rows to leave out before each forward fold.


class Outcome(NamedTuple):
    """What a model made of one trial."""

    prediction: Prediction | NDArray  # Bare values, if it has no calibrated probabilities.
    train_seconds: float
    depth: int | None = None


@dataclass(frozen=True)
class Entry:
    """A model at one width and depth, which is one row of the table."""

    name: str
    run: Callable[[Trial], Outcome] = field(compare=False)
    n_hidden: int | str | None = None
    n_layers: int | str | None = None


class Grid(NamedTuple):
    """What the user asks of the networks. No widths or no depths leave each its default."""

    widths: list[int]
    depths: list[int | str]
    alpha: float | str

    @classmethod
    def of(cls, n_hidden: Any, n_layers: Any, alpha: Any) -> "Grid":
        """Refuse bad values, before any row is read."""
        grid = cls(_listed(n_hidden), _listed(n_layers), plain(alpha))
        for depth in grid.depths or ["auto"]:
            Settings(n_layers=depth, alpha=grid.alpha)
        for width in grid.widths:
            if type(width) is not int or width < 1:
                raise InputError(f"A width must be a whole number of at least 1, not {width!r}.")
        return grid


def default_models(has_last_result: bool = False) -> list[str]:
    return [*METHODS, *_PEERS, *[_LAST_RESULT] * has_last_result]


def entries_named(asked: str, grid: Grid, last: NDArray | None = None) -> list[Entry]:
    """Return a model at each width and depth that it can take. `last` is a series' last results."""
    widths, depths, alpha = grid
    names = [*_PUBLISHED, *default_models(last is not None)]
    name = {known.casefold(): known for known in names}.get(asked.strip().casefold())
    if name is None:
        raise InputError(f"There is no model {asked!r}. The models are {listing(names, 20)}.")
    if name in _PEERS:
        return [Entry(name, partial(_peer, name))]
    if name == _LAST_RESULT:
        return [Entry(name, partial(_last_result, last))]
    if name in _PUBLISHED:
        fit, widths = _published, widths or [ELMRegressor.n_hidden]
        depths = [depth for depth in depths if depth != "auto" and name in ("melm", "mrelm")]
        depths = depths or [_PUBLISHED[name]]
    else:
        usual = settings_for(name)
        fit, widths = _own, widths or [usual.width]
        depths = depths if depths and usual.n_layers == "auto" else [usual.n_layers]
    sizes = itertools.product(widths, depths)
    return [Entry(name, partial(fit, name, *size, alpha), *size) for size in sizes]


def _listed(values: Any) -> list:
    several = isinstance(values := plain(values), Iterable) and not isinstance(values, str)
    return [] if values is None else list(map(plain, values)) if several else [values]


def estimator_entry(name: str, estimator: Any, X: Any, y: Any) -> Entry:
    """Wrap a scikit-learn estimator, which is given rows of the user's own X and y."""

    def run(trial: Trial) -> Outcome:
        model, seed = clone(estimator), (trial.settings.random_state or 0) % 2**32
        for key, value in model.get_params().items():  # Those inside a pipeline are here too.
            if key.rpartition("__")[2] == "random_state" and value is None:
                model.set_params(**{key: seed})
        (X_train, X_test), (y_train, _) = (
            [_safe_indexing(part, places) for places in trial.places] for part in indexable(X, y)
        )
        if isinstance(model, BaseELM):  # Its own choices must respect the groups or the order too.
            model.set_params(ordered=model.ordered or trial.settings.ordered)
            model.fit(X_train, y_train, groups=trial.train.rows.group)
            return Outcome(model.predict(X_test), _seconds(model.history_), model.n_layers_)
        seconds = _timed(model.fit, X_train, y_train)[1]
        return Outcome(np.asarray(model.predict(X_test)), seconds, _size(model, "n_layers"))

    return Entry(name, run, _size(estimator, "n_hidden"), _size(estimator, "n_layers"))


def _size(estimator: Any, name: str) -> Any:
    value = plain(getattr(estimator, name, None))
    return value if isinstance(value, int | str) else None


def _seconds(history: Iterable[Mapping[str, Any]]) -> float:
    """Add up the layers, with those that were tried and not kept."""
    return sum(record["seconds"] for record in history)


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def _own(name: str, width: int, depth: Any, alpha: float | str, trial: Trial) -> Outcome:
    keys = "ordered", "random_state", "spectra", *["loss"] * METHODS[name].linked
    shared = {key: getattr(trial.settings, key) for key in keys}
    settings = settings_for(name, n_hidden=width, n_layers=depth, alpha=alpha, **shared)
    model = fit_rows(settings, trial.train, Progress(), Purpose.TRIAL, gap=trial.gap)
    return Outcome(model.predict(trial.test.cells), _seconds(model.history), model.n_layers)


def _coder(method: str, settings: Settings, trial: Trial, seed: int) -> Any:
    """Return what encodes a trial's rows as this method would."""
    coder = survey(METHODS[method], settings, trial.train, seed, Progress()).coder
    if not len(coder.encoder.owners):
        raise InputError("No input column varies within a fold, so there is nothing to compare.")
    return coder


def _published(name: str, width: int, depth: Any, alpha: float | str, trial: Trial) -> Outcome:
    """Fit a textbook network to the inputs that ours get. Its predictions have no bounds."""
    settings, seed = trial.settings, trial.settings.random_state or 0
    if np.ptp(trial.train.rows.weight):
        remedy = Remedy(command="Leave --weight out, or leave that model out of --models.")
        raise InputError(f"As published, {name} takes no row weights.", remedy)
    coder = _coder("relm", Settings(spectra=settings.spectra), trial, seed)
    task, rows, strata = coder.task, coder(trial.train.rows), coder.task.places(trial.train.rows.y)
    kind, y = (ELMRegressor, rows.target) if task.labels is None else (ELMClassifier, strata)
    network = kind(n_hidden=width, n_layers=depth, random_state=seed)
    if name not in ("textbook-relm", "mrelm"):
        alpha = 0.0
    elif alpha == "auto":  # Searched for on some training rows, so that it is no straw man.
        folds = min(FOLDS, len(rows) - 1)
        kept, held = standard_folds(strata, folds, 0, settings.ordered, rows.group)[-1]

        def error(alpha: float) -> float:
            found = network.set_params(alpha=alpha).fit(rows.x[kept], y[kept]).predict(rows.x[held])
            return np.mean(found != y[held] if y.ndim == 1 else (found - y[held]) ** 2)

        alpha = float(min(_PUBLISHED_ALPHAS[::-1], key=error))  # Of equals, the strongest.
    seconds = _timed(network.set_params(alpha=alpha).fit, rows.x, y)[1]
    found = network.predict(coder.encoder(trial.test.cells))
    if task.labels is not None:
        return Outcome(task.labels[found], seconds, depth)
    decode = task.output_map() if task.has_intervals else task.predict
    return Outcome(decode(found), seconds, depth)


def _last_result(last: Any, trial: Trial) -> Outcome:
    """Predict that nothing has changed since the last result, or without one the mean."""
    task = survey(METHODS["relm"], Settings(), trial.train, 0, Progress()).coder.task
    scores = np.nan_to_num(task.encode(last[trial.test.index]))
    calibration = task.calibrator.fit(Outcomes(scores[:0], np.empty(0), None))
    return Outcome(Prediction(task, calibration, scores), 0.0)


def _peer(name: str, trial: Trial) -> Outcome:
    """Fit a peer, with categories as they suit it, and take its scores as a network's."""
    trees = name == "HistGradientBoosting"
    loss = trial.settings.loss if trees else Settings.loss
    coder = _coder("guided", replace(trial.settings, spectra=None, loss=loss), trial, 0)
    encoder, rows = coder.encoder, coder(trial.train.rows)
    task = coder.task if trees else coder.task.with_loss(loss, linked=False)
    x, known = np.vstack([rows.x, encoder(trial.test.cells)]), len(rows)
    x[x == -RAW_LIMIT] = np.nan
    numbers = encoder.places_of(Raw, Cycles) if trees else encoder.places_of(Scaled, Gaps, Cycles)
    columns = [x[:, numbers]]
    native = [False] * columns[0].shape[1]
    for codes in x[:, encoder.places_of(Codes)].T:
        if few := codes.max() <= MAX_LEVELS:
            columns.append(codes[:, None] if trees else codes[:, None] == np.unique(codes[:known]))
        else:
            columns.append(_mean_targets(codes[:, None], rows.target[:, :_MOST_MEANS]))
        native += [few] * columns[-1].shape[1]
    raw, x = x[:, encoder.places_of(Raw)], np.hstack(columns)

    if trees:
        scores, seconds = _boosted(task, x, native, rows)
    elif name == "PLS":
        # Spectra do best in their own units, and other tables once they are scaled.
        raw = np.where(np.isnan(raw), np.nan_to_num(np.nanmean(raw[:known], axis=0)), raw)
        views = [x, np.hstack([raw, x[:, raw.shape[1] :]])]
        scores, seconds = _timed(_pls, views, rows, trial.settings.ordered)
    else:
        ridge, seconds = _timed(RidgeCV(_RIDGE_ALPHAS).fit, x[:known], rows.target, rows.weight)
        scores = ridge.predict(x).reshape(len(x), -1)
    residuals = task.calibrator.residual(rows.target, scores[:known])
    calibration = task.calibrator.fit(Outcomes(residuals, rows.weight, rows.target))
    return Outcome(Prediction(task, calibration, scores[known:]), seconds)


def _mean_targets(codes: NDArray, target: NDArray) -> NDArray:
    """Return each level's mean targets, cross-fitted for the training rows, which come first."""
    order, columns = np.random.default_rng(0).permutation(len(target)), []
    for y in target.T:
        means = TargetEncoder(target_type="continuous").fit(codes[: len(y)], y).transform(codes)
        for kept, held in standard_folds(np.zeros(len(y)), FOLDS, None, False, None):
            encoder = TargetEncoder(target_type="continuous")
            encoder.fit(codes[order[kept]], y[order[kept]])
            means[order[held]] = encoder.transform(codes[order[held]])
        columns.append(means)
    return np.hstack(columns)


def _boosted(task: Task, x: NDArray, native: list, rows: Batch) -> tuple[NDArray, float]:
    """Return the scores of all rows, of which the first are learnt, and the time to train."""
    # Early stopping is off up to 10,000 rows anyway, and it refuses a class of one row.
    options = {"early_stopping": False, "categorical_features": np.array(native, dtype=bool)}
    known, means, total = x[: len(rows)], [], 0.0
    for y in [rows.target.argmax(axis=1)] if task.labels is not None else rows.target.T:
        if task.has_intervals:
            trees = HistGradientBoostingRegressor(loss=task.loss.name, **options)
            total += _timed(trees.fit, known, y, rows.weight)[1]
            means.append(trees.predict(x)[:, None])
            continue
        classes, chances = np.unique(y).astype(int), np.zeros((len(x), max(task.width, 2)))
        chances[:, classes] = 1
        if len(classes) > 1:
            trees = HistGradientBoostingClassifier(**options)
            total += _timed(trees.fit, known, y, rows.weight)[1]
            chances[:, classes] = trees.predict_proba(x)
        means.append(chances[:, : task.width] if task.labels is not None else chances[:, 1:2])
    return task.loss.link(np.hstack(means)), total


def _pls(views: list[NDArray], rows: Batch, ordered: bool) -> NDArray:
    """Return all rows' scores by partial least squares, learnt from the first.

    Cross-validation picks one of the `views` of the inputs, and the number of components.
    """
    target, errors = rows.target, np.zeros((len(views), _MOST_COMPONENTS + 1))
    if (folds := min(FOLDS, len(target) - 1)) > 1:
        for kept, held in standard_folds(np.zeros(len(target)), folds, 0, ordered, rows.group):
            for own, x in zip(errors, views, strict=True):
                weights = _pls_path(x[kept], target[kept])
                scores = (x[held] - x[kept].mean(axis=0)) @ weights + target[kept].mean(axis=0)
                own += np.square(scores - target[held]).sum(axis=(1, 2))
    view, components = np.unravel_index(np.nanargmin(errors), errors.shape)
    x, known = views[view], views[view][: len(target)]
    return (x - known.mean(axis=0)) @ _pls_path(known, target)[components] + target.mean(axis=0)


def _pls_path(x: NDArray, target: NDArray) -> NDArray:
    """Return the weights for each number of components from none, all from one fit."""
    steps = np.zeros((_MOST_COMPONENTS + 1, x.shape[1], target.shape[1]))
    count = min(_MOST_COMPONENTS, int(np.linalg.matrix_rank(x - x.mean(axis=0))))
    if count and np.ptp(target, axis=0).any():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The last components may have nothing left to explain.
            pls = PLSRegression(count, scale=False).fit(x, target)
        steps[1 : count + 1] = np.einsum("ik,jk->kij", pls.x_rotations_, pls.y_loadings_)
    return steps.cumsum(axis=0)
