"""Activations, applied in place, and the inverses that an added layer needs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, namespace


def _sigmoid(z: Array) -> Array:
    z *= 0.5  # NumPy's tanh is vectorised, and several times quicker than SciPy's expit.
    z = _tanh(z)
    z += 1.0
    z *= 0.5
    return z


def _tanh(z: Array) -> Array:
    return namespace(z).tanh(z, out=z)


def _relu(z: Array) -> Array:
    return namespace(z).clip(z, 0.0, None, out=z)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": _sigmoid,
    "tanh": _tanh,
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
