"""Finds the samples of a calibration whose spectrum or whose reference does not belong.

A spectrum is judged by Hotelling's T² and the Q residual of robust principal components, and a
reference by its left-out residual. Real samples have heavy tails, so each limit is a multiple of a
high quantile.
"""

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Cells, Rows
from imrelm.data.encoder import Encoder
from imrelm.data.encoding import IDENTIFIER
from imrelm.errors import counted, some, warn
from imrelm.linalg.ridge import BayesianRidge
from imrelm.records import stored
from imrelm.spectra.treatments import spectrum_of
from imrelm.training.problem import Problem
from imrelm.validation.splitter import FOLDS, k_folds

_FEWEST_ROWS = 20  # Fewer do not show what is usual.
_AXES_ROWS, _MOST_AXES = 200, 20  # More would see finer faults, at a cost in time.
_STARTS = 12  # More would find a larger number of like bad scans, at a cost in time.
_LEAST_NOISE = 1e-3  # As a share of a channel's variance. Finer faults are not worth naming.
_QUANTILE = 0.85  # A higher one would follow a long tail better, but fewer outliers would hide it.
_SPECTRUM_LIMIT, _REFERENCE_LIMIT = 5.0, 4.0  # In such quantiles. Lower ones name sound samples.
_SUSPECT = 0.75  # Of the limit. A lower share would unmask more, and name more sound samples.
_MOST_NAMED = 10  # In a message or a plot, which should stay readable.


@stored("screening")
class Screening:
    """How far each sample of a fit lay from the others. Beyond 1, it does not belong."""

    distance: NDArray
    residual: NDArray  # Of the target that is furthest off. It is NaN where it is not known.
    named: NDArray  # The places of the furthest that do not belong,
    names: tuple[str, ...]  # and what the user calls them.


def screened(problem: Problem, scores: NDArray | None, rows: Rows, warns: bool) -> Screening | None:
    """Judge some training rows. `scores` are the validation rows', if those are among them."""
    encoder, task = problem.coder.encoder, problem.coder.task
    if not (spectrum := spectrum_of(encoder)) or len(rows) < _FEWEST_ROWS:
        return None
    distance = _distances(spectrum.interpolated(rows.cells.dense_numbers(spectrum.columns)))
    residual, held = np.full(len(rows), np.nan), problem.validation
    if not task.has_intervals:  # A rare class may lie apart, and still belongs.
        _, label, sizes = np.unique(
            problem.coder.outputs(rows), return_inverse=True, return_counts=True, axis=0
        )
        apart = (2 * np.bincount(label.ravel(), distance > 1) > sizes) & (sizes > 2)
        distance = np.where(apart[label.ravel()], np.minimum(distance, 1.0), distance)
    elif scores is not None and len(held) >= _FEWEST_ROWS:
        errors = _residuals(held, task.loss.mean(scores), encoder.standard)
        worst = errors[np.arange(len(errors)), np.abs(errors).argmax(axis=1)]
        _, at, own = np.intersect1d(rows.index, held.index, return_indices=True)
        # An unusual spectrum is predicted less well, whatever its reference.
        residual[at] = worst[own] / np.sqrt(np.maximum(distance[at] * _SPECTRUM_LIMIT, 1.0))

    far = {"spectrum": distance, "reference": np.nan_to_num(abs(residual)) * (distance <= 1)}
    named, names = np.empty(0, np.intp), list[str]()
    for what, measure in far.items():
        if not (count := int((measure > 1).sum())):
            continue
        at = np.argsort(-measure)[: min(count, _MOST_NAMED)]
        at = at[np.argsort(rows.index[at])]
        called = _identifiers(encoder, rows.cells[at]) or problem.source.places(rows.index[at])
        named, names = np.append(named, at), names + called
        if warns:
            unlike = "the others" if what == "spectrum" else "what the other samples predict"
            warn(
                f"The {what} of {counted(count, 'sample')} is far from {unlike}: "
                f"{some(called, _MOST_NAMED, count)}. Such samples are learnt as they are. "
                "Measure them again, or leave their rows out.",
                f"outlying {what}",
                rows=count,
            )
    return Screening(distance, residual, named, tuple(names))


def _residuals(rows: Batch, predicted: NDArray, inputs: NDArray) -> NDArray:
    """Return the left-out residuals over their limit.

    Wrong references spoil the other rows' predictions, and hide among those. So suspects may also
    be shown up by ridge regression without them.
    """
    errors = _relative(rows.target - predicted) / _REFERENCE_LIMIT
    if not (suspect := np.abs(errors) > _SUSPECT).any():
        return errors
    sound = np.flatnonzero(~suspect.any(axis=1))[:: 1 + len(rows) // _AXES_ROWS]
    x, again = rows.x[:, inputs].astype(float), np.zeros(errors.shape)
    for held in k_folds(np.arange(len(rows)), group=rows.group) == np.arange(FOLDS)[:, None]:
        if len(known := sound[~held[sound]]):
            ridge = BayesianRidge(x[known] @ x[known].T, rows.target[known], rows.weight[known])
            again[held] = rows.target[held] - ridge(x[held] @ x[known].T)
    again = _relative(again) / _REFERENCE_LIMIT
    return np.where(suspect & (np.abs(again) > np.abs(errors)), again, errors)


def _distances(x: NDArray) -> NDArray:
    """Return each row's distance from the principal components of other, usual rows.

    Bad scans of one kind would vouch for each other. So, as in FAST-MCD (Rousseeuw and Van
    Driessen, 1999), small random subsets, some of which hold none, first tell which rows are usual.
    """
    z, rng = _relative(x - np.median(x, axis=0)), np.random.default_rng(0)
    first = np.zeros(len(z))
    for _ in range(_STARTS):
        known, rest = np.split(rng.permutation(len(z)), [min(len(z), _AXES_ROWS) // 4])
        first[rest] = np.maximum(first[rest], _relative(_t_and_q(z[known], z[rest])).max(axis=1))
    usual, found = first <= np.quantile(first, _QUANTILE), np.zeros((len(z), 2))
    for held in k_folds(rng.permutation(len(z))) == np.arange(FOLDS)[:, None]:
        found[held] = _t_and_q(z[usual & ~held][:: 1 + len(z) // _AXES_ROWS], z[held])
    return _relative(found).max(axis=1) / _SPECTRUM_LIMIT


def _t_and_q(known: NDArray, z: NDArray) -> NDArray:
    """Return the roots of the rows' T² and Q, under the principal components of `known` rows."""
    _, sizes, axes = np.linalg.svd(known - (centre := known.mean(axis=0)), full_matrices=False)
    count = min(len(sizes) // 2, _MOST_AXES)
    scores = (z - centre) @ axes[:count].T
    t = np.square(scores) @ (1 / (sizes[:count] ** 2 / len(known) + _LEAST_NOISE))
    q = np.square(z - centre - scores @ axes[:count]).mean(axis=1) + _LEAST_NOISE / z.shape[1]
    return np.sqrt(np.column_stack([t / count, q]))


def _relative(values: NDArray) -> NDArray:
    """Divide each column by a high quantile of its sizes."""
    usual = np.quantile(np.abs(values), _QUANTILE, axis=0)
    return values / np.maximum(usual, 1e-6 * usual.max() + 1e-9)


def _identifiers(encoder: Encoder, cells: Cells) -> list[str]:
    """Return the rows' entries in the first column that names them all, if there is one."""
    schema = encoder.schema
    for place, name in enumerate(schema.names):
        if encoder.unused.get(name) != IDENTIFIER:
            continue
        if place in schema.textual:
            values = cells.texts[:, schema.textual.index(place)].tolist()
        else:
            numbers = cells.dense_numbers()[:, schema.numeric.index(place)]
            values = [None if np.isnan(number) else int(number) for number in numbers]
        if None not in values:
            return [f"{name} {value!r}" for value in values]
    return []
