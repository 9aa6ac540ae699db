"""The forced Cholesky factorisation, with solves and rank-k changes to its factor.

It is Algorithm 1 of Liu and Le (2019). With γ and ξ the largest magnitudes on and off A's diagonal,

    β² = max(γ, ξ / max(1, √(n² − 1)), ε)    bounds the squared entries of the factor,
    δ = n·ε·max(γ + ξ, 1)                    is the least pivot.

Step j takes the largest remaining |c_jj| of the Schur complement c, with θ the largest magnitude
below it, and uses the pivot d_j = max(δ, |c_jj|, θ²/β²). The factor n in δ is not in the paper:
without it, the rounding noise of a singular Gram matrix grows until E dwarfs A.
"""

import numpy as np
import scipy  # Its submodules load on first use, which keeps prediction quick to start.
from numpy.typing import ArrayLike, NDArray

from imrelm.errors import InputError

Factors = tuple[NDArray, NDArray, NDArray]  # L√D, the pivot order and E.

EPSILON = float(np.finfo(np.float64).eps)
_FORCED_PANEL = 128  # Wider ones update the Schur complement less often, but each step costs more.
_PANEL = 64  # Wider panels make fewer calls, and narrower ones do less work on the diagonal.
_STRIP = 64  # So many rows and their transpose stay in the cache.


def forced_cholesky(A: ArrayLike) -> "CholeskyFactor":
    """Factor any symmetric matrix as P(A + E)Pᵀ = LDLᵀ, with D positive.

    This is the modified Cholesky factorisation of Gill, Murray and Wright [1]_, with diagonal
    pivoting, which is Algorithm 1 of Liu and Le [2]_. E is diagonal and non-negative, and zero when
    A is safely positive definite.

    Parameters
    ----------
    A : array-like of shape (n, n)
        A real symmetric matrix, which may be singular or indefinite. It is not changed. The least
        pivot has an absolute floor near 10⁻¹⁶·n, so scale a matrix of tiny entries up first.

    Returns
    -------
    CholeskyFactor
        The factors and the correction E, in float64.

    Raises
    ------
    ValueError
        If A is not square, finite and symmetric to rounding.

    References
    ----------
    .. [1] P. E. Gill, W. Murray and M. H. Wright, *Practical Optimization*, Academic Press, 1981.
    .. [2] J. Liu and B. T. Le, "Incremental Multiple Hidden Layers Regularized Extreme Learning
       Machine Based on Forced Positive-Definite Cholesky Factorization", *Mathematical Problems in
       Engineering*, 2019. doi:10.1155/2019/6740523

    Examples
    --------
    >>> from imrelm.linalg import forced_cholesky
    >>> factor = forced_cholesky([[1, 1, 2], [1, 1, 3], [2, 3, 1]])
    >>> factor.correction.round(3).tolist()
    [2.771, 5.016, 2.243]
    """
    single = getattr(A, "dtype", None) == np.float32
    matrix = _real_array(A, "A")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.size == 0:
        raise InputError(f"A must be a square matrix with at least one row, not {matrix.shape}.")
    magnitudes = _magnitudes(matrix)
    if not _is_symmetric(matrix, (1e-5 if single else 1e-10) * max(magnitudes)):
        row, column = np.unravel_index(np.argmax(np.abs(matrix - matrix.T)), matrix.shape)
        raise InputError(
            f"A must be symmetric, but A[{row}, {column}] is {matrix[row, column]} and "
            f"A[{column}, {row}] is {matrix[column, row]}. Pass (A + A.T) / 2 if that is meant."
        )
    return CholeskyFactor(*_factor(matrix, *magnitudes, unit=1.0))


def _real_array(values: ArrayLike, name: str) -> NDArray:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a dense array of real numbers, not {array.dtype}.")
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{name} must be finite, but {name}{place} is {array[tuple(place)]}.")
    return array.astype(np.float64, copy=False)


class CholeskyFactor:
    """A factorisation P(A + E)Pᵀ = LDLᵀ of an n × n matrix, made by `forced_cholesky`.

    It never changes: `update` and `downdate` return new factors.

    Attributes
    ----------
    lower : ndarray of shape (n, n)
        L, which is unit lower triangular.
    diagonal : ndarray of shape (n,)
        The diagonal of D, all positive.
    permutation : ndarray of int, of shape (n,)
        The pivot order p, so that PAPᵀ is ``A[p][:, p]``.
    correction : ndarray of shape (n,)
        The diagonal of E, in the order of A.

    References
    ----------
    .. [1] P. E. Gill, G. H. Golub, W. Murray and M. A. Saunders, "Methods for Modifying Matrix
       Factorizations", *Mathematics of Computation* 28, 1974.

    Examples
    --------
    >>> from imrelm.linalg import forced_cholesky
    >>> factor = forced_cholesky([[4, 0], [0, 1]])
    >>> factor.solve([8, 2]).tolist()
    [2.0, 2.0]
    >>> factor.update([0, 1]).solve([8, 2]).round(6).tolist()
    [2.0, 1.0]
    """

    def __init__(self, root: NDArray, permutation: NDArray, correction: NDArray) -> None:
        self._root = root  # L√D. As in LAPACK, the upper triangle means nothing.
        self.permutation = permutation
        self.correction = correction

    @property
    def lower(self) -> NDArray:
        """The unit lower triangular factor L."""
        return np.tril(self._root) / self._root.diagonal()

    @property
    def diagonal(self) -> NDArray:
        """The diagonal of D."""
        return self._root.diagonal() ** 2

    def solve(self, B: ArrayLike) -> NDArray:
        """Return the solution X of (A + E)X = B, in the shape of B and in O(n²) for each column.

        Parameters
        ----------
        B : array-like of shape (n,) or (n, m)
            The right-hand sides.
        """
        right = _real_array(B, "B")
        if right.ndim not in (1, 2) or len(right) != len(self._root):
            raise InputError(f"B must have {len(self._root)} rows, but its shape is {right.shape}.")
        whitened = self._whiten(right.reshape(len(right), -1).T)
        rows = _divide(whitened, self._root, transposed=False)
        solution = np.empty(right.shape)
        solution[self.permutation] = rows.T.reshape(right.shape)
        return solution

    def update(self, rows: ArrayLike) -> "CholeskyFactor":
        """Return the factor of A + E + RᵀR for k rows R, in O(kn²). The pivot order is kept.

        Parameters
        ----------
        rows : array-like of shape (n,) or (k, n)
            The rows R to add.
        """
        change, n = self._as_rows(rows), len(self._root)
        if not len(change):
            return self
        stacked = self._root.T, change[:, self.permutation]
        upper = scipy.linalg.lapack.dtpqrt(0, min(16, n), *stacked)[0]
        return CholeskyFactor(upper.T, self.permutation, self.correction)

    def downdate(self, rows: ArrayLike) -> "CholeskyFactor":
        """Return the factor of A + E − RᵀR for k rows R, in O(kn²).

        If that matrix is not safely positive definite it is factored afresh, in O(n³), and
        `correction` grows by what had to be added.

        Parameters
        ----------
        rows : array-like of shape (n,) or (k, n)
            The rows R to remove.
        """
        change, factor = self._as_rows(rows), self
        for start in range(0, len(change), _PANEL):
            root = _downdated(factor._root, factor._whiten(change[start : start + _PANEL]).T)
            if root is None:
                return self._refactored_without(change)
            factor = CholeskyFactor(root, self.permutation, self.correction)
        return factor

    def _whiten(self, rows: NDArray) -> NDArray:
        """Map rows so that their dot products are uᵀ(A + E)⁻¹v."""
        rows, root = rows.take(self.permutation, axis=1), self._root
        if len(rows) <= 2 * _PANEL:
            return _divide(rows, root, transposed=True)
        # SciPy's solver holds the GIL. By panels most of the work is NumPy's, which threads share.
        for start in range(0, len(root), _PANEL):
            panel = slice(start, start + _PANEL)
            rest = rows[:, panel] - rows[:, :start] @ root[panel, :start].T
            rows[:, panel] = _divide(rest, root[panel, panel], transposed=True)
        return rows

    def _as_rows(self, rows: ArrayLike) -> NDArray:
        change, n = np.atleast_2d(_real_array(rows, "rows")), len(self._root)
        if change.ndim != 2 or change.shape[1] != n:
            raise InputError(f"rows must have {n} columns, but its shape is {change.shape}.")
        return change

    def _refactored_without(self, rows: NDArray) -> "CholeskyFactor":
        root = np.tril(self._root)[np.argsort(self.permutation)]
        before = root @ root.T
        root, order, correction = factor_gram(before - rows.T @ rows, least_scale=before.max())
        return CholeskyFactor(root, order, correction + self.correction)


def factor_gram(gram: NDArray, alpha: float | NDArray = 0.0, least_scale: float = 0.0) -> Factors:
    """Factor gram + αI as if it had been scaled to a unit diagonal. The input is trusted."""
    matrix = _symmetric_copy(gram)
    matrix[np.diag_indices_from(matrix)] += alpha
    on_diagonal, off_diagonal = _magnitudes(matrix)
    return _factor(matrix, on_diagonal, off_diagonal, unit=max(on_diagonal, least_scale) or 1.0)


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
        width = min(_FORCED_PANEL, len(labels))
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
    for start, (labels, panel) in zip(range(0, n, _FORCED_PANEL), panels, strict=True):
        rows = np.searchsorted(labels, order[start:])
        root[start:, start : start + _FORCED_PANEL] = panel.T.take(rows, 1).T
    return root, order, correction


def _compacted(lower: NDArray, keep: NDArray) -> NDArray:
    """Keep some rows and columns of a lower triangle, in rising order, in the same memory."""
    n = len(keep)
    kept = lower.ravel("F")[: n * n].reshape((n, n), order="F")
    for start in range(0, n, _STRIP):
        columns, first = slice(start, start + _STRIP), keep[start]
        kept.T[columns, start:] = lower.T[keep[columns], first:].take(keep[start:] - first, 1)
    return kept


def _divide(rows: NDArray, root: NDArray, transposed: bool) -> NDArray:
    """Divide rows, in place where possible, by a lower triangle or its transpose from the right."""
    # BLAS wants column order, in which a root in row order is its own transpose.
    lower = root.flags.f_contiguous
    root, trans = root if lower else root.T, lower != transposed
    blas = scipy.linalg.blas
    if len(rows) == 1:  # Several times quicker than the matrix routine.
        return blas.dtrsv(root, rows[0], lower=lower, trans=trans)[None]
    return blas.dtrsm(1.0, root, rows.T, lower=lower, trans_a=trans, overwrite_b=1).T


def _downdated(root: NDArray, whitened: NDArray) -> NDArray | None:
    """Return root·M, where MMᵀ = I − PPᵀ for the whitened rows P. None if M is near singular.

    Below each diagonal block, M is a product of rank k, so it is applied without being formed.
    """
    if np.linalg.norm(whitened, 2) > 1 - 1e-9:
        return None
    root = np.triu(root.T).T
    carried = np.eye(whitened.shape[1])
    later = root @ whitened  # What the columns after this panel contribute.
    for start in range(0, len(root), _PANEL):
        panel, columns = whitened[start : start + _PANEL], root[:, start : start + _PANEL]
        block = np.linalg.cholesky(np.eye(len(panel)) - panel @ carried @ panel.T)
        gain = np.linalg.solve(block, panel @ carried)
        carried += gain.T @ gain
        later[start:] -= columns[start:] @ panel
        later[start : start + _PANEL] = 0.0
        columns[start:] = columns[start:] @ block - later[start:] @ gain.T
    return root
