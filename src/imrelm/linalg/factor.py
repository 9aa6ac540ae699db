"""A pivoted Cholesky factor: solves with it, and rank-k changes to it."""

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from imrelm.errors import InputError
from imrelm.linalg.cholesky import factor_checked, factor_gram

_PANEL = 64  # Wider panels make fewer calls, and narrower ones do less work on the diagonal.


def forced_cholesky(A: ArrayLike) -> "CholeskyFactor":
    """Factor any symmetric matrix as P(A + E)Pᵀ = LDLᵀ, with D positive.

    This is the modified Cholesky factorisation of Gill, Murray and Wright [1]_, with diagonal
    pivoting, which is Algorithm 1 of Liu and Le [2]_. E is diagonal and non-negative, and zero when
    A is safely positive definite.

    Parameters
    ----------
    A : array-like of shape (n, n)
        A real symmetric matrix, which may be singular or indefinite. It is not changed.

    Returns
    -------
    CholeskyFactor
        The factors and the correction E, in float64.

    Raises
    ------
    ValueError
        If A is not square, finite and symmetric to rounding.

    Notes
    -----
    The least pivot has an absolute floor near 10⁻¹⁶·n, so scale a matrix of tiny entries up first.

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
    return CholeskyFactor(*factor_checked(matrix, 1e-5 if single else 1e-10))


def _real_array(values: ArrayLike, name: str) -> NDArray:
    """Return `values` as float64, or say why they cannot be."""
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
        """Solve (A + E)X = B for X, in O(n²) for each column.

        Parameters
        ----------
        B : array-like of shape (n,) or (n, m)
            The right-hand sides.

        Returns
        -------
        ndarray of the shape of B
            The solution X.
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

        Returns
        -------
        CholeskyFactor
            The new factor.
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

        Returns
        -------
        CholeskyFactor
            The new factor.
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
