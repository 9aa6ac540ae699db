"""The first look at the data: the rows' weights, the targets, the encoder and the probe."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.features.cells import Ranges, Rows, Schema
from imrelm.features.channels import find_channels
from imrelm.features.encoder import Encoder
from imrelm.features.encoding import fit_encoder
from imrelm.features.raw import with_raw_columns
from imrelm.model.settings import Settings
from imrelm.model.task import Task
from imrelm.sources.source import Layout, Source, uniform
from imrelm.training.problem import Coder
from imrelm.training.progress import Progress
from imrelm.training.spectra import with_spectrum

PROBE_ROWS = 10_000
FEW_PROBE_ROWS = 2000
GRID_ROWS = 50_000
_PROBE_NUMBERS = 50_000_000
_GRID_NUMBERS = 4_000_000


@dataclass(frozen=True)
class Sampler:
    """Gives each row its chance to be in the probe: in proportion to its weight, or above."""

    size: int
    rows: int
    weight: float
    task: Task | None = None  # With its census, it tops up rare classes.
    census: Any = None

    @property
    def takes_all(self) -> bool:
        return self.rows <= self.size

    def __call__(self, rows: Rows) -> NDArray:
        if self.takes_all:
            return np.ones(len(rows))
        chance = self.size * (rows.weight / self.weight)
        if self.task:
            chance = np.maximum(chance, self.task.least_chance(rows, self.census, self.size))
        return np.minimum(chance, 1.0)


@dataclass(frozen=True)
class Survey:
    source: Source  # With final weights, all above 0.
    seen: int  # Rows before weighting.
    coder: Coder
    sampler: Sampler
    probe: Rows

    @property
    def importance(self) -> NDArray:
        return self.probe.weight / self.sampler(self.probe)

    def thinned(self, size: int, seed: int) -> "Survey":
        """Take a smaller probe from this one."""
        sampler = replace(self.sampler, size=min(size, self.sampler.size))
        probe = self.probe[uniform(self.probe.index, seed) < sampler(self.probe)]
        return replace(self, sampler=sampler, probe=probe)


def probe_size(settings: Settings, layout: Layout, rows: int) -> int:
    size = int(np.clip(_PROBE_NUMBERS // len(layout.schema.names), FEW_PROBE_ROWS, PROBE_ROWS))
    if rows < settings.width:
        return max(size, settings.width)
    return FEW_PROBE_ROWS if settings.fixed and rows > size else size  # With nothing to choose.


def survey(settings: Settings, source: Source, seed: int, progress: Progress) -> Survey:
    layout = source.layout
    with progress.task("Reading") as watch:
        summary = source.summary(watch)
    seen = summary.rows
    task = layout.task.with_loss(settings).with_classes(summary.targets, layout.from_text)
    if summary.weightless or settings.fades:
        source = source.weighted(lambda rows: fading(settings, seen, rows.index))
        summary = source.summary()
    if settings.class_weight is not None:
        task = task.with_class_weight(settings.class_weight, summary.targets)
        source = source.weighted(task.weigh)
        summary = source.summary()

    size = probe_size(replace(settings, alpha="auto"), layout, summary.rows)
    if settings.method == "guided":  # Grids learn from no more than these rows, so take more.
        size = max(size, min(GRID_ROWS, _GRID_NUMBERS // (len(layout.schema.names) + task.width)))
    sampler = Sampler(size, summary.rows, summary.weight, task, summary.targets)
    probe = source.sample(sampler, seed)
    importance = probe.weight / sampler(probe)
    task = task.with_scale(summary.targets, probe.y, importance)
    encoder = _encoder(
        settings, layout.schema, summary.inputs, replace(probe, weight=importance), task
    )
    return Survey(source, seen, Coder(encoder, task, settings.dtype), sampler, probe)


def _encoder(
    settings: Settings, schema: Schema, ranges: Ranges, probe: Rows, task: Task
) -> Encoder:
    channels, wavelengths = np.empty((2, 0), np.intp)
    if settings.spectra is not None:
        channels, wavelengths = find_channels(settings.spectra, schema, probe.cells)
    names = tuple(schema.names[schema.numeric[column]] for column in channels)
    schema, live = replace(schema, channels=names), ranges.moves[channels]
    encoder = fit_encoder(schema, ranges, probe.cells, probe.weight, settings.standardize)
    if live.any():
        target = task.encode(probe.y)
        encoder = with_spectrum(encoder, channels[live], wavelengths[live], probe, target)
    return with_raw_columns(encoder, probe.cells) if settings.method == "guided" else encoder


def fading(settings: Settings, count: int, index: NDArray) -> NDArray:
    """Return the factors that forgetting and the window put on some of `count` rows."""
    age = count - 1 - index
    factor = float(settings.forgetting) ** age * (age < (settings.window or count))
    return np.where(factor > 1e-100, factor, 0.0)  # Smaller ones only underflow, slowly.
