"""What each column does to the scores: Shapley values, and permutation importance.

Shapley values come from sampled permutations (Štrumbelj and Kononenko, 2010). A path starts at a
background row and takes on the given row's columns one at a time, so its steps add up to the whole
difference. Each order is also walked in reverse (antithetic sampling), which shares out the
interactions of pairs exactly. The mean over the paths approximates the rest.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.data.encoder import Encoder
from imrelm.linalg.threads import block_rows, map_blocks, split
from imrelm.network.network import Network

_BUDGET = 8000  # The cost grows with rows times columns, and few columns can afford more rows.
_MOST_STRATIFIED = 50  # Columns. More are likely a spectrum, which only real rows keep in shape.

_PREDICTIONS = 100_000  # For all columns together. More would be steadier, and slower.


def draw_background(cells: Cells, target: NDArray, weight: NDArray) -> Cells:
    """Return a few rows that stand for all: each column takes the middles of equal strata."""
    width = cells.numbers.shape[1] + cells.texts.shape[1]
    count = int(np.clip(_BUDGET // width**2, np.clip(_BUDGET // width, 2, 16), 128))

    def strata(keys: NDArray) -> NDArray:
        order = np.argsort(keys, kind="stable")
        mass = np.cumsum(weight[order])
        return order[np.searchsorted(mass, (np.arange(count) + 0.5) / count * mass[-1])]

    chosen = cells[strata(target @ np.arange(1, target.shape[1] + 1))]
    numbers, texts = chosen.dense_numbers().copy(), chosen.texts.copy()
    if width <= _MOST_STRATIFIED:
        # Each row keeps its rank in each column, and so the columns keep their correlations.
        every = cells.dense_numbers()
        keys = _correlated_like(numbers, every, weight)
        for own, key, whole in zip(numbers.T, keys.T, every.T, strict=True):
            own[np.argsort(key, kind="stable")] = whole[strata(whole)]
        for own, whole in zip(texts.T, cells.texts.T, strict=True):
            own[np.argsort(own.astype(str), kind="stable")] = whole[strata(whole.astype(str))]
    return Cells(numbers, texts)


def _correlated_like(few: NDArray, every: NDArray, weight: NDArray) -> NDArray:
    """Give a few rows' ranks the correlations of all rows' (Iman and Conover, 1982)."""

    def covariance_root(ranks: NDArray, share: NDArray) -> NDArray:
        ranks = ranks - share @ ranks
        values, axes = np.linalg.eigh((ranks.T * share) @ ranks)
        return axes * np.sqrt(values + 1e-4) @ axes.T

    own, whole = np.empty(few.shape), np.empty(every.shape)
    for column, values in enumerate(np.sort(every.T)):
        for ranks, rows in (own, few), (whole, every):
            ranks[:, column] = np.searchsorted(values, rows[:, column]) / len(values)
    even = np.full(len(few), 1 / len(few))
    roots = covariance_root(own, even), covariance_root(whole, weight / weight.sum())
    return (own @ np.linalg.solve(*roots)).round(9)


def shapley_values(
    value: Callable[[NDArray], NDArray],
    encode: Callable[[Cells], NDArray],
    owners: NDArray,
    background: Cells,
    cells: Cells,
) -> tuple[NDArray, NDArray]:
    """Return the base for each output, and the contributions by row, column and output.

    `value` takes encoded rows. `owners` gives the column behind each encoded number, and there are
    contributions for its distinct values.
    """
    columns, players = np.unique(owners, return_inverse=True)
    starts, steps = encode(background), len(columns)
    # The step at which each path takes each column. All rows share them, so results repeat.
    turns = np.argsort(np.random.default_rng(0).random((len(starts), steps)))
    turns, starts = np.vstack([turns, steps - 1 - turns]), np.vstack([starts, starts])
    encoded_turns = turns[:, players]

    first = value(starts)

    def walked(rows: slice) -> NDArray:
        x = encode(cells[rows])
        values = np.empty((len(x), len(starts), steps + 1, first.shape[1]))
        values[:, :, 0], values[:, :, -1] = first, value(x)[:, None]
        row, path, step = np.indices((len(x), len(starts), max(steps - 1, 0))).reshape(3, -1)

        def on_the_way(part: slice) -> NDArray:
            taken = encoded_turns[path[part]] <= step[part, None]
            return value(np.where(taken, x[row[part]], starts[path[part]]))

        parts = split(len(row), block_rows(x.shape[1], most=2048))
        for part, found in zip(parts, map_blocks(on_the_way, parts), strict=True):
            values[row[part], path[part], step[part] + 1] = found
        return np.take_along_axis(np.diff(values, axis=2), turns[None, :, :, None], 2).mean(axis=1)

    contributions = np.zeros((len(cells), steps, first.shape[1]))
    for rows in split(len(cells), max(2**19 // (turns.size * first.shape[1] + 1), 1)):
        contributions[rows] = walked(rows)
    return first.mean(axis=0), contributions


def shuffling_importance(network: Network, encoder: Encoder, cells: Cells, dtype: str) -> NDArray:
    """Return each column's share of the squared change in the scores when it is shuffled.

    This is permutation importance (Breiman, 2001), in a form that needs no targets.
    """
    owners, columns = encoder.owners, len(encoder.schema.names)
    rows = np.random.default_rng(0).permutation(len(cells))[: min(_PREDICTIONS // columns, 2000)]
    x = encoder(cells[rows], dtype)
    scores, others, changes = network(x), np.roll(x, 1, axis=0), np.zeros(columns)
    for place in np.unique(owners):
        shuffled = np.where(owners == place, others, x)
        changes[place] = np.square(network(shuffled) - scores).sum()
    return changes / (changes.sum() or 1.0)
