"""The nodes of guided layers."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, like, map_arrays, namespace, pick_columns, to_numpy
from imrelm.network.activations import tanh
from imrelm.network.layers import Linear

# Radial nodes are rebuilt from their centres when a model is loaded, so these two are part of the
# file format. The first rounds off a peak, where a root would magnify the rounding of a zero.
_PEAK = 1e-5
_JITTER = 0.003


@dataclass(frozen=True)
class Unbent:
    """Undoes the encoder's soft bound, z / √(1 + softness·z²), out to about 8 deviations."""

    softness: NDArray

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        return x / xp.sqrt(xp.clip(x * x * -self.softness + 1.0, 0.2, None))


@dataclass(frozen=True)
class Stairs:
    """Smooth steps from −1 to 1, each along a single input."""

    columns: NDArray
    threshold: NDArray
    steepness: NDArray

    def __call__(self, x: Array) -> Array:
        z = pick_columns(x, self.columns)
        z -= self.threshold
        z *= self.steepness
        return tanh(z)


@dataclass(frozen=True)
class Gates:
    """Products of stairs, each turned to run between 0 and 1: soft boxes, like a tree's leaves."""

    picks: tuple[NDArray, ...]  # For each factor, the stair that each node takes.
    tilts: tuple[NDArray, ...]  # ½ to face up it, −½ to face down it, and 0 to do without.

    def factors(self, stairs: Array) -> list[Array]:
        factors = []
        for pick, tilt in zip(self.picks, self.tilts, strict=True):
            factor = pick_columns(stairs, pick)
            factor *= tilt
            factor += 1 - abs(tilt)
            factors.append(factor)
        return factors

    def __call__(self, stairs: Array) -> Array:
        product, *others = self.factors(stairs)
        for factor in others:
            product *= factor
        return product


@dataclass(frozen=True)
class Bumps:
    """exp(−r) for each centre c, where r is ‖z − c‖ / width or, if `squared`, its square."""

    offset: Linear  # Gives (‖c‖² − 2z·c) / width².
    width: float
    squared: bool

    def square_distances(self, z: Array) -> Array:
        xp, squares = namespace(z), self.offset(z)
        squares += xp.sum(z * z, axis=1, keepdims=True) / self.width**2
        return xp.clip(squares, _PEAK / 2, None, out=squares)

    def __call__(self, z: Array) -> Array:
        xp, reach = namespace(z), self.square_distances(z)
        reach = reach if self.squared else xp.sqrt(reach, out=reach)
        reach *= -1.0
        return xp.exp(reach, out=reach)


@dataclass(frozen=True)
class Radial:
    """Bumps, whitened by their values at their own centres. A ridge on them is a kernel ridge."""

    bumps: Bumps
    whitening: NDArray

    @classmethod
    def around(cls, centres: Array, width: float, squared: bool) -> "Radial":
        exact = to_numpy(centres)  # In float32 the kernel may not be positive definite.
        offset = Linear(exact.T * (-2 / width**2), np.square(exact / width).sum(axis=1) + _PEAK)
        bumps = Bumps(offset, width, squared)
        kernel = bumps(exact) + _JITTER * np.eye(len(exact))
        whitening = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(kernel).T)[0]
        return map_arrays(lambda array: like(array, centres), cls(bumps, whitening))

    def __call__(self, z: Array) -> Array:
        return self.bumps(z) @ self.whitening


@dataclass(frozen=True)
class Router:
    """Shares each row among cells: the leaves of a tree whose splits are short ramps."""

    levels: tuple[Linear, ...]  # For each depth, the ramp on the way to each leaf.

    def __call__(self, z: Array) -> Array:
        shares, *deeper = (namespace(z).clip(level(z), 0.0, 1.0) for level in self.levels)
        for ramp in deeper:
            shares *= ramp
        return shares
