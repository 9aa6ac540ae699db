"""The forced positive-definite Cholesky factorisation, which SciPy lacks."""

from imrelm.linalg.cholesky import CholeskyFactor, forced_cholesky

__all__ = ["CholeskyFactor", "forced_cholesky"]
