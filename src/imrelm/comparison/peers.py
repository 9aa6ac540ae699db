"""Ridge, PLS and boosted trees for `compare`, each given categories in the way that suits it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import TargetEncoder

from imrelm.comparison.pls import pls_scores
from imrelm.comparison.stopwatch import Stopwatch
from imrelm.data.cells import Batch, Cells
from imrelm.data.encoder import MAX_LEVELS, RAW_LIMIT, Codes, Cycles, Gaps, Raw, Scaled
from imrelm.errors import InputError
from imrelm.methods.guided.method import GuidedMethod
from imrelm.methods.paper.method import RELM
from imrelm.model.prediction import Prediction
from imrelm.settings import Settings
from imrelm.sources.source import HeldRows
from imrelm.tasks.calibration import Outcomes
from imrelm.tasks.task import Task
from imrelm.training.progress import Progress
from imrelm.training.survey import survey
from imrelm.validation.splitter import FOLDS, standard_folds

PEERS, LAST_RESULT = ("ridge", "HistGradientBoosting", "PLS"), "last lab value"
_ALPHAS = np.logspace(-6, 5, 23)
_MOST_MEANS = 8  # Targets to encode a category by. Each costs a column and six fits.


def peer_prediction(
    name: str, settings: Settings, train: HeldRows, cells: Cells, watch: Stopwatch
) -> Prediction:
    """Fit a peer, and give its scores to the task as if they were a network's."""
    trees = name == "HistGradientBoosting"
    settings = replace(settings, spectra=None, loss=settings.loss if trees else Settings.loss)
    coder = survey(GuidedMethod(), settings, train, 0, Progress()).coder
    encoder, rows = coder.encoder, coder(train.rows)
    if not len(encoder.owners):
        raise InputError("No input column varies within a fold, so there is nothing to compare.")
    x, known = np.vstack([rows.x, encoder(cells)]), len(rows)
    x[x == -RAW_LIMIT] = np.nan
    columns = [
        x[:, encoder.places_of(Raw, Cycles) if trees else encoder.places_of(Scaled, Gaps, Cycles)]
    ]
    native = [False] * columns[0].shape[1]
    for codes in x[:, encoder.places_of(Codes)].T:
        if few := codes.max() <= MAX_LEVELS:
            columns.append(codes[:, None] if trees else codes[:, None] == np.unique(codes[:known]))
        else:
            columns.append(_mean_targets(codes[:, None], rows.target[:, :_MOST_MEANS]))
        native += [few] * columns[-1].shape[1]
    raw = x[:, encoder.places_of(Raw)]
    x, task = (
        np.hstack(columns),
        coder.task if trees else coder.task.with_loss(settings.loss, linked=False),
    )

    if trees:
        scores = task.loss.link(_boosted(coder.task, x, native, rows, watch))
    elif name == "PLS":
        # Spectra do best in their own units, and other tables once they are scaled.
        raw = np.where(np.isnan(raw), np.nan_to_num(np.nanmean(raw[:known], axis=0)), raw)
        views = [x, np.hstack([raw, x[:, raw.shape[1] :]])]
        with watch:
            scores = pls_scores(views, rows.target, settings.ordered, rows.group)
    else:
        with watch:
            ridge = RidgeCV(_ALPHAS).fit(x[:known], rows.target, rows.weight)
        scores = ridge.predict(x)
    scores = scores.reshape(len(x), -1)
    outcomes = Outcomes(
        task.calibrator.residual(rows.target, scores[:known]), rows.weight, rows.target
    )
    return Prediction(task, task.calibrator.fit(outcomes), scores[known:])


def last_result(train: HeldRows, last: NDArray) -> Prediction:
    """Predict that nothing has changed since the last result, or without one the mean."""
    coder = survey(RELM(), Settings(), train, 0, Progress()).coder
    task, scores = coder.task, np.nan_to_num(coder.task.encode(last))
    return Prediction(task, task.calibrator.fit(Outcomes(scores[:0], np.empty(0), None)), scores)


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


def _boosted(task: Task, x: NDArray, native: list, rows: Batch, watch: Stopwatch) -> NDArray:
    """Return the expected targets of all rows. The first ones are learnt."""
    # Early stopping is off up to 10,000 rows anyway, and it refuses a class of one row.
    options = {"early_stopping": False, "categorical_features": np.array(native, dtype=bool)}
    known, target, means = x[: len(rows)], rows.target, []
    for y in [target.argmax(axis=1)] if task.labels is not None else target.T:
        if task.has_intervals:
            trees = HistGradientBoostingRegressor(loss=task.loss.name, **options)
            with watch:
                trees.fit(known, y, rows.weight)
            means.append(trees.predict(x)[:, None])
            continue
        classes, chances = np.unique(y).astype(int), np.zeros((len(x), max(task.width, 2)))
        chances[:, classes] = 1
        if len(classes) > 1:
            with watch:
                trees = HistGradientBoostingClassifier(**options).fit(known, y, rows.weight)
            chances[:, classes] = trees.predict_proba(x)
        means.append(chances[:, : task.width] if task.labels is not None else chances[:, 1:2])
    return np.hstack(means)
