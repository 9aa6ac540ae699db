"""The forced positive-definite Cholesky factorisation, which SciPy lacks."""

from imrelm.linalg.cholesky import forced_cholesky
from imrelm.linalg.factor import CholeskyFactor

__all__ = ["CholeskyFactor", "forced_cholesky"]
