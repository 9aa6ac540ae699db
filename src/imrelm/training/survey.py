"""The first look at the data: the rows' weights, the targets, the encoder and the probe."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.model.settings import Settings
from imrelm.model.targets import MAX_CLASSES, Classes, Tags, Targets, Values
from imrelm.sources.source import Layout, Source, Summary, uniform
from imrelm.tables.cells import Rows
from imrelm.tables.encoding import fit_encoder
from imrelm.tables.table import category_key, listing
from imrelm.training.problem import Coder
from imrelm.training.progress import Progress

PROBE_ROWS = 10_000
FEW_PROBE_ROWS = 2000
_PROBE_NUMBERS = 50_000_000
_RARE_CLASS_ROWS = 30


@dataclass(frozen=True)
class Sampler:
    """Gives each row its chance to be in the probe: in proportion to its weight, or above."""

    size: int
    rows: int
    weight: float
    classes: Classes | None = None
    class_weight: NDArray | None = None

    @property
    def takes_all(self) -> bool:
        return self.rows <= self.size

    def __call__(self, rows: Rows) -> NDArray:
        if self.takes_all:
            return np.ones(len(rows))
        chance = self.size * (rows.weight / self.weight)
        if self.classes and self.class_weight is not None:
            least = min(_RARE_CLASS_ROWS, self.size / self.classes.width)
            share = rows.weight / self.class_weight[self.classes.places(rows.y)]
            chance = np.maximum(chance, least * share)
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

    def thinned(self, seed: int) -> "Survey":
        """Take a smaller probe, which is enough when it has nothing to choose."""
        if self.sampler.takes_all:
            return self
        sampler = replace(self.sampler, size=FEW_PROBE_ROWS)
        probe = self.probe[uniform(self.probe.index, seed) < sampler(self.probe)]
        return replace(self, sampler=sampler, probe=probe)


def survey(
    settings: Settings, source: Source, seed: int, progress: Progress, declared: NDArray | None
) -> Survey:
    layout = source.layout
    with progress.task("Reading") as watch:
        summary = source.summary(watch)
    seen = summary.rows
    classes = _classes(layout, summary, declared) if layout.task == "classification" else None
    if summary.weightless or settings.fades:
        source = source.weighted(lambda rows: fading(settings, seen, rows.index))
        summary = source.summary()
    if settings.class_weight is not None:
        if classes is None:
            raise InputError("class_weight needs one label for each row. Use sample weights.")
        classes = _with_weights(classes, settings.class_weight, _class_totals(classes, summary))
        source = source.weighted(functools.partial(class_weighting, classes))
        summary = source.summary()

    size = int(np.clip(_PROBE_NUMBERS // len(layout.schema.names), FEW_PROBE_ROWS, PROBE_ROWS))
    size = max(size, settings.n_hidden) if summary.rows < settings.n_hidden else size
    totals = _class_totals(classes, summary) if classes else None
    sampler = Sampler(size, summary.rows, summary.weight, classes, totals)
    probe = source.sample(sampler, seed)
    importance = probe.weight / sampler(probe)
    encoder = fit_encoder(
        layout.schema, summary.inputs, probe.cells, importance, settings.standardize
    )
    targets = classes or _other_targets(layout, summary, probe.y, importance)
    return Survey(source, seen, Coder(encoder, targets, settings.dtype), sampler, probe)


def fading(settings: Settings, count: int, index: NDArray) -> NDArray:
    """Return the factors that forgetting and the window put on some of `count` rows."""
    age = count - 1 - index
    factor = float(settings.forgetting) ** age * (age < (settings.window or count))
    return np.where(factor > 1e-100, factor, 0.0)  # Smaller ones only underflow, slowly.


def class_weighting(classes: Classes, rows: Rows) -> NDArray:
    return classes.class_weights[classes.known_places(rows.y)]


def _classes(layout: Layout, summary: Summary, declared: NDArray | None) -> Classes:
    if layout.from_text:
        labels = _merged_spellings(summary.class_rows)
    else:
        labels = np.array(sorted(summary.class_rows))
    if declared is not None:
        new = Classes((), declared, declared).places(labels) < 0
        labels = np.union1d(declared, labels[new]) if new.any() else np.unique(declared)
    if len(labels) > MAX_CLASSES:
        raise InputError(f"There are {len(labels):,} classes; the limit is {MAX_CLASSES:,}.")
    return Classes(layout.target_names, labels, np.ones(len(labels)))


def _merged_spellings(counts: Counter) -> NDArray:
    """Return each class in its commonest spelling, with the type that a frame would give it."""
    spelling: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spelling.setdefault(category_key(text), text)
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})([.,]0)?", text) for text in spelling.values()):
        return np.unique([int(key) for key in spelling])
    if set(spelling.values()) == {"True", "False"}:
        return np.array([False, True])
    return np.unique(list(spelling.values()))


def _class_totals(classes: Classes, summary: Summary) -> NDArray:
    places = classes.places(np.array(list(summary.class_weight), dtype=object))
    return np.bincount(places, list(summary.class_weight.values()), classes.width)


def _with_weights(classes: Classes, asked: str | dict, totals: NDArray) -> Classes:
    weights, present = np.ones(classes.width), totals > 0
    if isinstance(asked, str):
        weights[present] = totals.sum() / present.sum() / totals[present]
        return replace(classes, class_weights=weights)
    labels = np.array(list(asked), dtype=object)
    places = classes.places(labels)
    # A fold of a cross-validation may lack a class, so a stray key is a mistake only beside a gap.
    if (places < 0).any() and (places >= 0).sum() < classes.width:
        raise InputError(
            f"class_weight names {listing([str(label) for label in labels[places < 0]])}, but the "
            f"classes are {listing([str(label) for label in classes.classes])}."
        )
    weights[places[places >= 0]] = np.array(list(asked.values()))[places >= 0]
    return replace(classes, class_weights=weights)


def _other_targets(layout: Layout, summary: Summary, y: NDArray, weights: NDArray) -> Targets:
    if layout.task == "multilabel":
        return Tags(layout.target_names, layout.label_dtype)
    assert summary.targets is not None
    low, high = summary.targets.low, summary.targets.high
    span = np.where(high > low, high - low, 1.0)
    position = (y - low) / span  # Squares of the raw values could overflow.
    mean = np.average(position, axis=0, weights=weights)
    spread = np.sqrt(np.average((position - mean) ** 2, axis=0, weights=weights))
    scale = span * np.where(spread > 1e-12, spread, 1.0)
    return Values(layout.target_names, layout.flat, low + span * mean, scale, low, high)
