"""Weighs a spectrum's treatments by the marginal likelihood of ridge regression on each.

Each treatment is tried with its channels only centred, and also autoscaled. Fifty rows cannot tell
the best apart, so all likely ones are concatenated, and scaled so that their linear kernels form a
weighted sum, as in multiple kernel learning. Nested cross-validation rates that choice.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.data.encoder import Encoder, Scaled
from imrelm.linalg.ridge import BayesianRidge
from imrelm.linalg.threads import map_blocks
from imrelm.spectra.treatments import Prepared, Spectrum, Treatment, bands
from imrelm.validation.splitter import FOLDS, k_folds

_FILTERS = (0, 1), (1, 7), (1, 19), (1, 51), (2, 11), (2, 27), (2, 67)  # Order, and channels.
_TAPS_PER_STRIDE = 3  # Closer outputs of a filter nearly repeat each other, and widen the input.
_TEMPERING = 0.75  # More would follow a few rows' noise, and less would keep poor treatments.
_LEAST_WEIGHT = 0.05  # Beside the best treatment's. A lighter one would add little but width.
_ROWS = 400  # Each candidate costs an eigendecomposition, which is cubic in the rows.
_NESTED_ROWS = 150  # With more, the choice hardly flatters the error, and is slow to repeat.
_FEWEST_ROWS = 10  # With fewer, the choice would be noise, so the spectrum is taken as measured.


class _Candidate(NamedTuple):
    """A treatment, with each way to scale its outputs to a total variance of 1."""

    treatment: Treatment
    centre: NDArray
    scales: list[NDArray]
    grams: list[NDArray]


def with_spectrum(
    encoder: Encoder, channels: NDArray, wavelengths: NDArray, subsample: Rows, target: NDArray
) -> Encoder:
    """Add the channels to an encoder of the other columns. `subsample` has sampling weights."""
    rows = independent_rows(subsample)
    cells, target, weight = subsample.cells[rows], target[rows], subsample.weight[rows]
    share, x = weight / weight.sum(), cells.dense_numbers(channels)
    usual = np.ma.median(np.ma.masked_invalid(x), axis=0).filled(np.nan)
    usual = np.where(np.isnan(usual), (encoder.low + encoder.high)[channels] / 2, usual)
    spectrum = Spectrum(channels, wavelengths, usual, ())
    x, others = spectrum.interpolated(x), _gram(encoder(cells), share) / len(channels)

    def candidate(treatment: Treatment) -> _Candidate | None:
        z = treatment(x, len(channels))
        deviation = np.sqrt(share @ np.square(z - share @ z))
        if deviation.max() <= 1e-12 * np.abs(z).max():
            return None
        own = np.maximum(deviation, 0.01 * np.sqrt(np.mean(deviation**2)))
        scales = [each * np.linalg.norm(deviation / each) for each in (np.ones(len(own)), own)]
        grams = [_gram(z / scale, share) + others for scale in scales]
        return _Candidate(treatment, share @ z, scales, grams)

    treatments = list(_treatments(wavelengths))[: None if len(rows) >= _FEWEST_ROWS else 1]
    tried = list(filter(None, map_blocks(candidate, treatments)))
    tried = tried or [_Candidate(treatments[0], usual, [np.ones(len(usual))], [others])]
    grams = np.array([each.grams for each in tried])
    weights = _weights(grams, target, share)
    kept = [(each, own) for each, own in zip(tried, weights, strict=True) if own.any()]
    centre = np.concatenate([each.centre for each, _ in kept])
    scale = np.concatenate([(own @ np.power(each.scales, -2)) ** -0.5 for each, own in kept])
    scale /= np.sqrt(len(scale))  # On average they are at unit scale, like any other inputs.
    limit, places = 1e6 * scale, np.arange(len(scale))
    scaled = Scaled(places, centre, centre, scale, centre - limit, centre + limit, 0 * scale)
    spectrum = replace(spectrum, treatments=tuple(each.treatment for each, _ in kept))
    nested = _FEWEST_ROWS <= len(rows) <= _NESTED_ROWS
    optimism = _optimism(grams, weights, target, share) if nested else 1.0
    return replace(encoder, numeric=(*encoder.numeric, Prepared(spectrum, scaled, optimism)))


def _weights(grams: NDArray, target: NDArray, weight: NDArray) -> NDArray:
    """Weigh each treatment and scaling by its likelihood, tempered as no model here is true."""
    flat = grams.reshape(-1, *grams.shape[2:])
    fits = map_blocks(lambda gram: BayesianRidge(gram, target, weight), flat)
    deviances = np.array([fit.deviance for fit in fits])
    weights = np.exp((deviances.min() - deviances) * _TEMPERING / np.sqrt(len(target)))
    totals = (weights := weights.reshape(grams.shape[:2])).sum(axis=1, keepdims=True)
    weights *= totals > _LEAST_WEIGHT * totals.max()
    return weights / weights.sum()


def _optimism(grams: NDArray, weights: NDArray, target: NDArray, weight: NDArray) -> float:
    """Return the error when each fold weighs the treatments anew, over that with `weights`."""
    folds, squares = k_folds(np.argsort(np.lexsort(target.T))), np.full(2, 1e-30)
    for held in folds == np.arange(FOLDS)[:, None]:
        known, y, share = grams[..., ~held], target[~held], weight[~held]
        for i, own in enumerate([_weights(known[:, :, ~held], y, share), weights]):
            gram = np.tensordot(own, known)
            errors = BayesianRidge(gram[~held], y, share)(gram[held]) - target[held]
            squares[i] += weight[held] @ np.square(errors).sum(axis=1)
    return max(float(np.sqrt(squares[0] / squares[1])), 1.0)


def independent_rows(subsample: Rows) -> NDArray:
    """Pick validation rows. Two scans of one sample would favour what only tells samples apart."""
    rows = np.arange(len(subsample))
    if subsample.group is not None:
        firsts = np.sort(np.unique(subsample.group, return_index=True)[1])
        rows = firsts if len(firsts) >= 2 * _FEWEST_ROWS else rows
    rows = rows[:: 1 + len(rows) // (4 * _ROWS)]
    x = subsample.cells[rows].dense_numbers()
    rows = np.sort(list({row.tobytes(): i for row, i in zip(x, rows, strict=True)}.values()))
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), _ROWS)).astype(int)]


def _treatments(wavelengths: NDArray) -> Iterator[Treatment]:
    count, band = len(wavelengths), bands(wavelengths)  # No filter spans two bands.
    for snv, (order, width) in itertools.product((False, True), _FILTERS):
        half = width // 2
        starts = np.flatnonzero(band[2 * half :] == band[: max(count - 2 * half, 0)])
        if width == 1 or len(starts) >= 2 * width:
            taps = scipy.signal.savgol_coeffs(width, 2, order, use="dot") if order else np.ones(1)
            stride = max(width // _TAPS_PER_STRIDE, 1)
            yield Treatment(snv, order, taps, starts[::stride] + half)


def _gram(x: NDArray, share: NDArray) -> NDArray:
    x = x - share @ x
    return x @ x.T
