"""Activations, applied in place, on arrays of any kind."""

from collections.abc import Callable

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


def _logistic(z: NDArray, scale: float) -> NDArray:
    """Return s / (1 + exp(−s·z)). Without AVX-512, NumPy's tanh takes twice as long as this."""
    z *= -scale
    with np.errstate(over="ignore"):
        np.exp(z, out=z)
    z += 1.0
    return np.divide(scale, z, out=z)


def _relu(z: Array) -> Array:
    return namespace(z).clip(z, 0.0, None, out=z)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": _sigmoid,
    "tanh": tanh,
    "relu": _relu,
}

# With its range mapped onto −1 to 1, an S-shaped activation's inverse is this factor times artanh.
INVERSES = {"sigmoid": 2.0, "tanh": 1.0}
