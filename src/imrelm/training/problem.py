"""All that a method sees of the data: a subsample, validation rows, and passes over all rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Rows
from imrelm.data.encoder import Encoder
from imrelm.linalg.arrays import Array, map_arrays
from imrelm.linalg.device import on_device, working_on
from imrelm.linalg.moments import GramForm, Moments, MomentsList
from imrelm.linalg.threads import block_rows, map_blocks, split
from imrelm.network.layers import Step, forward
from imrelm.network.network import Features, Layer, Network
from imrelm.settings import Settings
from imrelm.sources.source import Source
from imrelm.tasks.task import Task
from imrelm.training.progress import Progress
from imrelm.validation.splitter import Split

T = TypeVar("T")
RowInputs = Callable[[Rows], Array]
Recode = Callable[[NDArray], NDArray]

_MEMO_BYTES = 2**26  # More would spare more rows the frozen layers, at a higher peak of memory.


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
        return Batch(self.inputs(rows), self.outputs(rows), rows.weight, rows.index, rows.group)


@dataclass(frozen=True)
class Problem:
    """One fit's data. Choices are made on the subsample, and final sums on the whole source."""

    settings: Settings
    source: Source
    coder: Coder
    rows: int
    seen: int  # The rows before any was left out for its weight.
    subsample: Batch  # With each row's own weight.
    importance: NDArray  # The weight that each subsample row stands for.
    sample: Batch  # The subsample or more, weighted by importance, for layers that make no pass.
    complete: bool  # Whether the subsample is all the rows.
    progress: Progress
    held_out: Batch | None = None  # Weighted by importance. None stands for leave-one-out.

    @functools.cached_property
    def validation(self) -> Batch:
        """The rows whose errors decide things: the held-out ones, or each of the subsample's."""
        own = replace(self.subsample, weight=self.importance)
        return own if self.held_out is None else self.held_out

    @property
    def leaves_one_out(self) -> bool:
        return self.held_out is None

    def on_validation(self, function: Callable[[NDArray], T], on_subsample: T) -> T:
        """Apply a function to the validation rows' inputs, given its result for the subsample's."""
        return on_subsample if self.held_out is None else function(self.held_out.x)

    def fold(self, split: Split) -> "Problem":
        """Keep a split's training rows, and validate on those that it holds out."""
        if split.trains is None:
            return replace(self, held_out=split.held_out)
        kept = split.trains(self.subsample)
        return replace(
            self,
            source=self.source.weighted(split.trains),
            rows=round(self.rows * kept.mean()),
            subsample=self.subsample[kept],
            importance=self.importance[kept],
            sample=self.sample[split.trains(self.sample)],
            held_out=split.held_out,
        )

    @property
    def in_memory(self) -> bool:
        """Whether moments can come from the subsample's outputs, with no pass over the source."""
        return self.complete and self.settings.device == "cpu"

    def cast(self, value: Any) -> Any:
        """Put the real arrays in `value` in the model's precision."""
        dtype = self.settings.dtype
        return map_arrays(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, value)

    def moments(
        self,
        own: NDArray,
        layer: Layer | None = None,
        inputs: RowInputs | None = None,
        targets: Recode = np.asarray,
        gram: bool = True,
    ) -> Moments:
        """Return the moments over all rows of the features that are `own` on the subsample.

        Unless `in_memory`, a pass applies `layer` to `inputs`. `targets` recodes the targets.
        """
        width = own.shape[1]
        form: GramForm = "none" if not gram else "rows" if self.rows < width else "square"
        if layer and not self.in_memory:
            return self.summed(layer, inputs=inputs, targets=targets, form=form)[0]

        def of_block(rows: slice) -> Moments:
            target = targets(self.subsample.target[rows])
            return Moments.of(own[rows].copy(), target, self.subsample.weight[rows], form)

        blocks = split(len(own), max(width, len(own) // 2 + 1))
        return functools.reduce(Moments.__add__, map_blocks(of_block, blocks))

    def summed(
        self,
        layer: Layer,
        *,
        inputs: RowInputs | None = None,
        targets: Recode = np.asarray,
        form: GramForm = "square",
    ) -> tuple[Moments, ...]:
        """Make one pass over the source, for the moments of each of a layer's read-outs."""
        coder, device, width = self.coder, self.settings.device, self.settings.width
        read = inputs or coder.inputs
        with working_on(device):
            layer = on_device(layer, device)

        def of_block(rows: Rows) -> MomentsList:  # Workers are sent this, so it must not hold self.
            target = targets(coder.outputs(rows))
            with working_on(device):
                features = layer.features(on_device(read(rows), device))
                return MomentsList(part.moments(target, rows.weight, form) for part in features)

        # Each block costs passes over its Gram matrix, and in float32 twice as many rows fit.
        # Every layer's pass takes the same blocks, so that `CachedOutputs` knows them again.
        outputs = width * np.dtype(self.settings.dtype).itemsize // 8
        size = block_rows(max(outputs, self.subsample.x.shape[1], self.subsample.target.shape[1]))
        with self.progress.task("Summing", self.rows) as watch:
            moments = self.source.reduce(of_block, max(size, min(width, 2048)), watch)
        assert moments is not None
        return moments


@dataclass
class CachedOutputs:
    """Narrow outputs of frozen layers, remembered within a budget so that a pass resumes there."""

    below: RowInputs
    steps: tuple[Step, ...]
    device: str
    memo: dict[tuple[int, int], Array] = field(default_factory=dict)

    def __call__(self, rows: Rows) -> Array:
        # After a shuffle, Dask gives a partition's rows in another order on each pass.
        key = int(rows.index[0]), hash(tuple(rows.y.ravel().tolist()))
        if key in self.memo:
            return self.memo[key]
        codes = forward(*on_device((self.steps, self.below(rows)), self.device))
        if isinstance(self.below, CachedOutputs):
            self.below.memo.pop(key, None)
        if sum(kept.nbytes for kept in list(self.memo.values())) + codes.nbytes <= _MEMO_BYTES:
            self.memo[key] = codes
        return codes


def batch_moments(network: Network, batch: Batch, weight: NDArray) -> MomentsList:
    def measure(part: Features) -> Moments:
        # Always in float64: the penalty is frozen, so float32's noise would outgrow it.
        x = np.asarray(part.values, np.float64)
        form: GramForm = "rows" if len(x) < x.shape[1] else "square"
        return replace(part, values=x).moments(batch.target, weight, form)

    return MomentsList(map(measure, network.features(batch.x)))


def window_moments(network: Network, batch: Batch, forgetting: float, seen: int) -> MomentsList:
    """Return the moments of stored rows, as forgetting has faded them after `seen` rows."""
    weight = batch.weight * np.maximum(forgetting ** (seen - 1.0 - batch.index), 1e-100)
    blocks = split(len(batch), 2048)
    parts = map_blocks(lambda rows: batch_moments(network, batch[rows], weight[rows]), blocks)
    return functools.reduce(MomentsList.__add__, parts)
