"""An interpolative decomposition of an added layer, which saves time. Not in the paper.

The layer is a smooth function of a narrow code, so a few of its nodes give all the others:
h = h[picks]·M. With Q an orthonormal basis of M's rows, ridge on the features h[picks]·M·Q is ridge
on h, and its weights times Q are those for h.
"""

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.span import Span
from imrelm.network.layers import Dense, Linear, outputs

_SAMPLES = 1536  # More codes find fainter directions, and take longer.
_STRETCH = 1.5  # How far past the known codes they go. Further is safer, and keeps more nodes.
_SKETCHES = 160, 640  # Rows of Gaussian sketches. The cheap one is enough for a low rank.
_SPARE = 16  # A sketch's oversampling: its rows beyond the rank that it can show.
# So many nodes cost little, so they are kept down to rounding. Further ones must add more.
_CHEAP = 128
_TOLERANCES = {"float64": (1e-11, 1e-6), "float32": (1e-5, 1e-4)}


def reduced(layer: Dense, codes: NDArray, dtype: str) -> tuple[NDArray, Linear, NDArray] | None:
    """Find the nodes that span a layer on codes like these, or None if that takes most of them.

    Return the picks, the map M·Q and Q. The features hardly correlate, so sums lose no digits.
    """
    if layer.linear is None:
        return None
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
            return span.order[:rank], Linear(span.interpolation(rank) @ axes, np.zeros(rank)), axes
    return None


def _around(codes: NDArray, rng: np.random.Generator) -> NDArray:
    """Sample the codes that new rows may have: the known ones, between them, and further out."""
    centre = codes.mean(axis=0)
    outward = np.argsort(-np.linalg.norm(codes - centre, axis=1), kind="stable")
    # Nodes bend and are clipped at extreme codes, so the samples are densest there.
    near = codes[outward[(rng.random(_SAMPLES) ** 3 * len(codes)).astype(int)]]
    other = codes[outward[rng.integers(len(codes), size=_SAMPLES)]]
    share, stretch = rng.random((2, _SAMPLES, 1))
    return centre + (near + share**3 * (other - near) - centre) * (_STRETCH - stretch**2)
