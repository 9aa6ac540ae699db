"""The one fit: survey the rows, grow the network, and calibrate it."""

import secrets
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from enum import Enum, auto
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Schema
from imrelm.data.encoding import review
from imrelm.data.spelling import name_key
from imrelm.diagnostics.leakage import (
    warn_of_group_input,
    warn_of_scans,
    warn_of_series,
    without_copies,
)
from imrelm.diagnostics.outliers import warn_of_gap_codes, warn_of_outliers
from imrelm.diagnostics.samples import screened
from imrelm.errors import InputError, Remedy, counted, listing, warn
from imrelm.linalg.device import check_device
from imrelm.linalg.threads import block_rows, one_blas_thread
from imrelm.methods import METHODS
from imrelm.methods.guided.additive import contrary_effects
from imrelm.methods.guided.sample import Sample
from imrelm.model.model import Model, UpdateState
from imrelm.online.log import latest_errors, logged
from imrelm.online.sensor import as_sensor, with_channels
from imrelm.series.lags import lagged
from imrelm.series.source import SeriesSource
from imrelm.series.timing import TIME, Series
from imrelm.settings import Settings
from imrelm.sources.source import Source, on_cluster
from imrelm.spectra.transfer import OpenStandards, transferred
from imrelm.tasks.calibration import MEMORY
from imrelm.text.choosing import chosen_columns, with_unread_text
from imrelm.text.fitting import TextFit
from imrelm.training.method import Growth, Method, cross_validate, regrow
from imrelm.training.problem import Coder, Problem
from imrelm.training.progress import Progress
from imrelm.training.survey import SUBSAMPLE_ROWS, Sampler, Survey, subsample_size, survey
from imrelm.trust.calibrating import calibrate, without_optimism
from imrelm.trust.explanation import draw_background
from imrelm.trust.novelty import fit_detector
from imrelm.validation.splitter import Split, forward_splits, group_splits

# Opens validation rows, once the fit knows the channels and the lags that they must have.
OpenValidation = Callable[[Schema, Series | None], Source]
# Threaded BLAS slows all solves up to this width, as NumPy's and SciPy's pools fight for the cores.
_WIDEST_ON_ONE_THREAD = 2000
_NOTABLE = 0.02  # The share of the error that is worth a warning, and a second fit to measure it.


class Purpose(Enum):
    """What a model is fitted for, which decides how strictly its rows are checked."""

    FINAL = auto()
    STREAM = auto()  # Outlying targets have been left out already, and later errors will judge it.
    TRIAL = auto()  # It is scored on other rows, or fitted again soon. One class is enough.


def fit(
    settings: Settings,
    source: Source,
    progress: Progress,
    validation: OpenValidation | None = None,
    scheduler: str | None = None,
    purpose: Purpose = Purpose.FINAL,
    standards: OpenStandards | None = None,
) -> Model:
    """Fit a model on any source, on the Dask cluster at `scheduler` if there is one."""
    series, gap, times = None, None, None
    if isinstance(source, SeriesSource):
        if standards:
            raise InputError("A time series takes no standards. Fit its rows as a plain table.")
        source, settings = lagged(source, settings.random_state), replace(settings, ordered=True)
        series, gap = source.plant.series, source.gap
        progress.lagged(series)
    with on_cluster(source, scheduler) as rows:
        model = fit_rows(settings, rows, progress, purpose, validation, gap, standards, series)
    if isinstance(source, SeriesSource):
        model, times = as_sensor(model, source), source.results.time
    model = logged(model, "fit", model.rows, 0, latest_errors(model, MEMORY), times)
    if purpose is Purpose.TRIAL:
        return model
    if purpose is Purpose.FINAL:  # A stream is not refused for what its warm-up has accepted.
        review(model.encoder)
    progress.left_out({name: why for name, why in model.encoder.unused.items() if why != TIME})
    return replace(model, encoder=model.encoder.knowing(source.layout.seen))


def fit_rows(
    settings: Settings,
    source: Source,
    progress: Progress,
    purpose: Purpose = Purpose.FINAL,
    validation: OpenValidation | None = None,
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
    sampled = replace(sampled, coder=_constrained(sampled.coder, settings, series))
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
    splits = [_given(validation, coder, series, seed)] if validation else _splits(whole, gap, seed)
    whole, rated_by = (whole, "validation") if splits else (without_copies(whole), "left-out")

    with one_blas_thread() if settings.width <= _WIDEST_ON_ONE_THREAD else nullcontext():
        fold = partial(text.fold, whole) if text else whole.fold
        folds = [*map(fold, splits)] or [whole]
        growth = cross_validate(method, folds, seed, rated_by)
        if purpose is not Purpose.TRIAL:
            _warn_of_cost(folds, growth, seed, series)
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


def _given(validation: OpenValidation, coder: Coder, series: Series | None, seed: int) -> Split:
    own = series and with_channels(series, coder.encoder.schema)
    source = validation(own.schema if own else coder.encoder.schema, own).weighted(coder.task.weigh)
    summary = source.summary()
    sampler = Sampler(SUBSAMPLE_ROWS, summary.rows, summary.weight)
    rows = source.sample(sampler, seed)
    served = Coder(coder.encoder, coder.task, coder.dtype)  # Their index is not the fit's.
    return Split(replace(served(rows), weight=rows.weight / sampler(rows)))


def _splits(whole: Problem, gap: int | None, seed: int) -> list[Split]:
    settings, grouped = whole.settings, whole.subsample.group is not None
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


def _constrained(coder: Coder, settings: Settings, series: Series | None) -> Coder:
    """Give the encoder each column's direction. A sensor's windows take that of their input.

    The guarantee is that a non-negative sum of monotone parts is monotone. Each part that reads a
    constrained number keeps to `Encoder.signs`, and all others read only `Encoder.free`.
    """
    encoder, task = coder.encoder, coder.task
    if settings.monotonic_cst is None:
        return coder
    schema = series.schema if series else encoder.schema
    if not (directions := _directions(settings.monotonic_cst, schema)).any():
        return coder
    for place in np.flatnonzero(directions):
        name = schema.names[place]
        kind = "channel" if name in encoder.schema.channels else schema.kinds[place]
        if kind != "number":
            raise InputError(f"Only numbers take monotonic constraints, but {name!r} is a {kind}.")
    if not (task.has_intervals or (task.labels is not None and task.width <= 2)):
        outputs = listing(task.outputs)
        raise InputError(f"Monotonic constraints are for quantities or two classes, not {outputs}.")
    if series:
        directions = np.pad(directions, (0, len(series.targets)))[series.owners]
    return replace(coder, encoder=replace(encoder, directions=directions))


def _directions(asked: dict | tuple, schema: Schema) -> NDArray:
    labels = schema.labels or schema.names
    if not isinstance(asked, dict):
        if len(asked) != len(labels):
            wanted = f"one for each of the {len(labels)} columns, {listing(labels)}"
            raise InputError(f"There are {len(asked)} monotonic constraints. Give {wanted}.")
        asked = dict(zip(labels, asked, strict=True))
    elif asked and not schema.named:
        remedy = Remedy("Give an array with −1, 0 or 1 for each.")
        raise InputError("The columns have no names for the constraints to go by.", remedy)
    signs: dict[str, int] = {}
    for name, sign in asked.items():
        key = name_key(str(name))
        alike = [name] if name in labels else [n for n in labels if name_key(n) == key]
        if len(alike) != 1:
            raise InputError(f"No input is named {name!r}. Constrain one of {listing(labels)}.")
        if signs.setdefault(alike[0], sign) != sign:
            raise InputError(f"{name!r} has two monotonic constraints. Give it one.")
    return np.array([signs.get(n, 0) for n in (schema.labelled if schema.labels else labels)], int)


def _warn_of_cost(
    folds: Sequence[Problem], growth: Growth, seed: int, series: Series | None
) -> None:
    """If an additive model goes against a constraint, compare with a fit that has none."""
    problem, encoder = folds[-1], folds[-1].coder.encoder
    if not encoder.signs.any():
        return
    free = list(map(_freed, folds))
    owners = series.owners[encoder.owners] if series else encoder.owners
    sample = Sample.of(free[-1], np.random.default_rng(seed))
    sizes = contrary_effects(sample, encoder.signs, owners)
    if not (names := [encoder.schema.names[own] for own in sizes if sizes[own] > _NOTABLE]):
        return
    problem.progress.say("Fitting without the monotonic constraints, to see what they cost.")
    other = cross_validate(METHODS[problem.settings.method], free, seed, "")
    error, least = (own.history[own.depth - 1]["error"] for own in (growth, other))
    measure = problem.coder.task.scorer.error_name
    if error > (1 + _NOTABLE) * least:
        warn(
            f"The data go against the direction given for {listing(names)}. The constraints raise "
            f"the validation {measure} from {least:.4g} to {error:.4g}. Check "
            "the direction. If it is right, the data may show how people react to the target.",
            "costly constraint",
            names,
        )


def _freed(problem: Problem) -> Problem:
    coder = replace(problem.coder, encoder=replace(problem.coder.encoder, directions=None))
    return replace(problem, coder=coder, progress=Progress())
