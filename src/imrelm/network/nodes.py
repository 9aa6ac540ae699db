"""The nodes of guided layers."""

from dataclasses import dataclass

from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace
from imrelm.network.layers import Linear

# Rounds off a radial node's peak, where a root would magnify the rounding of a zero distance.
PEAK = 1e-5


@dataclass(frozen=True)
class Stairs:
    """Smooth steps from −1 to 1, each along a single input."""

    columns: NDArray
    threshold: NDArray
    steepness: NDArray

    def __call__(self, x: Array) -> Array:
        z = x[:, self.columns]
        z -= self.threshold
        z *= self.steepness
        return namespace(z).tanh(z, out=z)


@dataclass(frozen=True)
class Gates:
    """Products of stairs, each turned to run between 0 and 1: soft boxes, like a tree's leaves."""

    picks: tuple[NDArray, ...]  # For each factor, the stair that each node takes.
    tilts: tuple[NDArray, ...]  # ½ to face up it, −½ to face down it, and 0 to do without.

    def factors(self, stairs: Array) -> list[Array]:
        pairs = zip(self.picks, self.tilts, strict=True)
        return [stairs[:, pick] * tilt + (1 - abs(tilt)) for pick, tilt in pairs]

    def __call__(self, stairs: Array) -> Array:
        product, *others = self.factors(stairs)
        for factor in others:
            product *= factor
        return product


@dataclass(frozen=True)
class Radial:
    """exp(−‖z − c‖ / width) for each centre c, or its square distance if `squared`."""

    offset: Linear  # Gives (‖c‖² − 2z·c) / width².
    width: float
    squared: bool

    @classmethod
    def around(cls, centres: Array, width: float, squared: bool) -> "Radial":
        bias = namespace(centres).sum(centres * centres, axis=1) / width**2 + PEAK
        return cls(Linear(centres.T * (-2 / width**2), bias), width, squared)

    def square_distances(self, z: Array) -> Array:
        xp, squares = namespace(z), self.offset(z)
        squares += xp.sum(z * z, axis=1, keepdims=True) / self.width**2
        return xp.clip(squares, PEAK / 2, None, out=squares)

    def __call__(self, z: Array) -> Array:
        xp, reach = namespace(z), self.square_distances(z)
        reach = reach if self.squared else xp.sqrt(reach, out=reach)
        reach *= -1.0
        return xp.exp(reach, out=reach)


@dataclass(frozen=True)
class Router:
    """Shares each row among cells: the leaves of a tree whose splits are short ramps."""

    levels: tuple[Linear, ...]  # For each depth, the ramp on the way to each leaf.

    def __call__(self, z: Array) -> Array:
        shares, *deeper = (namespace(z).clip(level(z), 0.0, 1.0) for level in self.levels)
        for ramp in deeper:
            shares *= ramp
        return shares
