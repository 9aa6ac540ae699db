"""Fits and updates a soft sensor: a model whose rows come from a plant's timeline."""

import secrets
from dataclasses import replace

import numpy as np

from imrelm.errors import InputError
from imrelm.features.series import TIME
from imrelm.model.importance import shuffling_importance
from imrelm.model.model import Model
from imrelm.model.settings import Settings
from imrelm.sources.series import SeriesSource
from imrelm.sources.source import Source
from imrelm.training.fit import fit_model
from imrelm.training.lags import with_windows
from imrelm.training.offset import update_offset
from imrelm.training.progress import Progress
from imrelm.training.updates import update_model
from imrelm.training.wild import tame_for

_SHUFFLED_ROWS = 200


def lagged(source: SeriesSource, seed: int | None) -> SeriesSource:
    """Give a plant's rows the past that was asked for."""
    series, task = source.plant.series, source.layout.task
    if series.timing.lab_delay is not None:
        if not task.has_intervals:
            raise InputError(
                "The lab's delay is for quantities. Leave it out to predict classes, or pass "
                "--task regression if the target is a quantity with few values."
            )
        source = source.reading(replace(series, targets=task.names))
    return with_windows(source, secrets.randbits(63) if seed is None else seed)


def fit_series(
    settings: Settings,
    source: SeriesSource,
    rows: Source,
    validation: Source | None,
    progress: Progress,
) -> Model:
    """Fit on `lagged` rows. `rows` are the same, perhaps on a cluster."""
    settings = replace(settings, ordered=True)
    model = fit_model(settings, rows, validation, progress, gap=source.gap)
    series, shares = source.remembered(), model.importances
    if shares is None and series.looks_back:
        index = np.arange(0, source.count(), source.count() // _SHUFFLED_ROWS + 1)
        shares = shuffling_importance(model, source.plant.rows(source.results[index], index).cells)
    unused = model.encoder.unused | ({series.timing.time: TIME} if series.timing.time else {})
    encoder = replace(model.encoder, unused=unused)
    importances = None if shares is None else np.bincount(series.owners, shares)
    schema = replace(series.schema, channels=encoder.schema.channels)  # To check later grids by.
    series = replace(series, schema=schema, shares=shares)
    return replace(model, encoder=encoder, importances=importances, series=series)


def update_series(
    model: Model, source: SeriesSource, progress: Progress, accept_wild: bool, bias_only: bool
) -> Model:
    """Learn the rows that are new, and note their times. Wild ones may thus be given again."""
    source = source if accept_wild else source.disowning(tame_for(model, source).gone)
    series = source.remembered()
    if source.count():
        updated = update_offset if bias_only else update_model
        model = updated(model, source, progress, accept_wild=True)
    return replace(model, series=series if model.state else replace(series, tail=None))
