"""Feature selection among lag windows, by the error of ridge regression on forward folds.

The ridge may also use the windows' squares, so that an input whose best value lies in mid-range is
not missed. They serve only the search: the network gets the windows themselves.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.linalg.ridge import RidgePath, ridge_factor
from imrelm.series.windows import Ends

_ALPHAS = 10.0 ** np.arange(-6, 2)  # Relative to a column's variance.
_MOST_COLUMNS = 1500  # Wider trials are skipped, as their cost is cubic in the width.
_TOLERANCE = 1.02  # Errors within this ratio count as equal, and the simpler choice wins.
_COLUMN_PENALTY = 0.002  # The share of the error that a column must save, much as in AIC.
_FREE_LAG = 15  # A history so short is soon refilled after a stop, so it carries no penalty.


class Option(NamedTuple):
    """One set of windows that an input might have."""

    ends: Ends
    places: list[int]  # Their positions among the input's candidates. The value itself is at 0.

    @property
    def lag(self) -> int:
        return max(self.ends, default=0)


LagChoice = dict[int, Option]  # An option for each input.


@dataclass(frozen=True)
class LagSearch:
    fixed: NDArray  # Columns that are always used.
    candidates: dict[int, NDArray]  # Each input's value and windows, standardised.
    target: NDArray
    folds: list[tuple[slice, slice]]

    def best_trial(self, trials: list[LagChoice], least_lag: float) -> tuple[LagChoice, float]:
        """Return the narrowest trial whose error is nearly the least, and its ridge penalty.

        Among those, one whose windows go back `least_lag` steps is preferred.
        """
        scored: list[tuple[tuple[bool, int], NDArray, LagChoice]] = []
        for plain in trials:
            lag = next((own.lag for own in plain.values()), 0)
            penalty = self._history_penalty(lag, least_lag)
            for chosen in plain, {c: self._squared(c, own) for c, own in plain.items()}:
                width = sum(len(own.places) for own in chosen.values())
                if width <= _MOST_COLUMNS or not scored:
                    errors = penalty * np.sqrt(self._squared_errors(chosen))
                    scored.append(((lag < least_lag, width), errors, chosen))
        least = min(errors.min() for _, errors, _ in scored)
        good = (trial for trial in scored if trial[1].min() <= _TOLERANCE * least)
        _, errors, chosen = min(good, key=lambda trial: trial[0])
        return chosen, float(_ALPHAS[errors.argmin()])

    def refined(
        self, start: LagChoice, options: dict[int, list[Option]], alpha: float
    ) -> LagChoice:
        """Run one sweep of coordinate descent: each input in turn takes its best option."""
        chosen = dict(start)
        for column, own in options.items():
            chosen[column] = self._best_option(chosen, column, own, alpha)
        return chosen

    def refined_if_better(
        self, start: LagChoice, options: dict[int, list[Option]], alpha: float
    ) -> LagChoice:
        """Refine only if nested validation improves, since so many choices can fit noise.

        The odd folds choose and the even ones score, and then the reverse.
        """
        one, other = (replace(self, folds=self.folds[first::2]) for first in (0, 1))
        squares = sum(
            outer._squared_errors(inner.refined(start, options, alpha))
            for inner, outer in ((one, other), (other, one))
        )
        better = np.min(squares) * _TOLERANCE**2 < self._squared_errors(start).min()
        return self.refined(start, options, alpha) if better else start

    def _best_option(
        self, chosen: LagChoice, column: int, options: list[Option], alpha: float
    ) -> Option:
        """Return an input's best option beside the other inputs' present ones.

        Those are eliminated once, by the Schur complement, so each option costs only a small solve.
        """
        rest = self._design({c: own for c, own in chosen.items() if c != column})
        options = [*options, *(self._squared(column, option) for option in options)]
        width, outputs, squares = rest.shape[1], self.target.shape[1], np.zeros(len(options))
        for gram, later in self._split(rest, self._with_squares[column]):
            if width:
                through = ridge_factor(gram[:width, :width], alpha).solve(gram[:width, width:])
                gram = gram[width:, width:] - gram[width:, :width] @ through
                later = later[:, width:] - later[:, :width] @ through
            for i, (_, own) in enumerate(options):
                weights = ridge_factor(gram[np.ix_(own, own)], alpha).solve(gram[own, -outputs:])
                squares[i] += np.square(later[:, own] @ weights - later[:, -outputs:]).sum()
        history = max(own.lag for own in chosen.values())
        penalties = [
            (1 + _COLUMN_PENALTY) ** len(own.places) * self._history_penalty(own.lag, history)
            for own in options
        ]
        return options[int(np.argmin(np.sqrt(squares) * penalties))]

    def _history_penalty(self, lag: int, free: float) -> float:
        """Each doubling beyond `free` steps must save a standard error, as in the one-SE rule.

        A live sensor has to refill its whole history after each stop. The relative standard error
        of an RMSE over n rows is about 1 / √(2n).
        """
        rows = sum(len(self.target[future]) for _, future in self.folds)
        doublings = max(lag.bit_length() - int(max(free, _FREE_LAG)).bit_length(), 0)
        return float(1 + (2 * rows) ** -0.5) ** doublings

    def _squared_errors(self, chosen: LagChoice) -> NDArray:
        """Return the sum of squared validation errors at each ridge penalty."""
        width, squares = (x := self._design(chosen)).shape[1], np.zeros(len(_ALPHAS))
        for gram, later in self._split(x):
            path = RidgePath(gram[:width, :width], gram[:width, width:], _ALPHAS)
            errors = path.predictions(later[:, :width] @ path.vectors) - later[:, None, width:]
            squares += np.square(errors).sum(axis=(0, 2))
        return squares

    def _split(self, *parts: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield each fold's covariance matrix and centred validation rows, with the target last."""
        x = np.hstack([*parts, self.target])
        for past, future in self.folds:
            known = x[past] - (mean := x[past].mean(axis=0))
            yield known.T @ known / len(known), x[future] - mean

    def _design(self, chosen: LagChoice) -> NDArray:
        parts = (self._with_squares[column][:, own.places] for column, own in chosen.items())
        return np.hstack([self.fixed, *parts])

    @cached_property
    def _with_squares(self) -> dict[int, NDArray]:
        """Squares are cut off at four deviations, and put on about the scale of the values."""
        return {
            c: np.hstack([x, (np.minimum(x**2, 16.0) - 1) / 2]) for c, x in self.candidates.items()
        }

    def _squared(self, column: int, option: Option) -> Option:
        width = self.candidates[column].shape[1]
        return Option(option.ends, option.places + [place + width for place in option.places])
