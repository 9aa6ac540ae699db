"""Makes one calibration serve two instruments, from standards that were measured on both.

The treated spectra are damped where the standards differ, which is generalised least squares
weighting (Martens and others, 2003). That is part of the encoder, so it holds for every method.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from imrelm.data.cells import Cells, Rows, Schema
from imrelm.data.encoder import Encoder
from imrelm.errors import InputError, Remedy, warn
from imrelm.linalg.ridge import BayesianRidge
from imrelm.spectra.selection import independent_rows
from imrelm.spectra.treatments import Damping, Prepared, prepared_of
from imrelm.validation.splitter import k_folds

# Reads the standards on each instrument, given the fit's columns and those that they need not have.
OpenStandards = Callable[[Schema, frozenset[str]], list[Cells]]

_FEWEST = 4  # Standards. The novelty detector needs one for each of its folds.
_FOLDS = 6  # More would overstate the second instrument's error less, but each costs a fit.
_STRENGTH = 1e4  # Less would spare the first instrument, but leave gaps that curved layers widen.
_MISMATCH = 1.5  # The given pairs' squared distance over the best pairs'. Less would warn of noise.
_DIAGONAL = 10.0  # More would shun unsteady channels further, whatever they tell of the target.


class Transfer(NamedTuple):
    encoder: Encoder
    shifts: NDArray  # Each standard's second spectrum less its first, as rows of `Cells.numbers`.
    gap: float  # The mean square difference of the two predictions for a left-out standard.


def transferred(
    encoder: Encoder, standards: OpenStandards, subsample: Rows, target: NDArray
) -> Transfer:
    """Damp an encoder's spectrum, and rate that by ridge regression on left-out standards."""
    if not (part := prepared_of(encoder)):
        remedy = Remedy("Name its channels with spectra=.", "Name its channels with --spectra.")
        raise InputError("Standards need a model of a spectrum.", remedy)
    first, second = _spectra(encoder, part, standards)
    shifts = np.zeros((len(first), len(encoder.low)))
    shifts[:, part.columns] = second - first
    # A few standards span only some of the differences. Their variance in each input hints at more.
    variance = np.var(part(second) - part(first), axis=0) + 1e-12
    plain, part = part, _rescaled(part, np.sqrt(1 + _DIAGONAL * variance / variance.mean()))
    differences = part(second) - part(first)

    rows = independent_rows(subsample)
    cells, target, weight = subsample.cells[rows], target[rows], subsample.weight[rows]
    z = part(cells.dense_numbers(part.columns))
    others = encoder(cells)[:, np.setdiff1d(encoder.standard, encoder.places_of(Prepared))]
    folds, gaps = k_folds(np.arange(len(first)), _FOLDS), []
    for held in folds == np.unique(folds)[:, None]:
        x = (damping := _damping(differences[~held]))(z)
        ridge = BayesianRidge(x @ x.T + others @ others.T, target, weight)
        gaps.append(ridge(damping(differences[held]) @ x.T) - ridge(np.zeros((1, len(x)))))
    damping, gap = _damping(differences), float(np.square(np.vstack(gaps)).mean())
    spread = np.sqrt(damping(z).var(axis=0).mean()) or 1.0
    part = _rescaled(replace(part, damping=damping), spread)
    numeric = tuple(part if each is plain else each for each in encoder.numeric)
    return Transfer(replace(encoder, numeric=numeric), shifts, gap)


def _spectra(encoder: Encoder, part: Prepared, standards: OpenStandards) -> list[NDArray]:
    schema = encoder.schema
    spare = frozenset(schema.names) - {schema.names[schema.numeric[at]] for at in part.columns}
    first, second = (cells.dense_numbers(part.columns) for cells in standards(schema, spare))
    if len(first) != len(second) or len(first) < _FEWEST:
        raise InputError(
            f"There are {len(first):,} standards from the first instrument, and {len(second):,} "
            f"from the second. Give the same samples in the same order, at least {_FEWEST}."
        )
    if (empty := np.isnan([first, second]).all(axis=2).any(axis=0)).any():
        raise InputError(f"Standard {empty.argmax() + 1} lacks a spectrum. Leave it out of both.")
    first, second = map(part.step.interpolated, (first, second))
    costs = cdist(*(z - z.mean(axis=0) for z in map(part, (first, second))), "sqeuclidean")
    own, partner = linear_sum_assignment(costs)
    if costs.trace() > _MISMATCH * costs[own, partner].sum():
        odd = np.flatnonzero(partner != own)
        worst = odd[costs[odd, odd].argmax()]
        warn(
            f"The standards seem not to be in the same order: number {worst + 1} from the first "
            f"instrument is more like number {partner[worst] + 1} from the second. They are paired "
            "as they stand, which can ruin the model.",
            "unpaired standards",
            rows=len(odd),
        )
    return [first, second]


def _rescaled(part: Prepared, factor: NDArray | float) -> Prepared:
    return replace(part, scaled=replace(part.scaled, scale=part.scaled.scale * factor))


def _damping(differences: NDArray) -> Damping:
    """Project out the mean difference, and whiten by I + _STRENGTH·C for the others' covariance C.

    C is in units of a row's variance, which is 1 for each input.
    """
    mean = differences.mean(axis=0)
    rows = np.vstack([mean * 1e4, (differences - mean) * np.sqrt(_STRENGTH / len(differences))])
    _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    return Damping(axes.T, 1 - 1 / np.sqrt(1 + sizes**2))
