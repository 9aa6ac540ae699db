"""Finds the columns that are a spectrum's channels, and sees that later tables have the same."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError, listing
from imrelm.features.cells import Cells, Schema

_FEWEST = 8
_ROWS = 200
# Only a name's first character is a minus, as of a Raman shift. In wl-1, it is a hyphen.
_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?(?:[eE][+-]\d+)?")
_COUNTING = ("", ""), ("column_", "")  # Around the numbers of columns that have no names.

Family = dict[str, float]  # Names that differ only in one number, and that number.


def find_channels(asked: str | tuple, schema: Schema, probe: Cells) -> tuple[NDArray, NDArray]:
    """Return the channels' columns among the numbers, and their wavelengths, in rising order."""
    numeric = {schema.names[place]: column for column, place in enumerate(schema.numeric)}
    if asked == "auto":
        names = _found(schema, numeric, probe[:: 1 + len(probe) // _ROWS])
    else:
        names = _between(asked, schema) if isinstance(asked, str) else _listed(asked, schema)
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    if others := [name for name in names if kinds[name] != "number"]:
        raise InputError(f"The channels of a spectrum must hold numbers, unlike {listing(others)}.")
    if len(set(names)) < max(len(names), 3):
        raise InputError(
            f"A spectrum needs at least 3 channels, each named once, but spectra gives "
            f"{listing(names) if names else 'none'}."
        )
    family = next(iter(_families(names).values()), {})
    numbered = len(family) == len(names) and (schema.named or asked == "auto")
    wavelengths = np.array([family[name] if numbered else i + 1.0 for i, name in enumerate(names)])
    order = np.argsort(wavelengths, kind="stable")
    return np.array([numeric[name] for name in names])[order], wavelengths[order]


def check_grid(schema: Schema, names: Collection[str], table: str, spare: Collection[str]) -> None:
    """Refuse a table whose channels are not those of training, but for the `spare` ones."""
    if not schema.channels or tuple(names) == schema.names:
        return
    form, own = next(iter(_families(schema.channels).items()), (None, {}))
    if form is None or len(own) < len(schema.channels):
        return
    own = _families(schema.names)[form]
    theirs = _families(name.casefold() for name in names).get(_folded(form), {})
    found, needed = set(theirs.values()), {own[name] for name in own if name not in spare}
    dropped = _families(spare).get(form, {})
    if found and not needed <= found <= {*own.values(), *dropped.values()}:
        raise InputError(
            f"{table} is on another wavelength grid: it has {_grid(theirs)}, but the model was "
            f"fitted on {_grid(own)}. Resample the spectra to the model's channels, or fit again."
        )


def _folded(form: tuple[str, str]) -> tuple[str, str]:
    return form[0].casefold(), form[1].casefold()


def _grid(family: Family) -> str:
    first, last = (end(family, key=family.__getitem__) for end in (min, max))
    return f"{len(family):,} channels from {first!r} to {last!r}"


def _families(names: Iterable[str]) -> dict[tuple[str, str], Family]:
    """Group names by the text before and after a number in them. The largest group is first."""
    found: dict[tuple[str, str], Family] = {}
    for name in names:
        for number in _NUMBER.finditer(name):
            form = name[: number.start()], name[number.end() :]
            found.setdefault(form, {})[name] = float(number[0].replace(",", "."))
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def _found(schema: Schema, numeric: dict[str, int], rows: Cells) -> list[str]:
    """Return the largest family of names whose values run smoothly from one to the next."""
    numbers = (n for n, kind in zip(schema.names, schema.kinds, strict=True) if kind == "number")
    for form, family in _families(numbers).items():
        if len(family) < _FEWEST:
            break
        names = sorted(family, key=family.__getitem__)
        x = np.ma.masked_invalid(rows.dense_numbers(np.array([numeric[name] for name in names])))
        # Names that only count the columns cannot tell channels from what stands beside them.
        if form in _COUNTING and family[names[0]] < len(schema.names) - len(names) + 2:
            run = _alike(x)
            names, x = names[run], x[:, run]
        # For columns that have nothing to do with each other, this ratio is about 2.
        if len(names) >= _FEWEST and np.ma.median(np.diff(x).var(1) / x.var(1)) < 1:
            return names
    raise InputError(
        f"Found no spectrum among {listing(schema.names)}: it takes at least {_FEWEST} columns of "
        "numbers, named like 1100, 1102 or wl1, wl2, whose values run smoothly from one to the "
        "next. Name the channels as FIRST:LAST, or leave spectra out."
    )


def _alike(x: np.ma.MaskedArray) -> slice:
    """Return the columns from the first run of close neighbours to the last."""
    steps, spread = np.diff(x), x.std(axis=0)
    sizes = np.sqrt(np.square(steps).mean(axis=0)).filled(0.0)
    follows = (steps.std(axis=0) < 0.5 * np.minimum(spread[1:], spread[:-1])).filled(False)
    span = np.ptp(np.quantile(x.mean(axis=0).compressed(), [0.1, 0.9]))
    close = follows | (sizes <= max(5 * np.quantile(sizes, 0.75), 0.2 * span))
    runs = np.flatnonzero(np.convolve(close, np.ones(4), "valid") == 4)
    return slice(runs[0], runs[-1] + 5) if len(runs) else slice(0)


def _between(asked: str, schema: Schema) -> list[str]:
    """Return the columns from one name to another, or else from one wavelength to another."""
    names = list(schema.names)
    pairs = [(asked[:i].strip(), asked[i + 1 :].strip()) for i, c in enumerate(asked) if c == ":"]
    for pair in pairs:
        if set(pair) <= set(names):
            for form, family in _families(pair).items():
                if len(family) == 2:  # Sorted as text, wl100 stands between wl1 and wl2.
                    return _within(_families(names)[form], family.values())
            first, last = sorted(map(names.index, pair))
            return names[first : last + 1]
        if schema.named and all(map(_NUMBER.fullmatch, pair)):
            ends = [float(end.replace(",", ".")) for end in pair]
            if found := _within(next(iter(_families(names).values()), {}), ends):
                return found
    unnamed = "" if schema.named else " Columns without names count from 1."
    raise InputError(
        f"spectra must be 'auto', or FIRST:LAST with the names of two channels, not {asked!r}. "
        f"The columns are {listing(names)}.{unnamed}"
    )


def _within(family: Family, ends: Collection[float]) -> list[str]:
    return [name for name, number in family.items() if min(ends) <= number <= max(ends)]


def _listed(asked: Sequence, schema: Schema) -> list[str]:
    """Take the items as names, as a mask, or else as positions."""
    names = list(schema.names)
    given = [str(item).strip() for item in asked]
    if schema.named and set(given) <= set(names):
        return given
    if len(asked) == len(names) and all(isinstance(item, bool) for item in asked):
        return [name for name, chosen in zip(names, asked, strict=True) if chosen]
    wrong = [item for item in asked if type(item) is not int or not 0 <= item < len(names)]
    if wrong:
        unknown = [item for item in wrong if str(item) not in names] or wrong
        raise InputError(
            f"spectra lists {unknown[0]!r}, but takes either names of columns, or positions from 0 "
            f"to {len(names) - 1}. The columns are {listing(names)}."
        )
    return [names[item] for item in asked]
