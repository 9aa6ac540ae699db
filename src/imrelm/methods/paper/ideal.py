"""The ideal output of an added layer, H* = Tβ⁺, and the input g⁻¹(H*) that would give it.

Not in the paper: about half of H* is negative, where the sigmoid has no inverse. So H* is first
mapped affinely onto the middle of the activation's range, with one map for the whole matrix.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.data.ranges import Ranges
from imrelm.linalg.moments import Moments
from imrelm.linalg.ridge import ridge_factor
from imrelm.linalg.span import Span
from imrelm.linalg.threads import block_rows
from imrelm.network.activations import INVERSES
from imrelm.network.layers import Linear, forward
from imrelm.training.problem import Problem

_RANGE_USED = 0.9  # More would saturate the nodes, and less would leave them nearly linear.


@dataclass(frozen=True)
class Ideal:
    """Maps targets to g⁻¹(H*), the input that each node of the next layer should get."""

    position: Linear  # From targets to H*, scaled so that all rows span −1 to 1.
    scale: float  # On that scale, g⁻¹ is this times artanh.

    @classmethod
    def of(cls, problem: Problem, moments: Moments, beta: NDArray) -> "Ideal | None":
        """Return the ideal for a read-out β, or None if H* is constant."""
        if not beta.any():
            return None
        if problem.coder.task.labels is not None:
            # Classes' weights sum to zero but for rounding, which the inverse would blow up.
            beta = beta - beta.sum(axis=1, keepdims=True) * moments.y_mean
        inverse = _pseudo_inverse(beta)
        wanted = Linear(inverse, -moments.y_mean @ inverse)
        low, high = _extent(problem, moments, wanted)
        if not high > low:
            return None
        half = (high - low) / 2
        position = Linear(inverse / half, (wanted.bias - low) / half - 1)
        return cls(position, INVERSES[problem.settings.activation])

    def __call__(self, targets: NDArray) -> NDArray:
        return forward([self.position, self._inverse], targets)

    def _inverse(self, position: NDArray) -> NDArray:
        return self.scale * np.arctanh(_RANGE_USED * np.clip(position, -1.0, 1.0))

    @property
    def limit(self) -> float:
        """The largest magnitude of an ideal input."""
        return float(self._inverse(np.ones(())))


def _pseudo_inverse(beta: NDArray) -> NDArray:
    """Return β⁺, up to scale. βᵀβ is only semidefinite, hence the forced factorisation."""
    beta = beta / np.abs(beta).max()
    nodes, width = beta.shape
    if nodes < width:
        return ridge_factor(beta @ beta.T).solve(beta).T
    return ridge_factor(beta.T @ beta).solve(beta.T)


def _extent(problem: Problem, moments: Moments, wanted: Linear) -> tuple[float, float]:
    """Return the least and greatest entry of H* over all rows."""
    encode, corners = problem.coder.outputs, problem.coder.task.corners(moments.y_mean)
    if corners is not None or problem.complete:
        extremes = wanted(problem.subsample.target if corners is None else corners)
        return float(extremes.min()), float(extremes.max())
    size = block_rows(4 * len(wanted.bias))
    ranges = problem.source.reduce(lambda rows: Ranges.of(wanted(encode(rows))), size)
    assert ranges is not None
    return float(ranges.low.min()), float(ranges.high.max())


def low_rank(ideal: Ideal, targets: NDArray) -> tuple[Ideal, NDArray | None]:
    """Return the ideal of a few nodes, and the basis that gives all others' from it to 10⁻¹⁰.

    This is an interpolative decomposition of g⁻¹(H*), on a sample of the targets. Not in the paper.
    If it takes many nodes, return the ideal of them all, with no basis.
    """
    distinct = np.unique(targets, axis=0)
    count = min(512, 64 * targets.shape[1] ** 2)
    # The ideal input bends most at extreme targets, so the sample is densest there.
    outward = np.argsort(-np.linalg.norm(distinct, axis=1))
    picks = outward[(np.linspace(0, 1, count) ** 2 * (len(distinct) - 1)).astype(int)]
    picks = np.unique([*picks, *distinct.argmin(axis=0), *distinct.argmax(axis=0)])
    sample = ideal(distinct if len(distinct) <= count else distinct[picks])
    span = Span.of(sample)
    rank = span.rank(1e-10)
    spans_all = len(distinct) <= count or rank < len(sample) / 2
    if not (spans_all and rank < sample.shape[1] / 2):
        return ideal, None
    return Ideal(ideal.position.only(span.order[:rank]), ideal.scale), span.interpolation(rank)
