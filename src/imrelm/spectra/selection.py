"""Selects a spectrum's preprocessing by the leave-one-out error of ridge regression.

Each treatment is tried with its channels only centred, and also autoscaled. Fifty rows cannot tell
the best few apart, so those are concatenated, and scaled so that their linear kernels form a
weighted sum, as in multiple kernel learning.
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
from imrelm.linalg.ridge import RidgePath
from imrelm.linalg.threads import map_blocks
from imrelm.spectra.treatments import TAPS_PER_STRIDE, Prepared, Spectrum, Treatment, bands

_FILTERS = (0, 1), (1, 7), (1, 19), (1, 51), (2, 11), (2, 27), (2, 67)  # Order, and channels.
_MOST_KEPT = 4  # More would hedge the choice better, but each widens the network's input.
_LEAST_WEIGHT = 0.05  # Beside the best treatment's. A lighter one would add little but width.
_ROWS = 400  # Each candidate costs an eigendecomposition, which is cubic in the rows.
_FEWEST_ROWS = 10  # With fewer, the choice would be noise, so the spectrum is taken as measured.
_PENALTIES = 10.0 ** np.arange(-9, 1, 0.25)  # Relative to the kernel's trace.


class _Candidate(NamedTuple):
    error: float
    treatment: Treatment
    centre: NDArray
    scale: NDArray  # It leaves a total variance of 1.


def with_spectrum(
    encoder: Encoder, channels: NDArray, wavelengths: NDArray, subsample: Rows, target: NDArray
) -> Encoder:
    """Add the channels to an encoder of the other columns. `subsample` has sampling weights."""
    rows = _independent(subsample)
    cells, target, weight = subsample.cells[rows], target[rows], subsample.weight[rows]
    share, x = weight / weight.sum(), cells.dense_numbers(channels)
    usual = np.ma.median(np.ma.masked_invalid(x), axis=0).filled(np.nan)
    usual = np.where(np.isnan(usual), (encoder.low + encoder.high)[channels] / 2, usual)
    spectrum = Spectrum(channels, wavelengths, usual, ())
    x, others = spectrum.interpolated(x), _kernel(encoder(cells), share) / len(channels)

    def candidates(treatment: Treatment) -> Iterator[_Candidate]:
        z = treatment(x, len(channels))
        centre = share @ z
        deviation = np.sqrt(share @ np.square(z - centre))
        if deviation.max() > 1e-12 * np.abs(z).max():
            own = np.maximum(deviation, 0.01 * np.sqrt(np.mean(deviation**2)))
            for scale in np.ones(len(deviation)), own:
                scale = scale * np.linalg.norm(deviation / scale)
                error = _left_out_error(_kernel(z / scale, share) + others, target, share)
                yield _Candidate(error, treatment, centre, scale)

    treatments = list(_treatments(wavelengths))[: None if len(rows) >= _FEWEST_ROWS else 1]
    tried = itertools.chain(*map_blocks(lambda each: list(candidates(each)), treatments))
    best = sorted(tried, key=lambda each: each.error)[:_MOST_KEPT]
    best = best or [_Candidate(1.0, treatments[0], usual, np.ones(len(usual)))]
    # With more rows, a smaller difference in error tells.
    weights = np.array([best[0].error / each.error for each in best]) ** np.sqrt(len(rows))
    best = best[: np.count_nonzero(weights > _LEAST_WEIGHT)]
    weights = weights[: len(best)] / weights[: len(best)].sum()
    centre = np.concatenate([each.centre for each in best])
    scale = np.concatenate([e.scale / np.sqrt(w) for e, w in zip(best, weights, strict=True)])
    scale /= np.sqrt(len(scale))  # On average they are at unit scale, like any other inputs.
    limit, places = 1e6 * scale, np.arange(len(scale))
    scaled = Scaled(places, centre, centre, scale, centre - limit, centre + limit, 0 * scale)
    spectrum = replace(spectrum, treatments=tuple(each.treatment for each in best))
    return replace(encoder, numeric=(*encoder.numeric, Prepared(spectrum, scaled)))


def _independent(subsample: Rows) -> NDArray:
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
            stride = max(width // TAPS_PER_STRIDE, 1)
            yield Treatment(snv, order, taps, starts[::stride] + half)


def _kernel(x: NDArray, share: NDArray) -> NDArray:
    x = (x - share @ x) * np.sqrt(share)[:, None]
    return x @ x.T


def _left_out_error(kernel: NDArray, target: NDArray, share: NDArray) -> float:
    """Return the least leave-one-out error of ridge regression, from a weighted, centred kernel K.

    With G = α(K + αI)⁻¹, row i's error is (Gy)ᵢ / (Gᵢᵢ − shareᵢ), where the share is the
    intercept's leverage (Rifkin and Lippert, "Notes on regularized least squares", 2007).
    """
    target = (target - share @ target) * np.sqrt(share)[:, None]
    path = RidgePath(kernel, target, alphas := _PENALTIES * np.trace(kernel))
    slack = np.maximum(alphas * path.products(path.vectors, path.vectors) - share[:, None], 1e-12)
    errors = path.predictions(path.vectors) * (alphas / slack)[:, :, None]
    return np.square(errors).sum(axis=(0, 2)).min() + 1e-30
