"""Online learning. The layers stay frozen; the final read-outs equal a batch solve on all rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.arrays import map_arrays
from imrelm.linalg.factor import CholeskyFactor
from imrelm.linalg.moments import Each, Form, Moments
from imrelm.linalg.threads import map_blocks, one_blas_thread, split
from imrelm.model.calibration import MEMORY, Outcomes
from imrelm.model.model import Batch, Model, UpdateState, block_rows
from imrelm.model.settings import Settings
from imrelm.model.targets import Classes, Values
from imrelm.network.network import Features, Network
from imrelm.sources.source import Appended, HeldRows, Source, add
from imrelm.tables.cells import Cells, Rows
from imrelm.training.fit import fit_model, outcome_memory
from imrelm.training.memory import check_memory
from imrelm.training.problem import Coder
from imrelm.training.progress import Progress
from imrelm.training.ridge import factor_moments, readout
from imrelm.training.survey import class_weighting, fading

WARM_UP_ROWS = 1000
_REFIT_GROWTH = 1.1


def start_stream(
    settings: Settings, source: Source, classes: NDArray | None, progress: Progress | None = None
) -> Model:
    """Fit on a stream's first rows, and keep them while they are too few to freeze the layers."""
    young = source.count() < WARM_UP_ROWS
    model = fit_model(settings, source, None, progress, classes, allow_one_class=young)
    return _keeping(model, _gathered(source)) if young else model


def update_model(model: Model, source: Source, progress: Progress | None = None) -> Model:
    """Return the model after it has learnt more rows. The given one is left as it was."""
    state, targets = _state(model), model.targets
    if state.warm_up is None:
        return _learn(model, source, progress or Progress())
    everything = Appended(state.warm_up, source)
    classes = targets.classes if isinstance(targets, Classes) else None
    count = len(state.warm_up) + source.count()
    if count < min(WARM_UP_ROWS, _REFIT_GROWTH * state.fitted_on):
        rows = _gathered(everything)
        if not isinstance(targets, Classes) or targets.places(rows.y).min() >= 0:
            new = HeldRows(source.layout, _gathered(source))
            return _keeping(_learn(model, new, Progress()), rows)
    return replace(start_stream(model.settings, everything, classes, progress), origin=model.origin)


def _state(model: Model) -> UpdateState:
    if model.state is None:
        raise InputError(
            "This model was saved with updatable=False, so it cannot learn more rows. "
            "Fit it again, or use a copy that was saved whole."
        )
    return model.state


def _gathered(source: Source) -> Rows:
    def copied(rows: Rows) -> list[Rows]:
        cells = Cells(rows.cells.dense_numbers(), rows.cells.texts)
        y = rows.y.astype(object) if rows.y.ndim == 1 else rows.y  # Labels keep their own types.
        return [replace(rows, cells=cells, y=y)[np.arange(len(rows))]]

    return Rows.join(source.reduce(copied, WARM_UP_ROWS) or [])


def _keeping(model: Model, rows: Rows) -> Model:
    return replace(model, state=replace(_state(model), warm_up=rows))


@dataclass(frozen=True)
class _News:
    """What some new rows bring."""

    rows: int
    moments: Each
    outcomes: Outcomes
    extremes: NDArray  # Rows that bound the targets.
    window: list[Batch]

    def __add__(self, other: "_News") -> "_News":
        extremes = np.concatenate([self.extremes, other.extremes])
        return _News(
            self.rows + other.rows,
            self.moments + other.moments,
            Outcomes.join([self.outcomes, other.outcomes])[-MEMORY:],
            np.stack([extremes.min(axis=0), extremes.max(axis=0)]),
            self.window + other.window,
        )


def _learn(model: Model, source: Source, progress: Progress) -> Model:
    state, settings, targets = _state(model), model.settings, model.targets
    widths = [len(moments.x_mean) for moments in state.moments]
    if state.factors is None:
        check_memory(5 * sum(width**2 for width in widths), settings.n_hidden)
    count = source.count()
    source = source.weighted(functools.partial(_counts, model, count))
    coder, network = Coder(model.encoder, targets, settings.dtype), model.network
    measure = functools.partial(_measure, coder, network, settings, count, state.seen)
    size = block_rows(max(*widths, len(model.encoder.schema.names)))
    with one_blas_thread():  # The products are small, and NumPy and SciPy take turns.
        with progress.task("Learning", count) as watch:
            news = source.reduce(measure, size, watch)
        if news is None:
            raise InputError("There are no rows to learn from, or every weight is zero.")
        state = _advanced(state, settings, network, news, count)
        pairs = zip(state.moments, state.factors or (), strict=True)
        readouts = tuple(readout(moments, factor.solve(moments.cross)) for moments, factor in pairs)
    return replace(
        model,
        targets=targets.widened(news.extremes) if isinstance(targets, Values) else targets,
        network=network.with_readouts(map_arrays(lambda a: a.astype(settings.dtype), readouts)),
        calibration=model.calibration.followed(
            news.outcomes, outcome_memory(settings), targets.task
        ),
        rows=model.rows + news.rows,
        state=state,
    )


def _counts(model: Model, count: int, rows: Rows) -> NDArray:
    """Weigh rows by class, and leave out those that will have faded by the batch's end."""
    alive = fading(model.settings, count, rows.index) > 0
    if isinstance(model.targets, Classes):
        return alive * class_weighting(model.targets, rows)
    return alive


def _measure(
    coder: Coder, network: Network, settings: Settings, count: int, seen: int, rows: Rows
) -> _News:
    batch = coder(rows)
    labelled = not isinstance(coder.targets, Values)
    weight = np.ones(len(batch)) if settings.fades else batch.weight.copy()
    residual = batch.target - network(batch.x)
    outcomes = Outcomes(residual, weight, batch.target)[-MEMORY:]
    y = batch.target if labelled else rows.y
    return _News(
        len(rows),
        _moments(network, batch, batch.weight * fading(settings, count, batch.index)),
        outcomes,
        np.stack([y.min(axis=0), y.max(axis=0)]),
        [replace(batch, index=batch.index + seen)] if settings.window else [],
    )


def _moments(network: Network, batch: Batch, weight: NDArray) -> Each:
    def measure(part: Features) -> Moments:
        # Always in float64: the penalty is frozen, so float32's noise would outgrow it.
        x = np.asarray(part.values, np.float64)
        form: Form = "loose" if len(x) < x.shape[1] else "square"
        return Features(x, part.rows, part.share).moments(batch.target, weight, form)

    return Each(map(measure, network.features(batch.x)))


def _held_moments(network: Network, batch: Batch, forgetting: float, seen: int) -> Each:
    weight = batch.weight * np.maximum(forgetting ** (seen - 1.0 - batch.index), 1e-100)
    blocks = split(len(batch), 2048)
    parts = map_blocks(lambda rows: _moments(network, batch[rows], weight[rows]), blocks)
    return functools.reduce(add, parts)


def _advanced(
    state: UpdateState, settings: Settings, network: Network, news: _News, count: int
) -> UpdateState:
    """Add the new rows to the moments, take out those that leave the window, and factor them."""
    seen, decay = state.seen + count, settings.forgetting**count
    before = state.moments if decay == 1 else tuple(moments * decay for moments in state.moments)
    moments: tuple[Moments, ...] = tuple(map(add, before, news.moments))
    # Forgetting spares α, which makes it a change of full rank: the factors are then no use.
    factors = state.factors if decay == 1 else None
    factors = _changed(factors, CholeskyFactor.update, before, news.moments)
    window, wear = state.window, state.wear * decay
    if window is not None:
        window = Batch.join([window, *news.window])
        leaving = int(np.searchsorted(window.index, seen - (settings.window or 0)))
        if leaving:
            old, window = window[:leaving], window[leaving:]
            gone = _held_moments(network, old, settings.forgetting, seen)
            wear = wear + _weights(gone)
            # Subtraction leaves rounding behind, so sum afresh each time the window turns over.
            if (2 * wear > _weights(moments)).any():
                moments = _held_moments(network, window, settings.forgetting, seen)
                factors, wear = None, 0.0
            else:
                moments = tuple(map(Moments.__sub__, moments, gone))
                factors = _changed(factors, CholeskyFactor.downdate, moments, gone)
    age = state.factor_age + count
    if factors is None or age > max(len(part.x_mean) for part in moments):
        # Once in L rows is still O(L²) a row.
        factors, age = tuple(map(factor_moments, moments, state.alphas)), 0
    return replace(
        state, moments=moments, seen=seen, window=window, wear=wear, factors=factors, factor_age=age
    )


def _weights(moments: tuple[Moments, ...]) -> NDArray:
    return np.array([part.weight for part in moments])


def _changed(
    factors: tuple[CholeskyFactor, ...] | None,
    change: Callable[[CholeskyFactor, NDArray], CholeskyFactor],
    rest: tuple[Moments, ...],
    part: tuple[Moments, ...],
) -> tuple[CholeskyFactor, ...] | None:
    """Update or downdate the factors by `part`. None if factoring afresh is quicker or safer."""
    if factors is None or any(factor.correction.any() for factor in factors):
        return None
    if any(few.square is not None or 4 * len(few.loose) > len(few.x_mean) for few in part):
        return None
    return tuple(
        change(factor, np.concatenate([few.loose, others.gap(few)])) if few.weight else factor
        for factor, others, few in zip(factors, rest, part, strict=True)
    )
