"""Activations, applied in place, and the inverses that an added layer needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace


def _sigmoid(z: Array) -> Array:
    return _logistic(z, 1.0) if isinstance(z, np.ndarray) else namespace(z).sigmoid(z)


def tanh(z: Array) -> Array:
    if not isinstance(z, np.ndarray):
        return namespace(z).tanh(z)
    z = _logistic(z, 2.0)
    z -= 1.0
    return z


def _logistic(z: NDArray, stretch: float) -> NDArray:
    """Return s / (1 + exp(−s·z)). Without AVX-512, NumPy's tanh takes twice as long as this."""
    z *= -stretch
    with np.errstate(over="ignore"):
        np.exp(z, out=z)
    z += 1.0
    return np.divide(stretch, z, out=z)


def _relu(z: Array) -> Array:
    return namespace(z).clip(z, 0.0, None, out=z)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": _sigmoid,
    "tanh": tanh,
    "relu": _relu,
}


@dataclass(frozen=True)
class Inverse:
    """The inverse of an S-shaped activation, on the middle 90% of its range."""

    stretch: float

    def __call__(self, position: NDArray) -> NDArray:
        """Return the input whose output lies at `position`, from −1 to 1, in that middle part."""
        return self.stretch * np.arctanh(0.9 * position)

    @property
    def limit(self) -> float:
        return float(self(np.ones(())))


INVERSES = {"sigmoid": Inverse(2.0), "tanh": Inverse(1.0)}
