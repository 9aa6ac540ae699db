"""What the next layer should give, and the narrow code that stands for it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imrelm.data.ranges import Ranges
from imrelm.linalg.cholesky import factor_gram
from imrelm.linalg.factor import CholeskyFactor
from imrelm.linalg.moments import Moments
from imrelm.linalg.span import Span
from imrelm.linalg.threads import block_rows
from imrelm.network.activations import INVERSES, Inverse
from imrelm.network.layers import Linear, forward
from imrelm.training.problem import Problem


@dataclass(frozen=True)
class Ideal:
    """Maps targets to g⁻¹(H*), the input that each node of the next layer should get."""

    position: Linear  # From targets to H*, scaled so that all rows span −1 to 1.
    inverse: Inverse

    @classmethod
    def of(cls, problem: Problem, moments: Moments, beta: NDArray) -> "Ideal | None":
        if not beta.any():
            return None
        if problem.coder.task.labels is not None:
            # Classes' weights sum to zero but for rounding, which the inverse would blow up.
            beta = beta - beta.sum(axis=1, keepdims=True) * moments.y_mean
        undo = _undo(beta)
        wanted = Linear(undo, -moments.y_mean @ undo)
        low, high = _extent(problem, moments, wanted)
        if not high > low:
            return None
        half = (high - low) / 2
        position = Linear(undo / half, (wanted.bias - low) / half - 1)
        return cls(position, INVERSES[problem.settings.activation])

    def __call__(self, targets: NDArray) -> NDArray:
        return forward([self.position, lambda at: self.inverse(np.clip(at, -1.0, 1.0))], targets)


def _undo(beta: NDArray) -> NDArray:
    """Return the map from T to Tβ⁺, up to scale. βᵀβ is only semidefinite, hence the forcing."""
    beta = beta / np.abs(beta).max()
    nodes, width = beta.shape
    if nodes < width:
        return CholeskyFactor(*factor_gram(beta @ beta.T)).solve(beta).T
    return CholeskyFactor(*factor_gram(beta.T @ beta)).solve(beta.T)


def _extent(problem: Problem, moments: Moments, wanted: Linear) -> tuple[float, float]:
    """Return the least and greatest entry of H* over all rows."""
    encode, corners = problem.coder.outputs, problem.coder.task.corners(moments.y_mean)
    ranges: Ranges | None
    if corners is not None or problem.complete:
        ranges = Ranges.of(wanted(problem.subsample.target if corners is None else corners))
    else:
        size = block_rows(4 * len(wanted.bias))
        ranges = problem.source.reduce(lambda rows: Ranges.of(wanted(encode(rows))), size)
    assert ranges is not None
    return float(ranges.low.min()), float(ranges.high.max())


def narrowed(ideal: Ideal, targets: NDArray) -> tuple[Ideal, NDArray | None]:
    """Return the ideal of a few nodes, and the basis that gives all others' from it to 10⁻¹⁰.

    If that takes many nodes, return the ideal of them all, with no basis.
    """
    distinct = np.unique(targets, axis=0)
    count = min(512, 64 * targets.shape[1] ** 2)
    # The ideal input bends most at the rim of the targets, so the picks are densest there.
    outward = np.argsort(-np.linalg.norm(distinct, axis=1))
    picks = outward[(np.linspace(0, 1, count) ** 2 * (len(distinct) - 1)).astype(int)]
    picks = np.unique([*picks, *distinct.argmin(axis=0), *distinct.argmax(axis=0)])
    sample = ideal(distinct if len(distinct) <= count else distinct[picks])
    span = Span.of(sample)
    rank = span.rank(1e-10)
    spans_all = len(distinct) <= count or rank < len(sample) / 2
    if not (spans_all and rank < sample.shape[1] / 2):
        return ideal, None
    return Ideal(ideal.position.only(span.order[:rank]), ideal.inverse), span.interpolation(rank)
