"""How cells are spelt: gaps, numbers, and the spellings that mean one name or one category.

A *mark* is the decimal separator, "." or ",". The other of the two may group thousands.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from decimal import Context, Decimal
from itertools import pairwise
from typing import Literal

Kind = Literal["number", "date", "category"]

GAPS = frozenset(
    {"", "na", "n/a", "?", "nan", "-nan", "+nan", "null", "<na>", "nat", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
GAP_WORDS = frozenset({"Na", "Nan", "Nat", "NAT", "nat"})  # Among categories: sodium, and names.
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(?:\.0+)?(?:z|\+00:00)?")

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


def name_key(text: str) -> str:
    """Return `text` without its case, its spare spaces and its way of storing accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


def category_key(text: str) -> str:
    """Return what the spellings of one category share, whichever source they come from."""
    key = name_key(text)
    if stamp := _TIMESTAMP.fullmatch(key):
        return f"{stamp[1]} {stamp[2]}".removesuffix(" 00:00:00")
    return canonical_number(key) or key


def group_spellings(counts: Mapping[str, float], declared: bool) -> list[list[str]]:
    """Return the spellings of each category, commonest first."""
    groups: dict[str, list[str]] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups.setdefault(category_key(text), []).append(text)

    def is_meant(texts: list[str]) -> bool:
        """A slip of case gives "Had" or "HAD". A "hAd" that is as common as "had" is no slip."""
        odd = any(t not in (t.lower(), t.upper(), t.title(), t.capitalize()) for t in texts[:2])
        return odd and 2 * counts[texts[1]] >= counts[texts[0]]

    apart = declared or any(is_meant(texts) for texts in groups.values() if len(texts) > 1)
    return [[text] for texts in groups.values() for text in texts] if apart else [*groups.values()]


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
