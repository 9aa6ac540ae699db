"""The fitted encoder, which turns cells into the numbers that enter the first layer.

Numbers are imputed and standardised, gaps get indicators, dates get sines of their cycles, and
categories are one-hot encoded. Each is a *part*. `encoding.py` chooses the parts, but for those of
free text, which `imrelm.text` adds.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.data.ranges import outside, widened
from imrelm.data.spelling import GAPS, category_key
from imrelm.linalg.arrays import Array, namespace
from imrelm.records import stored

BOUND = 4.0  # In deviations. A lower bound resists outliers better, but flattens real tails.
MAX_LEVELS = 100  # One-hot columns for one input. More keep rarer categories, at a cost in width.
RAW_LIMIT = 1e18  # The product of two raw numbers still fits float32.
CYCLE_DAYS = (1.0, 7.0, 365.2425)
_MOST_REMEMBERED = 10_000  # Texts, for each column. More would spare look-ups, and take memory.


class Numeric(ABC):
    """A part of the encoder that reads some of the numeric columns."""

    columns: NDArray

    @abstractmethod
    def __call__(self, x: Array) -> Array: ...

    @property
    def owners(self) -> NDArray:
        """The column behind each output."""
        return self.columns


@stored("scaled")
class Scaled(Numeric):
    """Numbers, standardised and bounded: z = (x − centre) / scale, then z / √(1 + softness·z²)."""

    columns: NDArray
    fill: NDArray
    centre: NDArray
    scale: NDArray
    floor: NDArray
    ceiling: NDArray
    softness: NDArray

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        x = xp.minimum(xp.maximum(xp.where(xp.isnan(x), self.fill, x), self.floor), self.ceiling)
        x -= self.centre
        x /= self.scale
        x /= xp.sqrt(x * self.softness * x + 1.0)
        return x


@stored("gaps")
class Gaps(Numeric):
    """Missing-value indicators: 1 for a gap, else −1."""

    columns: NDArray

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        return xp.where(xp.isnan(x), 1.0, -1.0)


@stored("cycles")
class Cycles(Numeric):
    """The place of dates in the day, the week or the year, as sines."""

    columns: NDArray
    period: NDArray
    phase: NDArray

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        turns = x / self.period + self.phase
        return xp.where(xp.isnan(x), 0.0, xp.sin((turns - xp.floor(turns)) * (2 * np.pi)))


@stored("raw")
class Raw(Numeric):
    """Numbers in the user's units. A gap lies below them all."""

    columns: NDArray

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        return xp.where(xp.isnan(x), -RAW_LIMIT, xp.clip(x, -RAW_LIMIT, RAW_LIMIT))


class _Memo(dict[str | None, int]):
    """A function of texts, with its latest results. Unlike `lru_cache`, it can be pickled."""

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function

    def __missing__(self, text: str | None) -> int:
        if len(self) >= _MOST_REMEMBERED:
            self.clear()
        self[text] = result = self._function(text or "")
        return result


@stored("levels")
class Levels:
    """One-hot encoding with ±1. An unseen category is −1 throughout."""

    column: int
    spellings: tuple[tuple[str, ...], ...]  # Of each category, commonest first. A gap is "".
    rare: tuple[str, ...] = ()  # The keys of categories in training that the subsample missed.

    @property
    def capped(self) -> bool:
        """Whether there were too many categories to keep them all."""
        return len(self.spellings) == MAX_LEVELS

    @cached_property
    def _places(self) -> dict[str, int]:
        places = {category_key(texts[0]): i for i, texts in enumerate(self.spellings)}
        # Many tools write booleans as digits.
        digits = {"0": "false", "1": "true"}
        places = {digit: places[word] for digit, word in digits.items() if word in places} | places
        if "" in places:
            places |= dict.fromkeys(GAPS, places[""])
        return places

    @cached_property
    def _exact(self) -> dict[str, int]:
        """Declared levels may share a key, so their own spellings come first."""
        return {text: i for i, texts in enumerate(self.spellings) for text in texts}

    def place(self, text: str) -> int:
        exact = self._exact.get(text)
        return self._places.get(category_key(text), -1) if exact is None else exact

    def places(self, texts: NDArray) -> NDArray:
        return np.fromiter(self.each_place(texts.tolist()), np.int64, len(texts))

    def each_place(self, texts: list[str | None]) -> Iterator[int]:
        return map(self._known.__getitem__, texts)

    def count_unseen(self, texts: list[str | None]) -> int:
        unseen = set(filter(self._unseen.__getitem__, set(texts)))
        return sum(map(unseen.__contains__, texts)) if unseen else 0

    def _is_unseen(self, text: str) -> bool:
        return self.place(text) < 0 and category_key(text) not in self.rare

    @cached_property
    def _known(self) -> _Memo:
        return _Memo(self.place)

    @cached_property
    def _unseen(self) -> _Memo:
        return _Memo(self._is_unseen)

    @property
    def width(self) -> int:
        return len(self.spellings)

    def __call__(self, places: Array) -> Array:
        xp = namespace(places)
        return xp.where(xp.equal(places, np.arange(len(self.spellings))), 1.0, -1.0)


@stored("codes")
class Codes(Levels):
    """Ordinal encoding, from 1. An unseen category is 0."""

    @property
    def width(self) -> int:
        return 1

    @property
    def capped(self) -> bool:
        return False

    def __call__(self, places: Array) -> Array:
        return places + 1


class Text(ABC):
    """Turns a column of free text into scores, which its own parts encode as numbers."""

    column: int
    parts: tuple[Numeric, ...]

    @abstractmethod
    def scores(self, texts: NDArray) -> NDArray:
        """Return a row of scores for each text, and of NaN for a gap."""

    @abstractmethod
    def novelty(self, texts: NDArray) -> NDArray:
        """Return how unlike the training texts each is. Above 1 is unfamiliar."""


@stored("constants")
class Constants:
    """The columns that never varied in training, so that the model cannot know their effect."""

    columns: NDArray  # Of `Cells.numbers`.
    values: NDArray
    levels: tuple[Levels, ...]
    places: NDArray  # In the schema, of all these.

    def moved(self, cells: Cells) -> NDArray:
        """Mark each one's other values. A gap is none, since a table need not have the column."""
        numbers = cells.dense_numbers(self.columns)
        moved = [abs(numbers - self.values) > 1e-6 * abs(self.values)]  # Beyond float32's rounding.
        for part in self.levels:
            texts = cells.texts[:, part.column]
            moved.append(texts.astype(bool) & (part.places(texts) < 0))
        return np.column_stack(moved)


class Usual(NamedTuple):
    """What a prediction's inputs may be without a warning."""

    low: NDArray  # For each column of `Cells.numbers`.
    high: NDArray
    constants: Constants | None = None


@stored("encoder")
class Encoder:
    schema: Schema
    numeric: tuple[Numeric, ...]
    levels: tuple[Levels, ...]
    unused: dict[str, str]  # Why each column that is left out is left out.
    low: NDArray  # The range of each numeric column in training.
    high: NDArray
    texts: tuple[Text, ...] = ()
    directions: NDArray | None = None  # Each column's monotonic constraint: −1, 1, or 0 for none.

    def __call__(
        self, cells: Cells, dtype: str = "float64", scores: Sequence[NDArray] = ()
    ) -> NDArray:
        """Encode rows. Training gives the `scores` of their free text, which are out of fold."""
        before = [part(cells.dense_numbers(part.columns)) for part in self.numeric]
        after = []
        for i, text in enumerate(self.texts):
            own = scores[i] if scores else text.scores(cells.texts[:, text.column])
            after += [part(own[:, part.columns]) for part in text.parts]
        x = np.empty((len(cells), len(self.owners)), dtype)
        start = sum(values.shape[1] for values in before)
        stop = x.shape[1] - sum(values.shape[1] for values in after)
        for parts, out in (before, x[:, :start]), (after, x[:, stop:]):
            if parts:
                np.concatenate(parts, axis=1, out=out, casting="same_kind")
        if self.levels:
            self._write_levels(cells.texts, x[:, start:stop])
        return x

    def _write_levels(self, texts: NDArray, x: NDArray) -> None:
        """Write what the parts for categories give, by the one entry that a cell sets in each."""
        columns, (starts, coded) = texts.T.tolist(), self._level_layout
        found = chain.from_iterable(part.each_place(columns[part.column]) for part in self.levels)
        places = np.fromiter(found, np.intp, len(starts) * len(x)).reshape(len(starts), len(x))
        places = np.ascontiguousarray(places.T)
        x[:] = -1.0
        values = np.where(coded, places + 1, np.where(places < 0, -1, 1))
        x[np.arange(len(x))[:, None], starts + np.maximum(places, 0) * ~coded] = values

    @cached_property
    def _level_layout(self) -> tuple[NDArray, NDArray]:
        """Where each part for categories starts, and whether it gives codes."""
        starts = np.cumsum([0, *(part.width for part in self.levels[:-1])])
        return starts, np.array([isinstance(part, Codes) for part in self.levels])

    @cached_property
    def owners(self) -> NDArray:
        """The place in the schema of the column behind each encoded number."""
        numeric, textual = self.schema.numeric, self.schema.textual
        owners = [numeric[column] for part in self.numeric for column in part.owners]
        owners += [textual[part.column] for part in self.levels for _ in range(part.width)]
        owners += [textual[t.column] for t in self.texts for part in t.parts for _ in part.owners]
        return np.array(owners, dtype=np.intp)

    @cached_property
    def categories(self) -> list[Levels]:
        """For each category column, the part that knows most of its levels."""
        return list({part.column: part for part in self.levels}.values())

    @cached_property
    def measured(self) -> NDArray:
        """Marks the columns of `Cells.numbers` that are in use, and are not dates."""
        kinds, names = self.schema.kinds, self.schema.names
        used = (kinds[i] == "number" and names[i] not in self.unused for i in self.schema.numeric)
        return np.fromiter(used, bool)

    def places_of(self, *kinds: type) -> NDArray:
        """Return the places, among the encoded numbers, of those from parts of just these kinds."""
        parts: list[Numeric | Levels] = [*self.numeric, *self.levels]
        parts += [part for text in self.texts for part in text.parts]
        widths = [p.width if isinstance(p, Levels) else len(p.owners) for p in parts]
        return np.flatnonzero(np.repeat([type(part) in kinds for part in parts], widths))

    @cached_property
    def standard(self) -> NDArray:
        """The places of the numbers that are near unit scale: all but raw ones and codes."""
        return np.delete(np.arange(len(self.owners)), self.places_of(Raw, Codes))

    @cached_property
    def signs(self) -> NDArray:
        """The constraint on each encoded number. A gap is no value, so its flag has none."""
        signs, values = np.zeros(len(self.owners), int), self.places_of(Scaled, Raw)
        signs[values] = 0 if self.directions is None else self.directions[self.owners[values]]
        return signs

    @cached_property
    def free(self) -> NDArray:
        """The places of the standard numbers that have no constraint."""
        return self.standard[self.signs[self.standard] == 0]

    @property
    def scaling(self) -> NDArray:
        """The scale and the softness of each encoded number, or zeros if it is not a scaled one."""
        scaling = np.zeros((2, len(self.owners)))
        if self.numeric and isinstance(first := self.numeric[0], Scaled):
            scaling[:, : len(first.scale)] = first.scale, first.softness
        return scaling

    def knowing(self, seen: Mapping[int, set[str | None]]) -> "Encoder":
        """Take note of the texts in all the training rows, so that none is called unseen."""

        def rare(part: Levels) -> tuple[str, ...]:
            texts = (text or "" for text in seen.get(part.column, ()))
            return tuple(sorted({category_key(text) for text in texts if part.place(text) < 0}))

        told = {id(p): replace(p, rare=rare(p)) for p in self.categories if not p.capped}
        return replace(self, levels=tuple(told.get(id(part), part) for part in self.levels))

    def count_out_of_range(self, cells: Cells, usual: Usual | None) -> NDArray:
        """Count, for each column, numbers far out of range, new categories and moved constants."""
        counts = np.zeros(len(self.schema.names), dtype=np.int64)
        low, high, constants = usual or self._fences
        step = 2**18 // max(len(self.low), 1) + 1  # Sparse rows grow.
        for at in range(0, len(cells), step):
            x = (cells if len(cells) <= step else cells[at : at + step]).dense_numbers()
            if (far := outside(x, low, high)).any():
                counts[self.schema.numeric] += far.sum(0)
        for part in self.categories:
            if not part.capped:
                unseen = part.count_unseen(cells.texts[:, part.column].tolist())
                counts[self.schema.textual[part.column]] = unseen
        counts *= self._watched
        if constants:
            counts[constants.places] = constants.moved(cells).sum(axis=0)
        return counts

    @cached_property
    def _fences(self) -> Usual:
        return Usual(*widened(self.low, self.high, 0.5))

    @cached_property
    def _watched(self) -> NDArray:
        columns = zip(self.schema.names, self.schema.kinds, strict=True)
        # Time always moves on.
        return np.array([kind != "date" and name not in self.unused for name, kind in columns])
