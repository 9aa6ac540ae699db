"""The parser of numbers in text: in cells, in categories and in the names of columns.

A *mark* is the decimal separator, "." or ",". The other of the two may group thousands.
"""

import re
from collections.abc import Collection
from decimal import Context, Decimal
from itertools import pairwise

PLAIN = {
    mark: re.compile(rf"[+-]?(\d++[{mark}]?\d*+|[{mark}]\d++)([eE][+-]?\d+)?")
    for mark in (".", ",")
}
_GROUPED = {  # Groups of two are the Indian lakh and crore.
    mark: re.compile(rf"[1-9]\d{{0,2}}([{group} '’])(\d{{3}}\1|\d\d,)*\d{{3}}(?:[{mark}]\d*)?")
    for mark, group in (".,", ",.")
}
# Codes such as "1,000" and "1e5000" stay text: the first is ambiguous, and the second too long.
_NOT_A_NUMERAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}$|.*e[+-]?\d{4}")
_TYPOGRAPHY = str.maketrans("−－．，％\xa0\u202f\u2009", "--.,%   ")
_DECORATED = re.compile(
    r"(?P<sign>[-+]?) ?(?:[$€£¥₹] ?(?P<late_sign>-?))?(?P<digits>[\d.,].*?)"
    r" ?(?P<unit>[%$€£¥₹]?)(?P<last_sign>-?)"
)
_BRACKETED = re.compile(r"(?:[$€£¥₹] *)?\((.*)\)")
_DASH = re.compile(r"[$€£¥₹] *-|- *[$€£¥₹]")


def read_number(text: str, mark: str) -> float | None:
    """Return the number that `text` spells with this decimal mark, if any."""
    if PLAIN[mark].fullmatch(text):
        return float(text.replace(mark, "."))
    text = text.translate(_TYPOGRAPHY)
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return float("inf")
    if text.endswith(")") and (minus := _BRACKETED.fullmatch(text)):  # An accountant's minus.
        text = "-" + minus[1]
    elif _DASH.fullmatch(text):  # An accountant's zero.
        return 0.0
    if not (parts := _DECORATED.fullmatch(text)):
        return None
    digits = parts["digits"]
    if grouped := _GROUPED[mark].fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    sign = parts["sign"] + (parts["late_sign"] or "") + parts["last_sign"]
    if not PLAIN[mark].fullmatch(sign + digits):
        return None
    return float(sign + digits.replace(mark, ".")) / (100 if parts["unit"] == "%" else 1)


def canonical_number(text: str) -> str | None:
    """Return the spelling that equal plain numbers share, such as "3" for "003" and "3,0"."""
    if not PLAIN["."].fullmatch(plain := text.replace(",", ".")) or _NOT_A_NUMERAL.match(text):
        return None
    exact = Context(prec=len(text))  # Long codes differ in digits that a float would lose.
    return f"{exact.plus(Decimal(plain)).normalize(exact):f}"


def read_axis(texts: Collection[str]) -> list[float]:
    """Read the points of an axis with the mark that spaces them most evenly.

    So 1,004 is a thousand and four beside 998, but not beside 0,998.
    """
    readings = ([x for text in texts if (x := read_number(text, m)) is not None] for m in ".,")
    if complete := [numbers for numbers in readings if len(numbers) == len(texts)]:
        return min(complete, key=_widest_step)
    # With mixed marks, each number's last is its decimal one.
    return [float(re.sub(r"['’\s]|[.,](?=.*[.,])", "", text).replace(",", ".")) for text in texts]


def _widest_step(numbers: list[float]) -> float:
    """Return the widest step between sorted numbers, as a share of their range."""
    steps = [b - a for a, b in pairwise(sorted(numbers))]
    return round(max(steps) / sum(steps), 6) if any(steps) else 1.0
