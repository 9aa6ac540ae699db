"""Puts a model together: survey the rows, grow the network, and calibrate it."""

import secrets
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from enum import Enum, auto
from functools import partial

import numpy as np

from imrelm.data.cells import Batch, Schema
from imrelm.diagnostics.leakage import (
    warn_of_group_input,
    warn_of_scans,
    warn_of_series,
    without_copies,
)
from imrelm.diagnostics.outliers import warn_of_gap_codes, warn_of_outliers
from imrelm.diagnostics.samples import screened
from imrelm.errors import InputError, Remedy, counted
from imrelm.linalg.device import check_device
from imrelm.linalg.threads import block_rows, one_blas_thread
from imrelm.methods import METHODS
from imrelm.model.model import Model, UpdateState
from imrelm.series.timing import Series
from imrelm.settings import Settings
from imrelm.sources.source import Source
from imrelm.spectra.transfer import OpenStandards, transferred
from imrelm.text.choosing import chosen_columns, with_unread_text
from imrelm.text.fitting import TextFit
from imrelm.training.method import Method, cross_validate, regrow
from imrelm.training.problem import Coder, Problem
from imrelm.training.progress import Progress
from imrelm.training.survey import SUBSAMPLE_ROWS, Sampler, Survey, subsample_size, survey
from imrelm.trust.calibrating import calibrate, without_optimism
from imrelm.trust.explanation import draw_background
from imrelm.trust.novelty import fit_detector
from imrelm.validation.splitter import Split, forward_splits, group_splits
from imrelm.workflow.directions import constrained, warn_of_cost

# Threaded BLAS slows all solves up to this width, as NumPy's and SciPy's pools fight for the cores.
_WIDEST_ON_ONE_THREAD = 2000


class Purpose(Enum):
    """What a model is fitted for, which decides how strictly its rows are checked."""

    FINAL = auto()
    STREAM = auto()  # Outlying targets have been left out already, and later errors will judge it.
    TRIAL = auto()  # It is scored on other rows, or fitted again soon. One class is enough.


def fit_rows(
    settings: Settings,
    source: Source,
    progress: Progress,
    purpose: Purpose = Purpose.FINAL,
    validation: Callable[[Schema], Source] | None = None,
    gap: int | None = None,  # For a series, the rows to leave out before each forward fold.
    standards: OpenStandards | None = None,
    series: Series | None = None,  # It tells whose past each lag feature holds.
) -> Model:
    """Fit on rows that need no further preparation, such as lags."""
    check_device(settings.device)
    method = METHODS[settings.method]
    seed = secrets.randbits(63) if settings.random_state is None else settings.random_state
    sampled, transfer = survey(method, settings, source, seed, progress), None
    if standards:
        coder, weighted = sampled.coder, replace(sampled.subsample, weight=sampled.importance)
        transfer = transferred(coder.encoder, standards, weighted, coder.outputs(weighted))
        sampled = replace(sampled, coder=replace(coder, encoder=transfer.encoder))
    sampled = replace(sampled, coder=constrained(sampled.coder, settings, series))
    sampled, text = _with_text(method, settings, sampled, seed, purpose is not Purpose.TRIAL)
    coder, rows, chooses = sampled.coder, sampled.sampler.rows, method.chooses(settings)
    encoder, task = coder.encoder, coder.task
    if purpose is not Purpose.TRIAL:
        task.check_learnable()
    found = sampled.thinned(subsample_size(settings, source.layout, rows, chooses), seed)
    method.check_memory(settings, rows, found.subsample.cells, len(encoder.owners), task.width)
    progress.understood(rows, encoder, task)
    codes = warn_of_gap_codes(encoder, task, found.subsample)
    if purpose is Purpose.FINAL:
        warn_of_outliers(task, found.subsample, codes)

    sample = replace(coder(sampled.subsample), weight=sampled.importance)
    subsample = sample[np.searchsorted(sample.index, found.subsample.index)]
    whole = Problem(
        settings=settings,
        source=found.source,
        coder=coder,
        rows=rows,
        seen=found.seen,
        subsample=replace(subsample, weight=found.subsample.weight),
        sample=sample,
        importance=found.importance,
        complete=found.sampler.takes_all,
        progress=progress,
    )
    splits = _splits(whole, validation, gap, seed)
    whole, rated_by = (whole, "validation") if splits else (without_copies(whole), "left-out")

    with one_blas_thread() if settings.width <= _WIDEST_ON_ONE_THREAD else nullcontext():
        fold = partial(text.fold, whole) if text else whole.fold
        folds = [*map(fold, splits)] or [whole]
        growth = cross_validate(method, folds, seed, rated_by)
        if purpose is not Purpose.TRIAL:
            warn_of_cost(folds, growth, seed, series)
        del folds  # Each holds a copy of its rows.
        stage = growth.stage
        if any(split.trains for split in splits):
            progress.say("Training again on all rows, with these choices.")
            unvalidated = replace(whole, held_out=whole.subsample[:0])
            (stage,) = deque(regrow(method, unvalidated, seed, stage, growth.depth), maxlen=1)
        window = _window(settings, source, coder, found.seen) if settings.window else None
        trained = method.finish(whole, stage, window, seed)
    if purpose is Purpose.FINAL:
        warn_of_series(growth.problem, growth.stage.scores)
        warn_of_scans(growth.problem)
        if found.subsample.group is not None and not validation:
            warn_of_group_input(encoder, found.subsample)
    layers = counted(len(growth.history), "layer")
    progress.say(f"Kept {growth.depth} of {layers}: {growth.stopped}.")

    growth = growth if validation else without_optimism(growth, transfer)
    scores, usual = None if validation else growth.stage.scores, sampled.subsample
    # Left out of the check's sample, a bad scan cannot make later ones familiar.
    if screening := screened(growth.problem, scores, usual, warns=purpose is Purpose.FINAL):
        usual = usual[screening.distance <= 1]

    importances = None
    if trained.relevance is not None:
        totals = np.bincount(encoder.owners, trained.relevance, len(encoder.schema.names))
        importances = totals / (totals.sum() or 1.0)
    seen, without_text = found.seen, replace(encoder, texts=())  # Text has a novelty of its own.
    shifts = transfer.shifts if transfer else None
    familiar, memory = fit_detector(settings, without_text, usual, seen, seed, shifts)
    draw = partial(draw_background, target=coder.outputs(found.subsample), weight=found.importance)
    state = UpdateState(trained.moments, trained.alphas, seen, seen, trained.window, memory=memory)
    return Model(
        settings=settings,
        encoder=encoder,
        task=task,
        network=trained.network,
        calibration=calibrate(growth.problem, growth.stage.scores, seed),
        history=growth.history,
        rated_by=rated_by,
        stopped=growth.stopped,
        rows=rows,
        importances=importances,
        state=state,
        familiar=familiar,
        background=text.stratified(draw, found.subsample) if text else draw(found.subsample.cells),
        screening=screening,
    )


def _with_text(
    method: Method, settings: Settings, sampled: Survey, seed: int, warns: bool
) -> tuple[Survey, TextFit | None]:
    encoder, cells = sampled.coder.encoder, sampled.subsample.cells
    if not method.reads_text:
        coder = replace(sampled.coder, encoder=with_unread_text(encoder, cells, warns))
        return replace(sampled, coder=coder), None
    if not (columns := chosen_columns(settings.text, encoder, cells, warns)):
        return sampled, None
    text = TextFit(settings, sampled, columns, seed)
    return replace(sampled, coder=text.coder), text


def _splits(
    whole: Problem, validation: Callable[[Schema], Source] | None, gap: int | None, seed: int
) -> list[Split]:
    settings, coder, grouped = whole.settings, whole.coder, whole.subsample.group is not None
    if validation:
        source = validation(coder.encoder.schema).weighted(coder.task.weigh)
        summary = source.summary()
        sampler = Sampler(SUBSAMPLE_ROWS, summary.rows, summary.weight)
        rows = source.sample(sampler, seed)
        served = Coder(coder.encoder, coder.task, coder.dtype)  # Their index is not the fit's.
        return [Split(replace(served(rows), weight=rows.weight / sampler(rows)))]
    if grouped and settings.ordered:
        remedy = Remedy("Give groups or ordered, not both.", "Give --group or --ordered, not both.")
        raise InputError("Groups and time order would each pick the held-out rows.", remedy)
    if settings.ordered:  # When old rows fade, only the end of the series matters.
        return forward_splits(whole.validation, gap or 0, gap is not None and not settings.fades)
    return group_splits(whole.validation, seed) if grouped else []


def _window(settings: Settings, source: Source, coder: Coder, seen: int) -> Batch:
    source = source.weighted(lambda rows: rows.index >= seen - (settings.window or 0))
    source = source.weighted(coder.task.weigh)
    size = block_rows(len(coder.encoder.owners))
    batch = Batch.join(source.reduce(lambda rows: [coder(rows)], size) or [])
    return replace(batch, group=None)[np.arange(len(batch))]  # A copy, as users' arrays may change.
