"""What a column may hold, and when two spellings mean one name or one category."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal

from imrelm.data.numbers import canonical_number

Kind = Literal["number", "date", "category"]

GAPS = frozenset(
    {"", "na", "n/a", "?", "nan", "-nan", "+nan", "null", "<na>", "nat", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
GAP_WORDS = frozenset({"Na", "Nan", "Nat", "NAT", "nat"})  # Among categories: sodium, and names.


def name_key(text: str) -> str:
    """Return `text` without its case, its spare spaces and its way of storing accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()).casefold())


_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[t ](\d\d:\d\d:\d\d)(?:\.0+)?(?:z|\+00:00)?")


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
