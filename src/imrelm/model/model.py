"""One plain fitted model, which prediction, the file and the exports all share."""

from collections.abc import Collection
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.features.cells import Cells, Rows
from imrelm.features.encoder import Encoder
from imrelm.features.spelling import name_key
from imrelm.linalg.arrays import Aligned, Array
from imrelm.linalg.factor import CholeskyFactor
from imrelm.linalg.moments import Moments
from imrelm.linalg.threads import block_rows, map_blocks, split
from imrelm.model.calibration import Calibration
from imrelm.model.prediction import Prediction, Tally
from imrelm.model.settings import Settings
from imrelm.model.task import Task
from imrelm.network.network import Network
from imrelm.records import stored


@stored("batch")
class Batch(Aligned):
    """Encoded rows."""

    x: NDArray
    target: NDArray
    weight: NDArray
    index: NDArray


@stored("update state")
class UpdateState:
    """What the final read-outs need in order to go on learning."""

    moments: tuple[Moments, ...]
    alphas: tuple[float, ...]
    seen: int  # All rows so far, whatever their weight.
    fitted_on: int  # How many of those the layers were fitted on.
    window: Batch | None = None
    removed: NDArray | float = 0.0  # The weight taken out of each since it was last summed afresh.
    warm_up: Rows | None = None  # A young stream's rows, which it may yet be fitted on again.
    factors: tuple[CholeskyFactor, ...] | None = field(default=None, metadata={"saved": False})
    factor_age: int = field(default=0, metadata={"saved": False})


@stored("origin")
class Origin:
    """How the training file was read, so that later files are read alike."""

    columns: tuple[str, ...]
    header: bool
    gap_marks: tuple[str, ...]
    dates: str | None  # Their order, if the user gave it.
    weight: str | None  # The column of row weights.
    encoding: str | None = None  # If the user gave it.


@stored("model")
class Model:
    settings: Settings
    encoder: Encoder
    task: Task
    network: Network
    calibration: Calibration
    history: tuple[dict[str, Any], ...]
    rated_by: str  # Which rows gave the errors in the history.
    stopped: str  # Why growth ended.
    rows: int
    importances: NDArray | None  # For each input column.
    state: UpdateState | None
    origin: Origin | None = None

    @property
    def n_layers(self) -> int:
        return sum(record["kept"] for record in self.history)

    @property
    def gap_marks(self) -> tuple[str, ...]:
        return self.origin.gap_marks if self.origin else ()

    @property
    def labels(self) -> frozenset[str]:
        """The keys of the categories and classes, which are data wherever a table has them."""
        texts = [text for part in self.encoder.levels for own in part.spellings for text in own]
        texts += [] if self.task.labels is None else map(str, self.task.labels)
        return frozenset(map(name_key, texts))

    @property
    def young(self) -> bool:
        return self.state is not None and self.state.warm_up is not None

    @property
    def spare_in_updates(self) -> Collection[str]:
        """The columns that new rows need not have. A young stream may yet find a use for any."""
        return () if self.young else self.encoder.unused

    def scores(self, cells: Cells, network: Network | None = None) -> NDArray:
        """Return the network's outputs: standardised targets, or near 0 to 1 for each class."""
        network = network or self.network

        def score(rows: slice) -> NDArray:
            return network(self.encoder(cells[rows], self.settings.dtype))

        blocks = split(len(cells), block_rows(len(self.encoder.schema.names), most=2048))
        scores = [np.empty((0, self.task.width)), *map_blocks(score, blocks)]
        return np.concatenate(scores, dtype=np.float64)

    def predict(self, cells: Cells, network: Network | None = None) -> Prediction:
        return self.answer(self.scores(cells, network))

    def answer(self, scores: Array) -> Prediction:
        return Prediction(self.task, self.calibration, scores)

    def tally(self, rows: Rows) -> Tally:
        sums = self.predict(rows.cells).tally(rows.y)
        return Tally(sums, strange=self.encoder.count_strange(rows.cells))

    def without_state(self) -> "Model":
        """Keep only what prediction needs."""
        outcomes = replace(self.calibration.outcomes, target=None)
        outcomes = outcomes if self.task.has_intervals else outcomes[:0]
        return replace(self, calibration=replace(self.calibration, outcomes=outcomes), state=None)
