"""Screens all inputs' lags at a cost that is linear in their number, ahead of the search.

This is forward regression (Wang, 2009), whose terms are lagged values and products of two. Trying
all pairs would be quadratic, so first factors come from interaction pursuit (Fan, Kong, Li and Lv,
2016): a factor's square goes with the size of the residual, even where its value does not.
"""

import numpy as np
from numpy.typing import NDArray

_LEAST_INPUTS = 10  # So many go on to the search even if they seem idle. Its cost is cubic in them.
_FIRST_FACTORS = 10  # Inputs that are tried with every partner. More find weaker products, slowly.
_MOST_TERMS = 100  # Each costs a few passes over all columns.
_LEAST_PRODUCT_GAIN = 0.1  # In the log of the squared error. Weaker ones are not worth their lags.

Term = tuple[int, ...]  # The columns that are its factors.


def screened(x: NDArray, owners: NDArray, target: NDArray) -> tuple[set[int], list[Term]]:
    """Return the inputs whose lags are worth a search, and the columns whose products matter.

    The columns `x` are standardised, and belong to the inputs `owners`.
    """
    regression, terms = _ForwardRegression(x, owners, target), list[Term]()
    while len(terms) < _MOST_TERMS:
        tried = (int(regression.scores().argmax()),), regression.best_pair()
        gains = [regression.significant_gain(term) for term in tried]
        if not max(gains):
            break
        terms.append(tried[int(np.argmax(gains))])
        regression.add(terms[-1])
    inputs = {int(owners[column]) for term in terms for column in term}
    scores = np.maximum(regression.scores(), regression.square_scores(regression.residual))
    runners_up = [int(owners[c]) for c in regression.leaders(scores) if owners[c] not in inputs]
    inputs.update(runners_up[: max(_LEAST_INPUTS - len(inputs), 0)])
    return inputs, [term for term in terms if term[0] != term[-1]]


class _ForwardRegression:
    """Least squares that takes one term at a time, by Gram–Schmidt."""

    def __init__(self, x: NDArray, owners: NDArray, target: NDArray) -> None:
        self.x, self.squares, self.owners = x, x**2, owners
        self.basis = np.full((len(x), 1), len(x) ** -0.5)
        self.residual = target - target.mean(axis=0)
        self.unexplained = self.squares.sum(axis=0)  # Of each column, by the terms so far.
        self.floor = 1e-3 * len(x)  # It keeps columns that are spent from dividing by rounding.
        self.spread = len(x) * self.squares.var(axis=0) + self.floor

    def add(self, term: Term) -> None:
        direction = self._direction(term)
        self.basis = np.hstack([self.basis, direction])
        self.residual = self.residual - direction @ (direction.T @ self.residual)
        self.unexplained -= _squared_products(direction, self.x)

    def scores(self) -> NDArray:
        """Return the squared error that each column would save."""
        return _squared_products(self.residual, self.x) / np.maximum(self.unexplained, self.floor)

    def square_scores(self, y: NDArray) -> NDArray:
        """Return how much of `y` the square of each column explains on its own."""
        return _squared_products(y - y.mean(axis=0), self.squares) / self.spread

    def leaders(self, scores: NDArray) -> NDArray:
        """Return each input's best column, the best first."""
        order = np.argsort(-scores)
        return order[np.sort(np.unique(self.owners[order], return_index=True)[1])]

    def best_pair(self) -> Term:
        """Find the likeliest factors' best partner, and then the best partner of that in turn."""
        size = np.linalg.norm(self.residual, axis=1, keepdims=True)
        partner = self._best_partner(self.leaders(self.square_scores(size))[:_FIRST_FACTORS])
        other = self._best_partner(np.array([partner]))
        return other, self._best_partner(np.array([other]))

    def significant_gain(self, term: Term) -> float:
        """Return the fall in the log of the squared error, or 0 if the extended BIC rejects it.

        The worse half of the rows counts, so that one upset cannot bring a term in. The rows count
        for less if they are autocorrelated, by Bartlett's formula, so that a drift cannot either.
        """
        direction, rows = self._direction(term), len(self.x)
        after = self.residual - direction @ (direction.T @ self.residual)
        halves = np.array_split(np.stack([self.residual, after]), 2, axis=1)
        old, new = np.transpose([half.var(axis=1).sum(axis=1) for half in halves])
        if not (old > new).all():
            return 0.0
        gain = float(-np.log(max((new / old).max(), 1e-12)))
        one, other = (np.square(abs(np.fft.fft(e, axis=0))).sum(1) for e in (direction, after))
        inflation = max(rows * (one @ other) / (one.sum() * other.sum() or 1.0), 1.0)
        chance = np.log(rows) + 2 * len(term) * np.log(len(self.owners))
        least = _LEAST_PRODUCT_GAIN if len(set(term)) > 1 else 0.0
        return gain if gain > max(chance * inflation / rows, least) else 0.0

    def _best_partner(self, firsts: NDArray) -> int:
        """Return the column whose product with one of `firsts` best fits the residual."""
        factors, rows = self.x[:, firsts], len(self.x)
        fits = sum(
            np.square((factors.T * e.astype(self.x.dtype)) @ self.x) for e in self.residual.T
        )
        spread = self.squares[:, firsts].T @ self.squares - np.square(factors.T @ self.x) / rows
        return int((fits / np.maximum(spread, self.floor)).max(axis=0).argmax())

    def _direction(self, term: Term) -> NDArray:
        """Return the part of a term that the others do not explain, as a unit column or as 0."""
        z = self.x[:, term].prod(axis=1, keepdims=True, dtype=float)
        z -= self.basis @ (self.basis.T @ z)
        return z / norm if (norm := np.linalg.norm(z)) ** 2 > self.floor else 0 * z


def _squared_products(y: NDArray, x: NDArray) -> NDArray:
    return np.square(y.T.astype(x.dtype) @ x).sum(axis=0)
