"""The first passes over the rows, which settle the weights, the encoder and the subsample."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Rows, uniform
from imrelm.data.encoding import fit_encoder
from imrelm.settings import Settings
from imrelm.sources.source import Layout, Source
from imrelm.spectra.channels import find_channels
from imrelm.spectra.selection import with_spectrum
from imrelm.tasks.task import Task
from imrelm.training.method import Method
from imrelm.training.problem import Coder
from imrelm.training.progress import Progress

# The subsample's size trades the noise in its choices against the time to try them. The smaller
# size serves very wide tables, and fits with nothing to choose.
SUBSAMPLE_ROWS = 10_000
SMALL_SUBSAMPLE_ROWS = 2000
_SUBSAMPLE_NUMBERS = 50_000_000  # 400 MB.


@dataclass(frozen=True)
class Sampler:
    """Poisson sampling: a row's inclusion probability is proportional to its weight."""

    size: int
    rows: int
    weight: float
    task: Task | None = None  # With its census, it tops up rare classes.
    statistics: Any = None

    @property
    def takes_all(self) -> bool:
        return self.rows <= self.size

    def __call__(self, rows: Rows) -> NDArray:
        if self.takes_all:
            return np.ones(len(rows))
        chance = self.size * (rows.weight / self.weight)
        if self.task:
            chance = np.maximum(chance, self.task.least_inclusion(rows, self.statistics, self.size))
        return np.minimum(chance, 1.0)


@dataclass(frozen=True)
class Survey:
    source: Source  # With final weights, all above 0.
    seen: int  # Rows before weighting.
    coder: Coder
    sampler: Sampler
    subsample: Rows

    @property
    def importance(self) -> NDArray:
        """The weight that each sampled row stands for: its own over its inclusion probability."""
        return self.subsample.weight / self.sampler(self.subsample)

    def thinned(self, size: int, seed: int) -> "Survey":
        sampler = replace(self.sampler, size=min(size, self.sampler.size))
        subsample = self.subsample[uniform(self.subsample.index, seed) < sampler(self.subsample)]
        return replace(self, sampler=sampler, subsample=subsample)


def subsample_size(settings: Settings, layout: Layout, rows: int, chooses: bool = True) -> int:
    affordable = _SUBSAMPLE_NUMBERS // len(layout.schema.names)
    size = min(max(affordable, SMALL_SUBSAMPLE_ROWS), SUBSAMPLE_ROWS)
    if rows < settings.width:
        return max(size, settings.width)
    return SMALL_SUBSAMPLE_ROWS if not chooses and rows > size else size


def survey(
    method: Method, settings: Settings, source: Source, seed: int, progress: Progress
) -> Survey:
    layout = source.layout
    with progress.task("Reading") as watch:
        summary = source.summary(watch)
    seen = summary.rows
    task = layout.task.with_loss(settings.loss, method.linked)
    task = task.with_classes(summary.targets, layout.from_text)
    if summary.weightless or settings.fades:
        source = source.weighted(lambda rows: fading(settings, seen, rows.index))
        summary = source.summary()
    if settings.class_weight is not None:
        task = task.with_class_weight(settings.class_weight, summary.targets)
        source = source.weighted(task.weigh)
        summary = source.summary()

    wanted = method.sample_rows(len(layout.schema.names) + task.width)
    size = max(subsample_size(settings, layout, summary.rows), wanted)
    sampler = Sampler(size, summary.rows, summary.weight, task, summary.targets)
    subsample = source.sample(sampler, seed)
    weighted = replace(subsample, weight=subsample.weight / sampler(subsample))
    task = task.with_scale(summary.targets, weighted.y, weighted.weight)

    schema, ranges, cells = layout.schema, summary.inputs, subsample.cells
    channels, wavelengths = np.empty((2, 0), np.intp)
    if settings.spectra is not None:
        channels, wavelengths = find_channels(settings.spectra, schema, cells)
    schema = replace(schema, channels=tuple(schema.names[schema.numeric[i]] for i in channels))
    encoder = fit_encoder(schema, ranges, cells, weighted.weight, settings.standardize)
    if (live := ranges.moves[channels]).any():
        target = task.encode(weighted.y)
        encoder = with_spectrum(encoder, channels[live], wavelengths[live], weighted, target)
    coder = Coder(method.encoder(encoder, cells), task, settings.dtype)
    return Survey(source, seen, coder, sampler, subsample)


def fading(settings: Settings, count: int, index: NDArray) -> NDArray:
    """Return the factors that forgetting and the window put on some of `count` rows."""
    age = count - 1 - index
    factor = float(settings.forgetting) ** age * (age < (settings.window or count))
    return np.where(factor > 1e-100, factor, 0.0)  # Smaller ones only underflow, slowly.
