"""How numbers, dates and gaps are written, and which kind a cell or a whole column holds."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.spelling import GAPS, Kind, category_key, read_number
from imrelm.reading.table import Chunk, map_distinct, spell


def gap_texts(marks: Sequence[str]) -> frozenset[str]:
    """Return the usual spellings of a gap and the user's own, in lower case."""
    return GAPS | {text.strip().casefold() for text in marks}


def gap_numbers(marks: Sequence[str]) -> list[float]:
    """Return the marks that are numbers, so that -999 also matches -999.0 and stored numbers."""
    codes = [code for text in marks if (code := read_number(category_key(text), ".")) is not None]
    # Float32 stores -999.9 a little off. But 99999999 would round to what may be a real value.
    inexact = [code for code in codes if code % 1 or abs(code) > 1e18]
    return codes + [float(np.float32(code)) for code in inexact if abs(code) <= 3.4028235e38]


def gap_dates(marks: Sequence[str]) -> list[float]:
    """Return the marks that can mean only one date, so that they also match stored dates."""
    options = (set(readings(text.strip(), "date").values()) for text in marks)
    return [days.pop() for days in options if len(days) == 1]


_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_CLOCK = (
    r"(?:(?:[t:]|,? )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?P<name>z|utc|msk|mes?z|[a-z]{1,4}t|[a-z]+/[a-z_/]+)? ?(?P<zone>[+-]\d\d(?::?\d\d)?)?"
    r"(?(zone) ?[\[(]?[a-z_/]*[\])]?))?"
)
# Hours east of UTC. Names such as CST, IST and BST stand for several zones.
_ZONES = {"": 0, "z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2}
_ZONES |= {"eest": 3, "jst": 9, "edt": -4, "est": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_DATES = [
    re.compile(r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?" + day + _CLOCK)
    for day in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        # Without the look-ahead, a version such as 1.2.10 would be a date.
        r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)"
        r"(?P<a>\d\d?)(?P<sep>[-/.])(?P<b>\d\d?)\2(?P<y>\d{4}|\d\d)",
        r"(?P<a>\d\d?)(?P<sep>\.? )(?P<b>\d\d?)\2(?P<y>(?:19|20)\d\d)",
        r"(?P<y>(?:19|20)\d\d)(\.? )(?P<m>\d\d?)\2(?P<d>\d\d?)\.?",
        r"(?P<d>\d\d?)\.?[-/ ]?(?P<m>[a-z]{3,9})[.,]?[-/ ]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{4})",
    )
]
# As in 20240131T060000, or in a file's name. But 20240131-000123 may be a serial number.
_PACKED = re.compile(
    r"((?:19|20)\d\d)-?(\d\d)-?(\d\d)(?:t|[-_ ](?=\d\d\D))(\d\d)[-:.]?(\d\d)[-:.]?(\d\d)(?!\d)"
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d")
_SECONDS = re.compile(r"(\d{1,4}):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ](?!24)\d\d:\d\d:\d\d(?:\.\d+)?)?")
_ISO_DATES = re.compile(rf"(?:(?:{ISO_DATE.pattern}|nan);)*+")
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)


def read_date(text: str, order: str) -> float | None:
    """Return the days since 1970 that `text` spells, if any. It is infinite in an unknown zone."""
    try:
        if ISO_DATE.fullmatch(text):
            return (datetime.fromisoformat(text) - _EPOCH) / _DAY
        text = " ".join(text.lower().split())
        if packed := _PACKED.match(text):
            text = "{}-{}-{} {}:{}:{}".format(*packed.groups()) + text[packed.end() :]
        for form in _DATES:
            if match := form.fullmatch(text):
                parts = match.groupdict("")
                days = (_moment(parts, order) - _EPOCH.replace(tzinfo=UTC)) / _DAY
                return days if parts["zone"] or parts["name"] in _ZONES else np.inf
    except ValueError:  # Shaped like a date, but no such day or hour exists.
        pass
    return None


def _moment(parts: dict[str, str], order: str) -> datetime:
    if "a" in parts and order == "ymd":
        # Only with dashes, or every 31/01/24 would be in doubt.
        if parts["sep"] != "-" or {len(parts[key]) for key in "aby"} != {2}:
            raise ValueError("not a date with the year first")
        parts |= {"y": parts["a"], "m": parts["b"], "d": parts["y"]}
    elif "a" in parts:
        parts[order[0]], parts[order[1]] = parts["a"], parts["b"]
    year, hour = int(parts["y"]), int(parts["hour"] or 0)
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # The POSIX rule.
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    day = datetime(year, _MONTH.get(parts["m"]) or int(parts["m"]), int(parts["d"]))
    zone = parts["zone"] or f"{_ZONES.get(parts['name'], 0):+03}"
    late = hour == 24  # Loggers end the day with 24:00.
    clock = time.fromisoformat(f"{0 if late else hour:02}{parts['rest']}{zone}")
    return datetime.combine(day + late * _DAY, clock)


def read_quantity(text: str, mark: str) -> float | None:
    """Return the number that `text` spells, or the seconds in a time of day or a duration.

    That needs all three parts, as typed times are spelt: 1:10 may as well be a ratio.
    """
    if ":" in text and (parts := _SECONDS.fullmatch(text)):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in parts.groups())
        return 3600 * hours + 60 * minutes + seconds
    return read_number(text, mark)


# Each kind has several conventions, and a table follows one of them throughout.
READERS: dict[Kind, Callable[[str, str], float | None]] = {
    "number": read_quantity,
    "date": read_date,
}
CONVENTIONS: dict[Kind, tuple[str, ...]] = {"number": (".", ","), "date": ("dmy", "mdy", "ymd")}
CLUES = {
    "number": re.compile(r"[.,]\d").search,
    "date": re.compile(r"(?<![\d.-])\d\d?[-/.]\d|^\d\d?\.? \d\d?\.? \d{4}").search,
}
WORDS = {".": "a decimal point", ",": "a decimal comma"}  # For messages.
WORDS |= {"number": "percent sign", "date": "time zone"}
WORDS |= {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}
_MARKS = {"number": "[%％:]", "date": r"(?i)(:\d\d|t\d{6})([.,]\d+)? ?([ap]m ?)?(?![ap]m)[-+a-z]"}
_DIGIT = re.compile(r"\d|inf|[∞$€£¥₹]", re.IGNORECASE)


def readings(text: str, kind: Kind) -> dict[str, float]:
    """Return what `text` means under each convention that can read it."""
    values = {choice: READERS[kind](text, choice) for choice in CONVENTIONS[kind]}
    return {choice: value for choice, value in values.items() if value is not None}


def kind_of(text: str) -> Kind:
    """Tell what a trimmed cell holds, under any convention."""
    if _DIGIT.search(text):
        for kind, choices in CONVENTIONS.items():
            if any(READERS[kind](text, choice) is not None for choice in choices):
                return kind
    return "category"


def is_value(text: str) -> bool:
    return kind_of(text) != "category"


def is_marked(cell: object, kind: Kind) -> bool:
    """Tell whether a number has a percent sign or colons, or a time has a zone."""
    return isinstance(cell, str) and bool(re.search(_MARKS[kind], cell))


def parse_plain(column: NDArray, mark: str | None, gaps: frozenset[str]) -> NDArray:
    """Parse a column in one step if it holds only plain numbers, or only ISO dates, and gaps."""
    nulls = dict.fromkeys([None, "NaN", *gaps, *map(str.upper, gaps), *map(str.title, gaps)], "nan")
    cells = column.tolist()
    cells = list(map(nulls.get, cells, cells))
    with suppress(ValueError, TypeError):
        text = ";".join(cells)
        if "-" in text and _ISO_DATES.fullmatch(text + ";") and text.count(";") < len(cells):
            return np.array(text.replace("nan", "NaT").split(";"), "M8[us]")
        if "_" not in text and (mark == "." or "." not in text):  # Python would read 1_0 as 10.
            numbers = np.array(text.replace(",", ".").split(";") if mark == "," else cells, float)
            return numbers if len(numbers) == len(cells) else column
    return column


_KINDS: tuple[Kind, ...] = ("number", "date", "category")
_MOST_LEVELS = 20  # Distinct values that a scale such as 1, 2, 3, "many" may have.
_EXAMPLES = 60  # Kept of each kind: enough to exceed _MOST_LEVELS, in bounded memory.
_MEASURE = re.compile(r"[-+]?\d[\d.,]*(?: |(?<=[.,]\d)|(?<=[.,]\d\d))(\D{1,8})")
_STAMP = re.compile(r"(?=.*\b(19|20)\d\d\b)(?=.*\d:\d\d).{,45}")  # A year and a clock time.
_BOUND = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?\+")


class ColumnProfile:
    """How many cells of each kind one column has, with the first of each and some examples."""

    def __init__(self, name: str, is_gap: Callable[[Any], bool]) -> None:
        self.name, self.is_gap, self.written, self.zoned = name, is_gap, False, False
        self.counts: Counter[Kind] = Counter()
        self.first: dict[Kind, tuple[str, str]] = {}  # The place and the text.
        self.examples: dict[Kind, set[str]] = {kind: set() for kind in _KINDS}

    def add(self, chunk: Chunk) -> None:
        column = chunk.columns[self.name]
        self.zoned |= self.name in chunk.zoned
        if column.dtype == object:
            self.written = True
            codes = map_distinct(self._code, column, np.int8)
            masks = {kind: codes == code for code, kind in enumerate(_KINDS)}
        else:
            masks = {"date" if column.dtype.kind == "M" else "number": column == column}
        for kind, mask in masks.items():
            if len(rows := mask.nonzero()[0]):
                self.counts[kind] += len(rows)
                first = chunk.place(rows[0], self.name), spell(column[rows[0]]).strip()
                self.first.setdefault(kind, first)
                if len(self.examples[kind]) < _EXAMPLES:
                    distinct = islice(dict.fromkeys(column[rows].tolist()), _EXAMPLES)
                    self.examples[kind].update(spell(cell).strip() for cell in distinct)

    def _code(self, cell: Any) -> int:
        if self.is_gap(cell):
            return -1
        return _KINDS.index(kind_of(cell.strip())) if isinstance(cell, str) else 0

    @cached_property
    def kind(self) -> Kind:
        """Texts make categories of a column whose numbers are few enough to be levels."""
        kind = max(_KINDS[:2], key=self.counts.__getitem__)
        misfits = self.counts.total() - self.counts[kind]
        texts, values = self.examples["category"], self.examples[kind]
        scale = len(values) < _EXAMPLES and all(map(str.isdigit, values))
        if texts and scale and all(map(_BOUND.fullmatch, texts)):  # Such as <1, 1, 2, 3, 4+.
            return "category"
        few = misfits <= max(self.counts[kind] / 4, self.counts[kind] > 2)
        if few or len(texts) <= _MOST_LEVELS < len(values):  # Such as "<LOD" or "Shutdown".
            return kind
        if len(texts) > _MOST_LEVELS and all(map(_STAMP.fullmatch, texts)):
            return "date"
        units = {match and match[1] for match in map(_MEASURE.fullmatch, texts)}
        measures = len(texts) > _MOST_LEVELS and len(units) == 1 and None not in units  # "12.5 kg"
        return "number" if measures else "category"

    @property
    def words(self) -> set[str]:
        """The column's texts, if they are few enough to be marks of gaps."""
        texts = self.examples["category"]
        return texts if len(texts) <= _MOST_LEVELS else set()

    @property
    def first_misfit(self) -> tuple[str, str] | None:
        """The place and text of the first cell that is unlike the column's numbers or dates."""
        usual = max(_KINDS, key=self.counts.__getitem__) if self.kind == "category" else self.kind
        misfits = (cell for kind, cell in self.first.items() if kind != usual)
        return None if usual == "category" else next(misfits, None)
