"""Algorithm 1 of Liu and Le (2019), after Gill, Murray and Wright (1981), with pivoting.

With γ and ξ the largest magnitudes on and off the diagonal of A,

    β² = max(γ, ξ / max(1, √(n² − 1)), ε)    bounds the squared entries of the factor,
    δ = n·ε·max(γ + ξ, 1)                    is the least pivot.

Step j takes the largest remaining |c_jj| of the Schur complement c, with θ the largest magnitude
below it, and uses the pivot d_j = max(δ, |c_jj|, θ²/β²). The factor n in δ is not in the paper:
without it, the rounding noise of a singular Gram matrix grows until E dwarfs A.
"""

import numpy as np
import scipy  # Its submodules load on first use, which keeps prediction quick to start.
from numpy.typing import NDArray

from imrelm.errors import InputError

Factors = tuple[NDArray, NDArray, NDArray]  # L√D, the pivot order and E.

EPSILON = float(np.finfo(np.float64).eps)
_PANEL = 128  # Wider panels update the Schur complement less often, but each step costs more.
_STRIP = 64  # So many rows and their transpose stay in the cache.


def factor_checked(matrix: NDArray, tolerance: float) -> Factors:
    """Factor a user's finite matrix, which must be symmetric to a relative tolerance."""
    magnitudes = _magnitudes(matrix)
    if not _is_symmetric(matrix, tolerance * max(magnitudes)):
        row, column = np.unravel_index(np.argmax(np.abs(matrix - matrix.T)), matrix.shape)
        raise InputError(
            f"A must be symmetric, but A[{row}, {column}] is {matrix[row, column]} and "
            f"A[{column}, {row}] is {matrix[column, row]}. Pass (A + A.T) / 2 if that is meant."
        )
    return _factor(matrix, *magnitudes, unit=1.0)


def factor_gram(gram: NDArray, alpha: float | NDArray = 0.0, least_scale: float = 0.0) -> Factors:
    """Factor gram + αI as if it had been scaled to a unit diagonal. The input is trusted."""
    matrix = _symmetric_copy(gram)
    matrix[np.diag_indices_from(matrix)] += alpha
    on_diagonal, off_diagonal = _magnitudes(matrix)
    unit = max(on_diagonal, least_scale) or 1.0
    return _factor(matrix, on_diagonal, off_diagonal, unit)


def _symmetric_copy(matrix: NDArray) -> NDArray:
    """Copy into LAPACK's column order. Symmetry spares the slow transposition."""
    return np.array(matrix.T if matrix.flags.c_contiguous else matrix, np.float64, order="F")


def _magnitudes(matrix: NDArray) -> tuple[float, float]:
    """Return γ and ξ."""
    # In rows of n + 1 entries, the diagonal falls in one column, so this view leaves it out.
    others = matrix.ravel("K")[1:].reshape(-1, len(matrix) + 1)[:, :-1]
    largest = max(others.max(initial=0.0), -others.min(initial=0.0))
    return float(np.abs(matrix.diagonal()).max()), float(largest)


def _is_symmetric(matrix: NDArray, tolerance: float) -> bool:
    for start in range(0, len(matrix), _STRIP):
        stop = start + _STRIP
        gap = matrix[start:stop, :stop].T - matrix[:stop, start:stop]
        if np.abs(gap, out=gap).max() > tolerance:
            return False
    return True


def _factor(matrix: NDArray, on_diagonal: float, off_diagonal: float, unit: float) -> Factors:
    """Let LAPACK factor a semidefinite matrix up to its rank, and force whatever is left."""
    n = len(matrix)
    bound = max(on_diagonal, off_diagonal / max(1.0, np.sqrt(n * n - 1.0)), EPSILON * unit)
    least = n * EPSILON * max(on_diagonal + off_diagonal, unit)
    if matrix.diagonal().min() > least:
        work = _symmetric_copy(matrix)
        root, pivots, rank, _ = scipy.linalg.lapack.dpstrf(work, least, lower=1, overwrite_a=1)
        order, correction = pivots.astype(np.intp) - 1, np.zeros(n)
        if rank == n:
            return root, order, correction
        rest, below = order[rank:].copy(), root[rank:, :rank]
        # The running diagonal only falls. If it ends near zero, no step has broken the bounds.
        if (matrix.diagonal()[rest] - np.square(below).sum(axis=1)).min() >= -least:
            schur = _symmetric_copy(matrix[np.ix_(rest, rest)] - below @ below.T)
            root[rank:, rank:], inner, correction[rest] = _forced_steps(schur, bound, least)
            below[:], order[rank:] = below[inner], rest[inner]
            return root, order, correction
    return _forced_steps(_symmetric_copy(matrix), bound, least)


def _forced_steps(schur: NDArray, bound: float, least: float) -> Factors:
    """Run Algorithm 1 on a lower triangle.

    A step needs only its own column and the running diagonal, so the rest of the matrix is brought
    up to date once for each panel. Nothing in it is swapped: `order` does the bookkeeping.
    """
    blas = scipy.linalg.blas
    n = len(schur)
    correction, labels, order = np.zeros(n), np.arange(n), np.arange(n)
    panels, pivots = [], []
    while len(labels):
        width = min(_PANEL, len(labels))
        panel = np.zeros((len(labels), width), order="F")
        running, alive = schur.diagonal().copy(), np.ones(len(labels))
        for j in range(width):
            place = j + blas.idamax(running.take(order[j:]))
            q = order[place]
            order[place], order[j] = order[j], q
            column = panel[:, j]
            column[:q], column[q:] = schur[q, :q], schur[q:, q]
            if j:
                blas.dgemv(-1.0, panel[:, :j], panel[q, :j], 1.0, column, overwrite_y=1)
            alive[q] = 0.0
            column *= alive
            theta, current = float(column[blas.idamax(column)]), float(running[q])
            pivot = max(least, abs(current), theta / bound * theta)
            correction[labels[q]] = pivot - current
            column *= pivot**-0.5
            running -= column * column
            column[q] = pivot**0.5
        panels.append((labels, panel))
        pivots.append(labels[order[:width]])
        keep = np.flatnonzero(alive)
        labels, order = labels[keep], np.searchsorted(keep, order[width:])
        if len(keep):
            rest, done = _compacted(schur, keep), panel.T.take(keep, 1).T
            schur = blas.dsyrk(-1.0, done, 1.0, rest, lower=1, overwrite_c=1)

    order = np.concatenate(pivots)
    root = np.zeros((n, n), order="F")
    for start, (labels, panel) in zip(range(0, n, _PANEL), panels, strict=True):
        rows = np.searchsorted(labels, order[start:])
        root[start:, start : start + _PANEL] = panel.T.take(rows, 1).T
    return root, order, correction


def _compacted(lower: NDArray, keep: NDArray) -> NDArray:
    """Keep some rows and columns of a lower triangle, in rising order, in the same memory."""
    n = len(keep)
    kept = lower.ravel("F")[: n * n].reshape((n, n), order="F")
    for start in range(0, n, _STRIP):
        columns, first = slice(start, start + _STRIP), keep[start]
        kept.T[columns, start:] = lower.T[keep[columns], first:].take(keep[start:] - first, 1)
    return kept
