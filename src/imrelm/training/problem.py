"""All that a layer rule sees of the data: the probe, and passes of the block kernel."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.features.cells import Rows
from imrelm.features.encoder import Encoder
from imrelm.linalg.arrays import Array, map_arrays
from imrelm.linalg.moments import Form, Moments, MomentsList
from imrelm.linalg.threads import block_rows, map_blocks, split
from imrelm.model.model import Batch
from imrelm.model.settings import Settings
from imrelm.model.task import Task
from imrelm.network.layers import Step, forward, outputs
from imrelm.network.network import Features, Layer
from imrelm.sources.source import Source
from imrelm.training.device import on_device
from imrelm.training.progress import Progress

Inputs = Callable[[Rows], Array]

_MEMO_BYTES = 2**26


@dataclass(frozen=True)
class Coder:
    """Encodes rows and their targets."""

    encoder: Encoder
    task: Task
    dtype: str

    def inputs(self, rows: Rows) -> NDArray:
        return self.encoder(rows.cells, self.dtype)

    def outputs(self, rows: Rows) -> NDArray:
        return self.task.encode(rows.y)

    def __call__(self, rows: Rows) -> Batch:
        return Batch(self.inputs(rows), self.outputs(rows), rows.weight, rows.index)


@dataclass(frozen=True)
class Problem:
    settings: Settings
    source: Source
    coder: Coder
    rows: int
    probe: Batch  # With each row's own weight.
    importance: NDArray  # The weight that each probe row stands for.
    sample: Batch  # The probe or more, weighted by importance, for layers that make no pass.
    complete: bool  # Whether the probe is all the rows.
    validation: Batch | None  # Weighted by importance. Without it, left-out probe rows are rated.
    progress: Progress

    @functools.cached_property
    def rated(self) -> Batch:
        """The rows whose errors decide things."""
        if self.validation is not None:
            return self.validation
        return Batch(self.probe.x, self.probe.target, self.importance, self.probe.index)

    @functools.cached_property
    def copies(self) -> NDArray:
        """How many rows each probe row counts as. Leaving it out takes one of them away.

        When the left-out scores choose nothing but a temperature, whole weights count as repeats,
        as scikit-learn expects of `predict_proba`.
        """
        settings, weight = self.settings, self.probe.weight
        only_calibrates = settings.fixed and not self.coder.task.has_intervals
        repeats = only_calibrates and settings.class_weight is None and not (weight % 1).any()
        return weight if repeats else np.ones(len(weight))

    @property
    def at_hand(self) -> bool:
        """Whether moments can come from the probe's outputs, with no pass over the source."""
        return self.complete and self.settings.device == "cpu"

    def cast(self, value: Any) -> Any:
        """Put the real arrays in `value` in the model's precision."""
        dtype = self.settings.dtype
        return map_arrays(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, value)

    def views(self, steps: Sequence[Step]) -> tuple[NDArray, NDArray]:
        """Apply steps to the probe's rows and to the rated rows."""
        own = outputs(steps, self.probe.x)
        return own, own if self.validation is None else outputs(steps, self.validation.x)

    def moments(
        self,
        step: Step,
        own: NDArray,
        inputs: Inputs | None = None,
        targets: Callable[[NDArray], NDArray] | None = None,
        gram: bool = True,
    ) -> Moments:
        """Sum the moments of `step` on `inputs` over all rows. `own` is its output on the probe.

        `targets` maps the encoded targets to others that take their place.
        """
        width = own.shape[1]
        form: Form = "none" if not gram else "rows" if self.rows < width else "square"
        if self.at_hand:

            def of_probe(rows: slice) -> Moments:
                target = self.probe.target[rows]
                target = targets(target) if targets else target
                return Moments.of(own[rows].copy(), target, self.probe.weight[rows], form)

            most = max(width, len(own) // 2 + 1)
            return functools.reduce(Moments.__add__, map_blocks(of_probe, split(len(own), most)))

        # Every layer's pass takes the same blocks, so that `Codes` knows them again.
        return self.summed(_Whole(step), self.settings.width, inputs, targets, form)[0]

    def summed(
        self,
        layer: Layer,
        width: int,
        inputs: Inputs | None = None,
        targets: Callable[[NDArray], NDArray] | None = None,
        form: Form = "square",
    ) -> tuple[Moments, ...]:
        """Make one pass over the source, for the moments of each of a layer's read-outs."""
        inputs, device = inputs or self.coder.inputs, self.settings.device
        kernel = _Kernel(
            inputs, on_device(layer, device), self.coder.outputs, targets, form, device
        )
        size = block_rows(max(width, self.probe.x.shape[1], self.probe.target.shape[1]))
        with self.progress.task("Summing", self.rows) as watch:
            moments = self.source.reduce(kernel, max(size, min(width, 2048)), watch)
        assert moments is not None
        return moments


@dataclass(frozen=True)
class _Whole:
    """A layer with one read-out for all rows."""

    step: Step

    def features(self, x: Array) -> Iterator[Features]:
        yield Features(forward([self.step], x))


@dataclass(frozen=True)
class _Kernel:
    """The work on one block of rows, in whichever thread or process it lands."""

    inputs: Inputs
    layer: Layer
    outputs: Callable[[Rows], NDArray]
    targets: Callable[[NDArray], NDArray] | None
    form: Form
    device: str

    def __call__(self, rows: Rows) -> MomentsList:
        features = self.layer.features(on_device(self.inputs(rows), self.device))
        target = self.outputs(rows)
        target = self.targets(target) if self.targets else target
        return MomentsList(part.moments(target, rows.weight, self.form) for part in features)


@dataclass
class Codes:
    """Narrow outputs of frozen layers, remembered within a budget so that a pass resumes there."""

    below: Inputs
    steps: tuple[Step, ...]
    device: str
    memo: dict[tuple[int, int], Array] = field(default_factory=dict)

    def __call__(self, rows: Rows) -> Array:
        # After a shuffle, Dask gives a partition's rows in another order on each pass.
        key = int(rows.index[0]), hash(tuple(rows.y.ravel().tolist()))
        if key in self.memo:
            return self.memo[key]
        codes = forward(*on_device((self.steps, self.below(rows)), self.device))
        if isinstance(self.below, Codes):
            self.below.memo.pop(key, None)
        if sum(kept.nbytes for kept in list(self.memo.values())) + codes.nbytes <= _MEMO_BYTES:
            self.memo[key] = codes
        return codes
