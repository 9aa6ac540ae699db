"""How people write gaps, numbers and dates in a cell."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, timedelta

from imrelm.features.spelling import Kind, category_key

GAPS = frozenset(
    {"", "na", "n/a", "?", "nan", "-nan", "null", "<na>", "nat", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)

PLAIN = {
    mark: re.compile(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?") for mark in (".", ",")
}
_GROUPED = {  # Groups of two are the Indian lakh and crore.
    mark: re.compile(rf"[1-9]\d{{0,2}}([{group} '’])(\d{{3}}\1|\d\d,)*\d{{3}}(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("−－．，％\xa0\u202f\u2009", "--.,%   ")
_DECORATED = re.compile(
    r"(?P<sign>[-+]?) ?(?:[$€£¥₹] ?(?P<late_sign>-?))?(?P<digits>[\d.,].*?)"
    r" ?(?P<unit>[%$€£¥₹]?)(?P<last_sign>-?)"
)


def read_number(text: str, mark: str) -> float | None:
    """Return the number that `text` spells with this decimal mark, if any."""
    if PLAIN[mark].fullmatch(text):
        return float(text.replace(mark, "."))
    text = text.translate(_TYPOGRAPHY)
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return float("inf")
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = "-" + text[1:-1]
    if not (parts := _DECORATED.fullmatch(text)):
        return None
    digits = parts["digits"]
    if grouped := _GROUPED[mark].fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    sign = parts["sign"] + (parts["late_sign"] or "") + parts["last_sign"]
    if not PLAIN[mark].fullmatch(sign + digits):
        return None
    return float(sign + digits.replace(mark, ".")) / (100 if parts["unit"] == "%" else 1)


def is_percentage(cell: object) -> bool:
    return isinstance(cell, str) and ("%" in cell or "％" in cell)


def gap_texts(marks: Sequence[str]) -> frozenset[str]:
    """Return the usual spellings of a gap and the user's own, in lower case."""
    return GAPS | {text.strip().casefold() for text in marks}


def gap_numbers(marks: Sequence[str]) -> list[float]:
    """Return the marks that are numbers, so that -999 also matches -999.0 and stored numbers."""
    codes = (read_number(category_key(text), ".") for text in marks)
    return [code for code in codes if code is not None]


_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_CLOCK = (
    r"(?:(?:t|,? )(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?P<zone>[+-]\d\d(?::?\d\d)?)?)?"
)
_DATES = [
    re.compile(day + _CLOCK)
    for day in (
        r"(?P<y>\d{4})([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        # Without the look-ahead, a version such as 1.2.10 would be a date.
        r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)"
        r"(?P<a>\d\d?)(?P<sep>[-/.])(?P<b>\d\d?)\2(?P<y>\d{4}|\d\d)",
        r"(?P<d>\d\d?)\.?[-/ ]?(?P<m>[a-z]{3,9})[.,]?[-/ ]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{4})",
    )
]
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?)?")
_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)


def read_date(text: str, order: str) -> float | None:
    """Return the days since 1970 that `text` spells, if any. Times with a zone become UTC."""
    try:
        if ISO_DATE.fullmatch(text):
            return (datetime.fromisoformat(text) - _EPOCH) / _DAY
        text = " ".join(text.lower().split())
        for form in _DATES:
            if match := form.fullmatch(text):
                return (_moment(match.groupdict(""), order) - _EPOCH.replace(tzinfo=UTC)) / _DAY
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
    clock = time.fromisoformat(f"{hour:02}{parts['rest']}{parts['zone'] or 'Z'}")
    return datetime.combine(day, clock)


# Each kind has several conventions, and a table follows one of them throughout.
READERS: dict[Kind, Callable[[str, str], float | None]] = {"number": read_number, "date": read_date}
CONVENTIONS: dict[Kind, tuple[str, ...]] = {"number": (".", ","), "date": ("dmy", "mdy", "ymd")}
_DIGIT = re.compile(r"\d|inf|∞", re.IGNORECASE)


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
