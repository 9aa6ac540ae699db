"""Radial nodes, which sit on training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.linalg.arrays import Array, like, map_arrays, namespace, to_numpy
from imrelm.linalg.threads import one_blas_thread
from imrelm.network.layers import Linear
from imrelm.network.node import Node
from imrelm.records import stored

# Radial nodes are rebuilt from their centres when a model is loaded, so these two are part of the
# file format. The first rounds off a peak, where a root would magnify the rounding of a zero.
_PEAK = 1e-5
_JITTER = 0.003


@dataclass(frozen=True)
class Bumps(Node):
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

    def slopes(self, x: NDArray, pull: NDArray) -> NDArray:
        rate = 1.0 if self.squared else 0.5 / np.sqrt(self.square_distances(x))
        pull = pull * self(x) * -rate
        outward = pull.sum(axis=1, keepdims=True) * x * (2 / self.width**2)
        return pull @ self.offset.weights.T + outward


@dataclass(frozen=True)
class Radial(Node):
    """Bumps, whitened by their values at their own centres. A ridge on them is a kernel ridge."""

    bumps: Bumps
    whitening: NDArray

    @classmethod
    def on(cls, bumps: Bumps, centres: NDArray) -> "Radial":
        kernel = bumps(centres) + _JITTER * np.eye(len(centres))
        return cls(bumps, scipy.linalg.lapack.dtrtri(np.linalg.cholesky(kernel).T)[0])

    def __call__(self, z: Array) -> Array:
        return self.bumps(z) @ self.whitening

    def folded(self, readout: Linear) -> tuple[Node, Linear]:
        return self.bumps, Linear(self.whitening @ readout.weights, readout.bias)


@stored("centres")
class Centres(Node):
    """Radial nodes as they are stored: by the training rows that they sit on."""

    rows: NDArray
    width: float
    squared: bool
    picks: NDArray | None = None  # Among the rows, if all regions of all layers share those.
    whitened: bool = True  # Not once the whitening has been folded into the read-out.

    least_alpha = 0.001  # Rows that repeat, or lie close, would otherwise be fitted exactly.

    def __call__(self, x: Array) -> Array:
        return self.built(lambda rows: rows)(x)

    def built(self, view: Callable[[Array], Array]) -> Node:
        with one_blas_thread():  # Or a loaded model would round unlike the one that was saved.
            centres = view(self.rows if self.picks is None else self.rows[self.picks])
            exact = to_numpy(centres)  # In float32 the kernel may not be positive definite.
            bumps = self._bumps(exact)
            nodes = Radial.on(bumps, exact) if self.whitened else bumps
        return map_arrays(lambda array: like(array, centres), nodes)

    def traced(self, view: Callable[[Array], Array], xp: Any) -> Node:
        """Have a graph's runtime view the centres when it loads them, as a model file does."""
        if self.whitened or self.picks is None:
            return self.built(view)
        return self._bumps(view(xp.take(self.rows, self.picks, axis=0)))

    def _bumps(self, centres: Array) -> Bumps:
        scaled = centres / self.width
        squares = namespace(centres).sum(scaled * scaled, axis=1, keepdims=False)
        offset = Linear(centres.T * (-2 / self.width**2), squares + _PEAK)
        return Bumps(offset, self.width, self.squared)

    def lean(self, built: Node, readout: Linear) -> tuple[Node, Linear]:
        return replace(self, whitened=False), built.folded(readout)[1]


def pooled(all_centres: list[Centres]) -> list[Centres]:
    """Keep each row once, though it is a centre in several regions and layers."""
    if len(all_centres) < 2:
        return all_centres
    rows = np.concatenate([centres.rows for centres in all_centres])
    keys = rows.view(f"V{rows[0].nbytes}").ravel()
    _, firsts, picks = np.unique(keys, return_index=True, return_inverse=True)
    pool, ends = rows[firsts], np.cumsum([len(centres.rows) for centres in all_centres])
    own = zip(all_centres, np.split(picks, ends[:-1]), strict=True)
    return [replace(centres, rows=pool, picks=picks) for centres, picks in own]
