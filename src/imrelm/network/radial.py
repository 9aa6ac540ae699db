"""Nyström features of radial kernels. A ridge on them is kernel ridge regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, like, map_arrays, namespace, to_numpy
from imrelm.linalg.threads import one_blas_thread
from imrelm.network.layers import Linear, Node
from imrelm.records import stored

# Kernel features are rebuilt when a model is loaded, so these two are part of the file format.
_PEAK = 1e-5  # Rounds off a peak, where a root would magnify the rounding of a zero.
_JITTER = 0.003  # On the kernel matrix's diagonal, to keep it positive definite.


@stored("stretched")
class Stretched(Node):
    """Maps rows so that their distances follow the metric DDᵀ + I, and stores only a narrow D."""

    offset: NDArray
    directions: NDArray

    def __call__(self, x: Array) -> Array:
        z = x + self.offset
        return namespace(z).concatenate([z @ self.directions, z], axis=1)

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        count = self.directions.shape[1]
        return pull[:, :count] @ self.directions.T + pull[:, count:]


@dataclass(frozen=True)
class Kernel(Node):
    """The Laplace kernel exp(−‖z − c‖ / width) for each centre c or, if `squared`, the Gaussian."""

    offset: Linear  # Gives (‖c‖² − 2z·c) / width².
    width: float
    squared: bool

    def square_distances(self, z: Array) -> Array:
        xp, squares = namespace(z), self.offset(z)
        squares += xp.sum(z * z, axis=1, keepdims=True) / self.width**2
        return xp.clip(squares, _PEAK / 2, None, out=squares)

    def __call__(self, z: Array) -> Array:
        xp, distance = namespace(z), self.square_distances(z)
        distance = distance if self.squared else xp.sqrt(distance, out=distance)
        distance *= -1.0
        return xp.exp(distance, out=distance)

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        rate = 1.0 if self.squared else 0.5 / np.sqrt(self.square_distances(x))
        pull = pull * self(x) * -rate
        outward = pull.sum(axis=1, keepdims=True) * x * (2 / self.width**2)
        return pull @ self.offset.weights.T + outward


@dataclass(frozen=True)
class Nystroem(Node):
    """Kernel values times K^(−½), for the centres' kernel matrix K (Williams and Seeger, 2001)."""

    kernel: Kernel
    whitening: NDArray

    def __call__(self, z: Array) -> Array:
        return self.kernel(z) @ self.whitening

    def folded(self, readout: Linear) -> tuple[Node, Linear]:
        return self.kernel, Linear(self.whitening @ readout.weights, readout.bias)


@stored("centres")
class Centres(Node):
    """Kernel features as they are stored: by the training rows that are their centres."""

    rows: NDArray
    width: float
    squared: bool
    picks: NDArray | None = None  # Among the rows, if all regions of all layers share those.
    whitened: bool = True  # Not once the whitening has been folded into the read-out.

    least_alpha = 0.001  # Rows that repeat, or lie close, would otherwise be fitted exactly.

    def built(self, view: Callable[[Array], Array], xp: Any) -> Node:
        if xp is not np and self.picks is not None and not self.whitened:
            # A graph's runtime views the centres when it loads them, as a model file's reader does.
            return self._kernel(view(xp.take(self.rows, self.picks, axis=0)))
        with one_blas_thread():  # Or a loaded model would round unlike the one that was saved.
            centres = view(self.rows if self.picks is None else self.rows[self.picks])
            exact = to_numpy(centres)  # In float32 the kernel may not be positive definite.
            kernel = self._kernel(exact)
            nodes: Node = kernel
            if self.whitened:
                root = np.linalg.cholesky(kernel(exact) + _JITTER * np.eye(len(exact)))
                nodes = Nystroem(kernel, scipy.linalg.lapack.dtrtri(root.T)[0])
        return map_arrays(lambda array: like(array, centres), nodes)

    def _kernel(self, centres: Array) -> Kernel:
        scaled = centres / self.width
        squares = namespace(centres).sum(scaled * scaled, axis=1, keepdims=False)
        offset = Linear(centres.T * (-2 / self.width**2), squares + _PEAK)
        return Kernel(offset, self.width, self.squared)


def deduplicated(all_centres: list[Centres]) -> list[Centres]:
    """Keep each row once, though it is a centre in several regions and layers."""
    if len(all_centres) < 2:
        return all_centres
    rows = np.concatenate([centres.rows for centres in all_centres])
    keys = rows.view(f"V{rows[0].nbytes}").ravel()
    _, firsts, picks = np.unique(keys, return_index=True, return_inverse=True)
    pool, ends = rows[firsts], np.cumsum([len(centres.rows) for centres in all_centres])
    own = zip(all_centres, np.split(picks, ends[:-1]), strict=True)
    return [replace(centres, rows=pool, picks=picks) for centres, picks in own]
