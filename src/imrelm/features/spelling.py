"""What a column may hold, and when two spellings mean one name or one category."""

import re
import unicodedata
from decimal import Context, Decimal
from typing import Literal

Kind = Literal["number", "date", "category"]

GAPS = frozenset(
    {"", "na", "n/a", "?", "nan", "-nan", "+nan", "null", "<na>", "nat", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
GAP_WORDS = frozenset({"Na", "Nan", "Nat", "NAT", "nat"})  # Among categories: sodium, and names.


def name_key(text: str) -> str:
    """Return `text` without its case, its spare spaces and its way of storing accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


# A comma before exactly three digits may mark thousands, so "1,000" is not merged with "1".
_NUMERAL = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(?:\.0+)?(?:z|\+00:00)?")


def category_key(text: str) -> str:
    """Return what the spellings of one category share, whichever source they come from."""
    key = name_key(text)
    if _NUMERAL.fullmatch(key):
        exact = Context(prec=len(key))  # Long codes differ in digits that a float would lose.
        return f"{exact.plus(Decimal(key.replace(',', '.'))).normalize(exact):f}"
    if stamp := _TIMESTAMP.fullmatch(key):
        return f"{stamp[1]} {stamp[2]}".removesuffix(" 00:00:00")
    return key
