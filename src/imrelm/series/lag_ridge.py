"""Rates sets of windows by a ridge on forward folds, each of which learns only from earlier rows.

The ridge may also use squares, so that an input with a best value in mid-range is not missed.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from imrelm.series.windows import Ends

_CUTS = 0.4, 0.55, 0.7, 0.85, 1.0
_ALPHAS = 10.0 ** np.arange(-6, 2)
_MOST_COLUMNS = 1500
_NEAR_ENOUGH = 1.02
_PRICE = 0.002  # The share of the error that a column must save.


class Option(NamedTuple):
    ends: Ends
    places: list[int]  # Among the column's candidates, where the value itself is first.


LagChoice = dict[int, Option]


def forward_folds(rows: int, gap: int) -> list[tuple[slice, slice]]:
    cuts = pairwise(int(share * rows) for share in _CUTS)
    return [(slice(max(cut - gap, cut // 2)), slice(cut, end)) for cut, end in cuts]


@dataclass(frozen=True)
class Judge:
    fixed: NDArray  # Columns that are always used.
    candidates: dict[int, NDArray]  # Each column's windows, standardised.
    target: NDArray
    folds: list[tuple[slice, slice]]

    def _with_squares(self, column: int) -> NDArray:
        x = self.candidates[column]
        return np.hstack([x, (np.minimum(x**2, 16.0) - 1) / 2])

    def _squared(self, column: int, option: Option) -> Option:
        width = self.candidates[column].shape[1]
        return Option(option.ends, option.places + [place + width for place in option.places])

    def _columns(self, chosen: LagChoice) -> NDArray:
        parts = (self._with_squares(column)[:, own.places] for column, own in chosen.items())
        return np.hstack([self.fixed, *parts])

    def _split(self, x: NDArray) -> list[tuple[NDArray, NDArray]]:
        """Return each fold's Gram matrix, and its later rows, both centred on its earlier rows."""
        parts = []
        for past, future in self.folds:
            known = x[past] - (mean := x[past].mean(axis=0))
            parts.append((known.T @ known / len(known), x[future] - mean))
        return parts

    def shared(self, trials: list[LagChoice], least_reach: float) -> tuple[LagChoice, float]:
        """Return the narrowest trial that is nearly the best, and its penalty.

        Among those, one that reaches back `least_reach` steps is preferred.
        """
        rated: list[tuple[tuple[bool, int], NDArray, LagChoice]] = []
        for plain in trials:
            short = next((own.ends or (0,) for own in plain.values()), (0,))[-1] < least_reach
            for chosen in plain, {c: self._squared(c, own) for c, own in plain.items()}:
                width = sum(len(own.places) for own in chosen.values())
                if width <= _MOST_COLUMNS or not rated:
                    rated.append(((short, width), self._errors(self._columns(chosen)), chosen))
        least = min(errors.min() for _, errors, _ in rated)
        good = (trial for trial in rated if trial[1].min() <= _NEAR_ENOUGH * least)
        _, errors, chosen = min(good, key=lambda trial: trial[0])
        return chosen, float(_ALPHAS[errors.argmin()])

    def _errors(self, x: NDArray) -> NDArray:
        """Return the error at each penalty."""
        width, squares = x.shape[1], np.zeros(len(_ALPHAS))
        for gram, later in self._split(np.hstack([x, self.target])):
            values, vectors = np.linalg.eigh(gram[:width, :width])
            cross, turned = vectors.T @ gram[:width, width:], later[:, :width] @ vectors
            for i, alpha in enumerate(_ALPHAS):
                scores = turned @ (cross / (values + alpha)[:, None])
                squares[i] += np.square(scores - later[:, width:]).sum()
        return np.sqrt(squares)

    def refined(
        self, chosen: LagChoice, options: dict[int, list[Option]], alpha: float
    ) -> LagChoice:
        """Let each column in turn take its best option."""
        chosen = dict(chosen)
        for column, own in options.items():
            chosen[column] = self._own(chosen, column, own, alpha)
        return chosen

    def refined_if_sound(
        self, chosen: LagChoice, options: dict[int, list[Option]], alpha: float
    ) -> LagChoice:
        """So many choices can fit noise, so they must also pay on folds that did not make them."""
        one, other = (replace(self, folds=self.folds[first::2]) for first in (0, 1))
        squares = np.zeros((2, len(_ALPHAS)))
        for chooser, rater in (one, other), (other, one):
            both = chosen, chooser.refined(chosen, options, alpha)
            squares += [rater._errors(self._columns(each)) ** 2 for each in both]
        shared, own = np.sqrt(squares.min(axis=1))
        return self.refined(chosen, options, alpha) if own * _NEAR_ENOUGH < shared else chosen

    def _own(self, chosen: LagChoice, column: int, options: list[Option], alpha: float) -> Option:
        """Return a column's best option beside the others, which are eliminated just once."""
        rest = self._columns({c: own for c, own in chosen.items() if c != column})
        options = [*options, *(self._squared(column, option) for option in options)]
        width, outputs, squares = rest.shape[1], self.target.shape[1], np.zeros(len(options))
        for gram, later in self._split(np.hstack([rest, self._with_squares(column), self.target])):
            gram = gram + alpha * np.eye(len(gram))
            if width:
                through = cho_solve(cho_factor(gram[:width, :width]), gram[:width, width:])
                gram = gram[width:, width:] - gram[width:, :width] @ through
                later = later[:, width:] - later[:, :width] @ through
            for i, (_, own) in enumerate(options):
                weights = np.linalg.solve(gram[np.ix_(own, own)], gram[own, -outputs:])
                squares[i] += np.square(later[:, own] @ weights - later[:, -outputs:]).sum()
        prices = (1 + _PRICE) ** np.array([len(option.places) for option in options])
        return options[int(np.argmin(np.sqrt(squares) * prices))]
