"""Spectral preprocessing: interpolation of gaps, SNV, and Savitzky–Golay derivatives."""

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.data.encoder import Encoder, Numeric, Scaled
from imrelm.linalg.arrays import Array, namespace, pick_columns
from imrelm.records import stored


@stored("treatment")
class Treatment:
    """An optional scatter correction, and then a Savitzky–Golay filter."""

    snv: bool  # The standard normal variate: each spectrum less its mean, over its deviation.
    order: int  # Of the derivative.
    taps: NDArray
    centres: NDArray  # The channels at which the filter is taken.

    def __call__(self, x: Array, width: int) -> Array:
        if self.snv:
            xp = namespace(x)
            x = x - xp.sum(x, axis=1, keepdims=True) / width
            x /= xp.sqrt(xp.sum(x * x, axis=1, keepdims=True) / width + 1e-30)
        starts = self.centres - len(self.taps) // 2
        terms = (pick_columns(x, starts + i) * tap for i, tap in enumerate(self.taps))
        return sum(terms, next(terms))

    def __str__(self) -> str:
        derivative = f"derivative {self.order} over {len(self.taps)} channels"
        return " and ".join(["SNV"] * self.snv + [derivative] * bool(self.order)) or "as measured"


@stored("spectrum")
class Spectrum:
    """The channels of a spectrum, and the treatments whose outputs are concatenated."""

    columns: NDArray  # The channels, by rising wavelength.
    wavelengths: NDArray  # The numbers in their names, or else their places.
    usual: NDArray  # Each channel's median.
    treatments: tuple[Treatment, ...]

    @property
    def owners(self) -> NDArray:
        return np.concatenate([self.columns[each.centres] for each in self.treatments])

    def __call__(self, x: Array) -> Array:
        x, width = self.interpolated(x), len(self.columns)
        return namespace(x).concatenate([each(x, width) for each in self.treatments], axis=1)

    def __str__(self) -> str:
        ways = "; ".join(dict.fromkeys(map(str, self.treatments)))
        ways = ways if len(self.treatments) <= 4 else f"{len(self.treatments)} treatments"
        return f"{len(self.columns):,} channels ({ways})"

    def smoothed_importances(self, shares: NDArray) -> NDArray:
        """Return the channels' importances, smoothed across those that the filters skip."""
        stride = max(np.diff(each.centres[:2]).sum() for each in self.treatments)
        return scipy.ndimage.gaussian_filter1d(shares[self.columns], max(stride, 1) / 2)

    def interpolated(self, x: Array) -> Array:
        """Fill gaps by linear interpolation of each row's offset from the median spectrum.

        A fixed value would be a spike on a row with another baseline, which derivatives magnify.
        The nearest channel on each side is found by doubling shifts, so that ONNX needs no loop.
        """
        xp, places = namespace(x), np.arange(len(self.columns))
        if xp is np and not np.isnan(x).any():
            return x
        total = mass = 0.0
        for side in -1, 1:
            offset = x - self.usual
            distance = offset * 0.0
            for shift in 2 ** np.arange(len(places).bit_length()):
                gap, beside = xp.isnan(offset), np.clip(places + side * shift, 0, places[-1])
                offset = xp.where(gap, pick_columns(offset, beside), offset)
                distance = xp.where(gap, pick_columns(distance, beside) + shift, distance)
            gap = xp.isnan(offset)
            weight = xp.where(gap, 0.0, 1.0) / xp.where(gap, 1.0, distance + 1e-9)
            total, mass = xp.where(gap, 0.0, offset) * weight + total, weight + mass
        return xp.where(xp.isnan(x), total / (mass + 1e-30) + self.usual, x)


def bands(wavelengths: NDArray) -> NDArray:
    """Number the stretches of channels between which a part of the spectrum was cut out."""
    steps = np.diff(wavelengths, prepend=wavelengths[0])
    return np.cumsum(steps > 2.5 * scipy.ndimage.median_filter(steps, 9, mode="mirror"))


@stored("damping")
class Damping:
    """Shrinks rows along some orthonormal axes, each by its own share."""

    axes: NDArray
    shares: NDArray

    def __call__(self, z: Array) -> Array:
        return z - ((z @ self.axes) * self.shares) @ self.axes.T


@stored("prepared")
class Prepared(Numeric):
    """The numbers that are derived from a spectrum's channels, scaled."""

    step: Spectrum
    scaled: Scaled
    optimism: float = 1.0  # The factor by which the choice of treatments flatters the error.
    damping: Damping | None = None  # Of the directions in which two instruments differ.

    @property
    def columns(self) -> NDArray:  # type: ignore[override]
        return self.step.columns

    @property
    def owners(self) -> NDArray:
        return self.step.owners

    def __call__(self, x: Array) -> Array:
        z = self.scaled(self.step(x))
        return self.damping(z) if self.damping else z


def prepared_of(encoder: Encoder) -> Prepared | None:
    return next((part for part in encoder.numeric if isinstance(part, Prepared)), None)


def spectrum_of(encoder: Encoder) -> Spectrum | None:
    return part.step if (part := prepared_of(encoder)) else None
