"""Interpolative decompositions of an added layer, which only save time. Not in the paper.

The layer's ideal input has low rank, so a few nodes' inputs give all the others', and serve as its
code. The layer is a smooth function of that narrow code, so a few nodes' outputs also give all the
others': h = h[picks]·M. With Q an orthonormal basis of M's rows, ridge on the features h[picks]·M·Q
is ridge on h, and its weights times Q are those for h.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from imrelm.network.layers import Dense, Linear, Step, outputs

_SAMPLES = 1536  # More codes find fainter directions, and take longer.
_STRETCH = 1.5  # How far past the known codes they go. Further is safer, and keeps more nodes.
_SKETCHES = 160, 640  # Rows of Gaussian sketches. The cheap one is enough for a low rank.
_SPARE = 16  # A sketch's oversampling: its rows beyond the rank that it can show.
# So many nodes cost little, so they are kept down to rounding. Further ones must add more.
_CHEAP = 128
_TOLERANCES = {"float64": (1e-11, 1e-6), "float32": (1e-5, 1e-4)}


class _Span:
    """A pivoted QR factor. Cholesky of the Gram matrix would resolve only half as many digits."""

    def __init__(self, matrix: NDArray) -> None:
        self.upper, order = scipy.linalg.qr(matrix, mode="r", pivoting=True, check_finite=False)
        self.order = order.astype(np.intp)

    def rank(self, tolerance: float) -> int:
        """Count the columns that leave no other off by more than this share of the largest."""
        sizes = np.abs(self.upper.diagonal())
        return int((sizes > tolerance * sizes[0]).sum())

    def rows(self, rank: int) -> NDArray:
        """Return rows that span the matrix's, in order of falling size."""
        return self.upper[:rank, np.argsort(self.order)]

    def interpolation(self, rank: int) -> NDArray:
        """Return M, so that the matrix is nearly its columns `order[:rank]` times M."""
        return scipy.linalg.solve_triangular(self.upper[:rank, :rank], self.rows(rank))


def spanning_inputs(ideal: Step, targets: NDArray) -> tuple[NDArray, NDArray] | None:
    """Find a few nodes, and the basis that gives all ideal inputs from theirs to 10⁻¹⁰.

    Return None if that takes most of the nodes.
    """
    distinct = np.unique(targets, axis=0)
    count = min(512, 64 * targets.shape[1] ** 2)
    # The ideal input bends most at extreme targets, so the sample is densest there.
    outward = np.argsort(-np.linalg.norm(distinct, axis=1))
    picks = outward[(np.linspace(0, 1, count) ** 2 * (len(distinct) - 1)).astype(int)]
    picks = np.unique([*picks, *distinct.argmin(axis=0), *distinct.argmax(axis=0)])
    sample = ideal(distinct if len(distinct) <= count else distinct[picks])
    span = _Span(sample)
    rank = span.rank(1e-10)
    spans_all = len(distinct) <= count or rank < len(sample) / 2
    if spans_all and rank < sample.shape[1] / 2:
        return span.order[:rank], span.interpolation(rank)
    return None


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
        span = _Span(rng.standard_normal((size, len(hidden))) @ hidden)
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
