"""The rows and columns that the additive model and the trees learn from.

Ridge members make their choices on the subsample, and then sum moments over all rows. These two
cannot, so they hold a larger sample in memory. It includes the subsample, and in a table of up to
about 10,000 rows both are the whole table.
"""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.data.encoder import Codes, Cycles, Encoder, Gaps, Levels, Raw, Scaled
from imrelm.data.spelling import category_key, group_spellings
from imrelm.network.losses import Loss
from imrelm.spectra.treatments import Prepared
from imrelm.training.problem import Problem
from imrelm.validation.splitter import k_folds

_COMMON = 0.01  # The share of the rows that a level needs to keep its one-hot column.


@dataclass(frozen=True)
class Sample:
    """Encoded rows in stratified folds, with the places of each kind of input."""

    x: NDArray
    # The network has a score for each class. With two, one log odds says as much in half the time.
    target: NDArray  # So it has as few columns as the loss allows: see `Loss.narrowed`.
    weight: NDArray  # With a mean of 1, so that penalties count in rows.
    loss: Loss
    widening: NDArray  # The matrix that maps such scores to the network's: s to (−s/2, s/2).
    folds: NDArray  # The one that leaves each row out.
    group: NDArray | None
    in_subsample: NDArray  # The place of each subsample row.
    numbers: NDArray  # The places in x of standardised numbers,
    raw: NDArray  # of the same in the user's units,
    others: NDArray  # and of flags, cycles and one-hots.
    levels: dict[int, int]  # For the place of each category's code, the number of codes.
    signs: NDArray  # The monotonic constraint on each place.

    @classmethod
    def of(cls, problem: Problem, rng: np.random.Generator) -> "Sample":
        rows, encoder = problem.sample, problem.coder.encoder
        loss, target, widening = problem.coder.task.loss.narrowed(rows.target)
        weight = rows.weight / rows.weight.max()
        sizes = [len(part.spellings) + 1 for part in encoder.levels if isinstance(part, Codes)]
        # Dealt out in the order of their targets, the rows of a rare class reach every fold.
        order = np.lexsort([rng.random(len(target)), *target.round(6).T])
        return cls(
            rows.x,
            target,
            weight / weight.mean(),
            loss,
            widening,
            k_folds(np.argsort(order), group=rows.group),
            rows.group,
            np.searchsorted(rows.index, problem.subsample.index),
            encoder.places_of(Scaled, Gaps, Cycles, Prepared),
            encoder.places_of(Raw),
            encoder.places_of(Gaps, Cycles, Prepared, Levels),
            dict(zip(encoder.places_of(Codes).tolist(), sizes, strict=True)),
            encoder.signs,
        )

    @property
    def constant(self) -> NDArray:
        """The best scores that are the same for every row."""
        return self.loss.link(np.average(self.target, axis=0, weights=self.weight))

    def out_of_fold(self, by_fold: NDArray) -> NDArray:
        """Pick for each row the scores of the fold that left it out."""
        return by_fold[self.folds, np.arange(len(self.x))]

    def dispersion(self, scores: NDArray) -> float:
        """Return Pearson's estimate: the mean squared gradient of the loss over its curvature."""
        if not self.loss.dispersed:
            return 1.0
        residual, curvature = self.loss.newton(self.target, scores)
        return float(np.mean(self.weight @ (residual**2 / curvature)) / len(scores)) + 1e-12


def with_raw_columns(encoder: Encoder, sample: Cells) -> Encoder:
    """Add each number in the user's units, and a code for every level of each category."""
    raw = [Raw(part.columns) for part in encoder.numeric if isinstance(part, Scaled)]
    schema, one_hots, codes = encoder.schema, [], []
    for part in encoder.levels:
        texts = sample.texts[:, part.column]
        declared = schema.names[schema.textual[part.column]] in schema.declared
        spellings = group_spellings(Counter(text or "" for text in texts.tolist()), declared)
        spellings.sort(key=lambda own: (category_key(own[0]), own[0]))
        codes.append(Codes(part.column, tuple(map(tuple, spellings))))
        # The codes serve rare levels better, and to ridge members their one-hots are mostly noise.
        counts = np.bincount(part.places(texts) + 1, minlength=part.width + 1)[1:]
        if common := tuple(compress(part.spellings, counts >= max(_COMMON * len(texts), 2))):
            one_hots.append(replace(part, spellings=common))
    return replace(encoder, numeric=(*encoder.numeric, *raw), levels=(*one_hots, *codes))
