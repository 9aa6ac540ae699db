"""An added layer at its numerical rank. This is not in the paper.

The layer is a smooth function of a narrow code, so a few of its nodes give all the others:
h = h[picks]·M. With Q an orthonormal basis of M's rows, ridge on the features h[picks]·M·Q is ridge
on h, and its weights times Q are those for h.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.span import Span
from imrelm.network.layers import Dense, Linear, outputs

_SAMPLES = 1536
_STRETCH = 1.5
_SKETCHES = 160, 640
_SPARE = 16  # Rows of a sketch beyond the rank that it can show.
# So many nodes cost little, so they are kept down to rounding. Further ones must add more.
_CHEAP = 128
_TOLERANCES = {"float64": (1e-11, 1e-6), "float32": (1e-5, 1e-4)}


@dataclass(frozen=True)
class Reduced:
    picks: NDArray
    mix: Linear  # From their outputs to features that hardly correlate, so sums lose no digits.
    axes: NDArray  # Q.


def reduced(layer: Dense, codes: NDArray, dtype: str) -> Reduced | None:
    """Find the nodes that span the layer on codes like these. None if that takes most of them."""
    rng, (fine, coarse) = np.random.default_rng(0), _TOLERANCES[dtype]
    hidden = outputs([layer], _around(codes.astype(float), rng))
    hidden -= hidden.mean(axis=0)
    for size in _SKETCHES:
        span = Span.of(rng.standard_normal((size, len(hidden))) @ hidden)
        rank = max(min(span.rank(fine), _CHEAP), span.rank(coarse))
        if not 0 < rank <= max(_CHEAP, 0.6 * hidden.shape[1]):
            return None
        if rank <= size - _SPARE:
            axes = np.linalg.qr(span.rows(rank).T)[0]
            mix = Linear(span.interpolation(rank) @ axes, np.zeros(rank))
            return Reduced(span.order[:rank], mix, axes)
    return None


def _around(codes: NDArray, rng: np.random.Generator) -> NDArray:
    """Sample the codes that new rows may have: the known ones, between them, and further out."""
    centre = codes.mean(axis=0)
    outward = np.argsort(-np.linalg.norm(codes - centre, axis=1), kind="stable")
    # Nodes bend and are clipped at the rim, so the samples are densest there.
    near = codes[outward[(rng.random(_SAMPLES) ** 3 * len(codes)).astype(int)]]
    other = codes[outward[rng.integers(len(codes), size=_SAMPLES)]]
    share, stretch = rng.random((2, _SAMPLES, 1))
    return centre + (near + share**3 * (other - near) - centre) * (_STRETCH - stretch**2)
