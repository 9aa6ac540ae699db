"""Fits a model: survey the data, settle which rows rate it, grow it and calibrate it."""

import secrets
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError, counted
from imrelm.features.cells import Rows
from imrelm.linalg.threads import block_rows, one_blas_thread
from imrelm.model.explanation import draw_background
from imrelm.model.model import Batch, Model, UpdateState
from imrelm.model.settings import Settings
from imrelm.sources.source import Source, uniform
from imrelm.training.calibrating import calibrate, warn_of_scans, warn_of_series
from imrelm.training.copies import without_copies
from imrelm.training.device import check_device
from imrelm.training.familiar import first_familiar
from imrelm.training.forward import grow_forward
from imrelm.training.gap_codes import warn_of_gap_codes
from imrelm.training.growth import Rule, Stage, grow, regrow
from imrelm.training.guided.correction import with_correction
from imrelm.training.guided.rule import guided_rule
from imrelm.training.memory import check_fit_memory
from imrelm.training.paper.rule import paper_rule
from imrelm.training.problem import Coder, Problem
from imrelm.training.progress import Progress
from imrelm.training.survey import PROBE_ROWS, Sampler, Survey, probe_size, survey
from imrelm.training.wild import warn_of_wild

RULES: dict[str, Rule] = {"relm": paper_rule, "imrelm": paper_rule, "guided": guided_rule}

_HELD_OUT = 0.2
_LEAST_HELD_ROWS = 50


def fit_model(
    settings: Settings,
    source: Source,
    validation: Source | None = None,
    progress: Progress | None = None,
    allow_one_class: bool = False,
    screened: bool = False,  # As a stream's rows are: for wild targets, and by later errors.
    gap: int | None = None,  # For a series, the rows to leave out before each forward fold.
) -> Model:
    progress = progress or Progress()
    check_device(settings.device)
    if settings.method == "relm":
        settings = replace(settings, n_layers=1)
    seed = secrets.randbits(63) if settings.random_state is None else settings.random_state
    found = survey(settings, source, seed, progress)
    coder, rule = found.coder, RULES[settings.method]
    if not allow_one_class:
        coder.task.check_learnable()
    rows, inputs = found.sampler.rows, len(coder.encoder.owners)
    sampled, found = found, found.thinned(probe_size(settings, source.layout, rows), seed)
    check_fit_memory(settings, rows, found.probe.cells, inputs, coder.task.width)
    progress.understood(rows, coder.encoder, coder.task)
    codes = warn_of_gap_codes(coder.encoder, coder.task, found.probe)
    if not screened:
        warn_of_wild(coder.task, found.probe, codes)

    sample = replace(coder(sampled.probe), weight=sampled.importance)
    in_probe = np.searchsorted(sample.index, found.probe.index)
    whole = Problem(
        settings=settings,
        source=found.source,
        coder=coder,
        rows=rows,
        probe=replace(sample[in_probe], weight=found.probe.weight),
        sample=sample,
        importance=found.importance,
        complete=found.sampler.takes_all,
        validation=None if validation is None else _sampled(validation, coder, seed),
        progress=progress,
    )
    holds_out = validation is None and (found.probe.group is not None or settings.ordered)
    problem = _hold_out(whole, found, sampled.probe, seed) if holds_out else whole
    if problem.validation is None:
        problem = whole = without_copies(whole)
    rated_by = "left-out" if problem.validation is None else "validation"
    # Threaded BLAS slows all but large solves, as the pools of NumPy and SciPy fight for the cores.
    with one_blas_thread() if settings.width <= 2000 else nullcontext():
        if gap is None or problem is whole:
            growth = grow(rule, problem, seed, rated_by)
        else:
            problem, growth = grow_forward(rule, whole, problem, gap, seed)
        stage = growth.stage
        if problem is not whole:
            progress.say("Training again on all rows, with these choices.")
            stage = regrow(rule, replace(whole, validation=whole.probe[:0]), seed, stage)
        window = _window(settings, source, coder, found.seen) if settings.window else None
        if rule is guided_rule:
            stage, window = with_correction(whole, stage, window, found.seen, seed)

    if not screened:
        warn_of_series(problem, growth.stage.scores)
        warn_of_scans(problem)
    familiar, memory = first_familiar(settings, coder.encoder, sampled.probe, found.seen, seed)
    model = Model(
        settings=settings,
        encoder=coder.encoder,
        task=coder.task,
        network=stage.network,
        calibration=calibrate(problem, growth.stage.scores, seed),
        history=growth.history,
        rated_by=rated_by,
        stopped=growth.stopped,
        rows=rows,
        importances=_importances(coder, stage),
        state=UpdateState(
            stage.moments, stage.readout_alphas, found.seen, found.seen, window, memory=memory
        ),
        familiar=familiar,
        background=draw_background(found.probe.cells, coder.outputs(found.probe), found.importance),
    )
    tried = counted(len(model.history), "layer")
    progress.say(f"Kept {model.n_layers} of {tried}: {model.stopped}.")
    return model


def _sampled(validation: Source, coder: Coder, seed: int) -> Batch:
    validation = validation.weighted(coder.task.weigh)
    summary = validation.summary()
    sampler = Sampler(PROBE_ROWS, summary.rows, summary.weight)
    rows = validation.sample(sampler, seed)
    return replace(coder(rows), weight=rows.weight / sampler(rows))


def _hold_out(whole: Problem, found: Survey, sampled: Rows, seed: int) -> Problem:
    """Set aside a fifth of the weight: the last rows, or whole groups."""
    grouped = found.probe.group is not None
    if grouped and whole.settings.ordered:
        raise InputError("Give either groups or ordered, not both: each picks the held-out rows.")

    def key(rows: Rows) -> NDArray:
        return rows.index if rows.group is None else uniform(rows.group, seed)

    keys, places = np.unique(key(found.probe), return_inverse=True)
    if len(keys) < 2:
        if grouped:
            raise InputError(
                "All rows are in one group, so none can be held out. Leave groups out."
            )
        return whole
    before = np.cumsum(np.bincount(places, whole.importance))
    cut = 1 + int(np.argmin(np.abs(before[:-1] - (1 - _HELD_OUT) * before[-1])))
    if not grouped:  # Under quick forgetting, a fifth of the weight is a row or two.
        cut = min(cut, len(keys) - min(len(keys) // 5, _LEAST_HELD_ROWS))
    first_held = keys[cut]
    kept = key(found.probe) < first_held
    return replace(
        whole,
        source=whole.source.weighted(lambda rows: key(rows) < first_held),
        rows=round(whole.rows * kept.mean()),
        probe=whole.probe[kept],
        importance=whole.importance[kept],
        sample=whole.sample[key(sampled) < first_held],
        validation=whole.rated[~kept],
    )


def _window(settings: Settings, source: Source, coder: Coder, seen: int) -> Batch:
    source = source.weighted(lambda rows: rows.index >= seen - (settings.window or 0))
    source = source.weighted(coder.task.weigh)
    size = block_rows(len(coder.encoder.owners))
    batch = Batch.join(source.reduce(lambda rows: [coder(rows)], size) or [])
    return batch[np.arange(len(batch))]  # A copy, as the user's arrays may change.


def _importances(coder: Coder, stage: Stage) -> NDArray | None:
    if stage.relevance is None:
        return None
    encoder = coder.encoder
    totals = np.bincount(encoder.owners, stage.relevance, len(encoder.schema.names))
    return totals / (totals.sum() or 1.0)
