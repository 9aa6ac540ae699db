"""The fitted model: one immutable record that prediction, the file and the exports share."""

from collections.abc import Callable, Collection
from dataclasses import field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Cells, Rows, Schema
from imrelm.data.encoder import Encoder
from imrelm.data.spelling import name_key
from imrelm.diagnostics.samples import Screening
from imrelm.errors import too_old
from imrelm.linalg.cholesky import CholeskyFactor
from imrelm.linalg.moments import Moments
from imrelm.linalg.threads import block_rows, map_blocks, split
from imrelm.model.prediction import Prediction, Tally
from imrelm.network.network import Network
from imrelm.reading.options import Origin
from imrelm.records import stored
from imrelm.series.faults import NOT_STUCK
from imrelm.series.pool import Pool
from imrelm.series.timing import Series
from imrelm.settings import Settings
from imrelm.tasks.calibration import Calibration
from imrelm.tasks.task import Task
from imrelm.training.problem import Coder
from imrelm.trust.explanation import shapley_values, shuffling_importance
from imrelm.trust.novelty import NEW, NoveltyDetector, Reservoir


@stored("update state")
class UpdateState:
    """What the final read-outs need in order to go on learning."""

    moments: tuple[Moments, ...]
    alphas: tuple[float, ...]
    seen: int  # All rows so far, whatever their weight.
    fitted_on: int  # How many of those the layers were fitted on.
    window: Batch | None = None
    removed: NDArray | float = 0.0  # The weight taken out of each since it was last summed afresh.
    warm_up: Rows | None = None  # A stream's first rows, kept while it may be refitted on them.
    memory: Reservoir | None = None  # The novelty detector's sample.
    ranges: NDArray | None = None  # The least and greatest of each number, once updates have begun.
    latest: NDArray | None = None  # The last rows learnt, whose runs the next rows may continue.
    dispersion: NDArray | None = None  # The fit's noise, by which a correction is shrunk.
    factors: tuple[CholeskyFactor, ...] | None = field(default=None, metadata={"saved": False})
    factor_age: int = field(default=0, metadata={"saved": False})


@stored("model")
class Model:
    """The fields' names are part of the file format."""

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
    familiar: NoveltyDetector | None = None  # Format 1 has neither this nor a background.
    background: Cells | None = None  # The rows that explanations compare a row with.
    series: Series | None = None  # Of a soft sensor.
    pool: Pool | None = None  # Of one that predicts quantities, from format 3 on.
    log: tuple[dict[str, Any], ...] = ()  # Its fit and its latest updates.
    ids: tuple[str, ...] = ()  # Digests of the ids of the last results that `imrelm run` learnt.
    screening: Screening | None = None  # Of the samples in a fit on spectra.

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
    def warming_up(self) -> bool:
        """Whether this is a stream in its warm-up, whose layers are not yet frozen."""
        series = self.series and self.series.warm_up
        return self.state is not None and (self.state.warm_up is not None or bool(series))

    @property
    def schema(self) -> Schema:
        """The columns that the user gives."""
        return self.series.schema if self.series else self.encoder.schema

    @property
    def names(self) -> tuple[str, ...]:
        """What explanations name: those columns, and a soft sensor's earlier results."""
        return self.series.names if self.series else self.schema.names

    @property
    def owners(self) -> NDArray:
        """The place among those of each column in the encoder's schema."""
        return self.series.owners if self.series else np.arange(len(self.schema.names))

    @property
    def spare(self) -> Collection[str]:
        """The columns that new rows need not have."""
        return self.encoder.unused.keys() - {self.series and self.series.timing.time}

    @property
    def spare_in_updates(self) -> Collection[str]:
        """The columns that an update need not have. A refit in the warm-up may use any."""
        return () if self.warming_up else self.spare

    @property
    def coder(self) -> Coder:
        return Coder(self.encoder, self.task, self.settings.dtype)

    def encode(self, cells: Cells) -> NDArray:
        return self.encoder(cells, self.settings.dtype)

    def scores(self, cells: Cells, network: Network | None = None) -> NDArray:
        """Return the network's outputs: standardised targets, or near 0 to 1 for each class."""
        network = network or self.network
        return self._by_blocks(lambda rows: network(self.encode(cells[rows])), len(cells))

    def _by_blocks(self, function: Callable[[slice], NDArray], rows: int, each: int = 1) -> NDArray:
        blocks = split(rows, block_rows(len(self.encoder.schema.names), most=2048))
        results = [np.empty((0, each * self.task.width)), *map_blocks(function, blocks)]
        return np.concatenate(results, dtype=np.float64)

    def predict(self, cells: Cells, network: Network | None = None) -> Prediction:
        scores, spread, rows = self.scores(cells, network), self.calibration.spread, len(cells)

        def scales() -> NDArray | None:
            if spread is None:
                return None
            return self._by_blocks(lambda i: spread(self.encode(cells[i]), scores[i]), rows, 2)

        return Prediction(self.task, self.calibration, scores, scales)

    def remembered(self) -> tuple[NDArray, Prediction]:
        """Return the targets and predictions of the calibration set."""
        target, scores = self.task.calibrator.remembered(outcomes := self.calibration.outcomes)
        return target, Prediction(self.task, self.calibration, scores, lambda: outcomes.sides)

    def novelty_detector(self) -> NoveltyDetector:
        if self.familiar is None:
            raise too_old("check rows")
        return self.familiar

    def check(self, cells: Cells) -> tuple[NDArray, NDArray]:
        """Return each row's novelty, and the place in `names` of the column most to blame."""
        novelty, place = self.novelty_detector().check(cells)
        for text in self.encoder.texts:
            own = text.novelty(cells.texts[:, text.column])
            place = np.where(own > novelty, self.encoder.schema.textual[text.column], place)
            novelty = np.maximum(novelty, own)
        if cells.stuck is not None:
            novelty = np.where(cells.stuck == NOT_STUCK, novelty, np.maximum(novelty, NEW))
            place = np.where(cells.stuck < 0, place, cells.stuck)
        return novelty, self.owners[place]

    def explain(self, cells: Cells) -> tuple[NDArray, NDArray]:
        """Return the base for each output, and the Shapley values by row, column and output."""
        if self.background is None:
            raise too_old("explain rows")

        def value(x: NDArray) -> NDArray:
            return self.task.explained(self.network(x).astype(float))

        owners = self.owners[self.encoder.owners]
        base, used = shapley_values(value, self.encode, owners, self.background, cells)
        contributions = np.zeros((len(cells), len(self.names), len(base)))
        contributions[:, np.unique(owners)] = used
        return base, contributions

    def shuffling_importance(self, cells: Cells) -> NDArray:
        return shuffling_importance(self.network, self.encoder, cells, self.settings.dtype)

    def count_out_of_range(self, cells: Cells) -> NDArray:
        """Count each column's values that lie far outside its range, or are new categories."""
        usual = self.familiar.usual if self.familiar else None
        counts = self.encoder.count_out_of_range(cells, usual)
        counts[len(self.schema.names) :] = 0  # A window only repeats what its column has shown.
        return counts

    def count_unfamiliar(self, cells: Cells) -> tuple[NDArray, NDArray]:
        """Mark the unfamiliar rows, and count those that each column is blamed for."""
        novelty, column = self.check(cells) if self.familiar else np.zeros((2, len(cells)), int)
        return novelty > 1, np.bincount(column[novelty > 1], minlength=len(self.names))

    def tally(self, rows: Rows) -> Tally:
        prediction, (new, blamed) = self.predict(rows.cells), self.count_unfamiliar(rows.cells)
        part = replace(prediction, scores=prediction.scores[new])
        unfamiliar = part.tally(rows.y[new], rows.weight[new])
        counts = {"strange": self.count_out_of_range(rows.cells), "blamed": blamed}
        return Tally(prediction.tally(rows.y, rows.weight), **counts, unfamiliar=unfamiliar)

    def without_state(self) -> "Model":
        """Keep only what prediction needs."""
        outcomes = replace(self.calibration.outcomes, target=None)
        outcomes = outcomes if self.task.has_intervals else outcomes[:0]
        calibration = replace(self.calibration, outcomes=outcomes)
        series = self.series and self.series.without_history()
        return replace(
            self, calibration=calibration, state=None, series=series, pool=None, screening=None
        )
