"""A few columns of a matrix that give all the others: its interpolative decomposition."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray


@dataclass(frozen=True)
class Span:
    """A pivoted QR factor. Cholesky of the Gram matrix would resolve only half as many digits."""

    upper: NDArray
    order: NDArray

    @classmethod
    def of(cls, matrix: NDArray) -> "Span":
        upper, order = scipy.linalg.qr(matrix, mode="r", pivoting=True, check_finite=False)
        return cls(upper, order.astype(np.intp))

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
