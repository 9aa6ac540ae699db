"""Finds the columns that are a spectrum's channels, and checks later tables' wavelengths.

Channels are recognised by their names, which differ only in a number (a *family*, such as nm1100,
nm1102, ...), and by values that change little from one channel to the next.
"""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells, Schema
from imrelm.data.spelling import read_axis
from imrelm.errors import InputError, listing

_FEWEST = 8  # Channels. Fewer numbered columns are more often separate sensors.
_ROWS = 200  # Rows on which smoothness is measured. More would only cost time.
# A plain space marks thousands only at a name's start, as nir2 400 has two numbers.
_THOUSANDS = r"^[1-9]\d? \d{3}(?!\d)|[1-9]\d{0,2}[.,'\u2019\xa0\u202f]\d{3}(?!\d)"
# Only a name's first character is a minus, as of a Raman shift. In wl-1, it is a hyphen.
_NUMBER = re.compile(rf"((?:^-)?(?:{_THOUSANDS}|\d+)(?:[.,]\d+)?(?:[eE][+-]\d+)?)")
_COUNTING = ("", ""), ("column_", "")  # Around the numbers of columns that have no names.

NamePattern = tuple[str, ...]  # The texts around the numbers in which some names differ.
Family = dict[str, float]  # Names of one form, and the wavelength in each.


def find_channels(asked: str | tuple, schema: Schema, subsample: Cells) -> tuple[NDArray, NDArray]:
    """Return the channels' columns among the numbers, and their wavelengths, in rising order."""
    numeric = {schema.names[place]: column for column, place in enumerate(schema.numeric)}
    if asked == "auto":
        names = _detected(schema, numeric, subsample[:: 1 + len(subsample) // _ROWS])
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
    family = next(iter(_families(tuple(names)).values()), {})
    numbered = len(family) == len(names) and (schema.named or asked == "auto")
    wavelengths = np.array([family[name] if numbered else i + 1.0 for i, name in enumerate(names)])
    order = np.argsort(wavelengths, kind="stable")
    return np.array([numeric[name] for name in names])[order], wavelengths[order]


def check_wavelengths(
    schema: Schema, names: Collection[str], table: str, spare: Collection[str]
) -> dict[str, str]:
    """Refuse a table whose channels are not those of training, but for the `spare` ones.

    Return the table's name for each channel that it spells otherwise, such as 1100.0 for 1100.
    """
    if not schema.channels or tuple(names) == schema.names:
        return {}
    form, own = next(iter(_families(schema.channels).items()), ((), {}))
    if len(own) < len(schema.channels):
        return {}
    known = _families((*schema.names, *spare)).get(form, own)
    own = {name: known[name] for name in schema.names if name in known}
    form = tuple(text.casefold() for text in form)
    theirs = _families(tuple(name.casefold() for name in names)).get(form, {})
    numbers = snapped(np.array([*theirs.values()]), np.array([*known.values()]))
    found = dict(zip(numbers.tolist(), theirs, strict=True))
    needed = {own[name] for name in own if name not in spare}
    if found and not needed <= found.keys() <= set(known.values()):
        odd = min(needed - found.keys() or found.keys() - known.values())
        raise InputError(
            f"{table} is on another wavelength grid: it has {_described(theirs)}, "
            f"{'with' if odd in found else 'without'} one at {odd:.10g}, but the model was fitted "
            f"on {_described(own)}. Resample the spectra to the model's channels, or fit again."
        )
    return {name: found[at] for name, at in own.items() if at in found and name not in names}


def snapped(numbers: NDArray, grid: NDArray) -> NDArray:
    """Move onto a grid the wavelengths that differ from its points only by rounding."""
    grid = np.unique(grid)
    if len(grid) < 2 or not len(numbers):
        return numbers
    nearest = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, numbers)]
    off, step = numbers - nearest, np.diff(grid).min()
    slack = step / 100  # Too little to matter, and more than single precision loses.
    if off.min() < 0 < off.max():  # Rounding errs both ways, unlike an instrument that is shifted.
        places = (n for n in range(9) for x in (grid, numbers) if (x.round(n) == x).all())
        slack += min(0.5 * 10.0 ** -next(places, 20), step / 4)
    moved = np.where(abs(off) <= slack, nearest, numbers)
    return moved if len(set(moved)) == len(moved) else numbers


def _described(family: Family) -> str:
    first, last = (end(family, key=family.__getitem__) for end in (min, max))
    return f"{len(family):,} channels from {first!r} to {last!r}"


@lru_cache(8)  # Every prediction asks again.
def _families(names: tuple[str, ...]) -> dict[NamePattern, Family]:
    """Group names that differ in one number, or all in the same few. The largest group is first."""
    texts: dict[NamePattern, dict[str, str]] = {}
    several: dict[NamePattern, dict[str, list[str]]] = {}
    for name in names:
        parts = _NUMBER.split(name)
        for i in range(1, len(parts), 2):
            texts.setdefault(("".join(parts[:i]), "".join(parts[i + 1 :])), {})[name] = parts[i]
        if len(parts) > 3:
            several.setdefault(tuple(parts[::2]), {})[name] = parts[1::2]
    found = {
        form: dict(zip(own, read_axis(own.values()), strict=True)) for form, own in texts.items()
    }
    for form, members in several.items():
        columns = [
            own for own in map(read_axis, zip(*members.values(), strict=True)) if np.ptp(own)
        ]
        if len(columns) > 1 and all(len(set(own)) == len(members) for own in columns):
            # In Pixel 1 (1100 nm), the number that rises by one only counts.
            measures = [own for own in columns if np.median(np.diff(sorted(own))) != 1]
            found[form] = dict(zip(members, (measures or columns)[-1], strict=True))
    return dict(sorted(found.items(), key=lambda item: -len(item[1])))


def _detected(schema: Schema, numeric: dict[str, int], rows: Cells) -> list[str]:
    """Return the largest family of names whose values run smoothly from one to the next."""
    kinds = dict(zip(schema.names, schema.kinds, strict=True))
    own = [name for name in kinds if name not in schema.lagged]  # Lags also run smoothly.
    for form, family in _families(tuple(n for n in own if kinds[n] == "number")).items():
        if len(family) < _FEWEST:
            break
        names = sorted(family, key=family.__getitem__)
        x = np.ma.masked_invalid(rows.dense_numbers(np.array([numeric[name] for name in names])))
        # Names that only count the columns cannot tell channels from what stands beside them.
        if form in _COUNTING and family[names[0]] < len(schema.names) - len(names) + 2:
            run = _smooth_run(x)
            names, x = names[run], x[:, run]
        # For columns that have nothing to do with each other, this ratio is about 2.
        if len(names) >= _FEWEST and np.ma.median(np.diff(x).var(1) / x.var(1)) < 1:
            return names
    raise InputError(
        f"Found no spectrum among {listing(own)}: it takes at least {_FEWEST} columns of "
        "numbers, named like 1100, 1102 or wl1, wl2, whose values run smoothly from one to the "
        "next. Name the channels as FIRST:LAST, or leave spectra out."
    )


def _smooth_run(x: np.ma.MaskedArray) -> slice:
    """Return the columns from the first run of close neighbours to the last."""
    steps, deviation = np.diff(x), x.std(axis=0)
    sizes = np.sqrt(np.square(steps).mean(axis=0)).filled(0.0)
    follows = (steps.std(axis=0) < 0.5 * np.minimum(deviation[1:], deviation[:-1])).filled(False)
    span = np.ptp(np.quantile(x.mean(axis=0).compressed(), [0.1, 0.9]))
    close = follows | (sizes <= max(5 * np.quantile(sizes, 0.75), 0.2 * span))
    runs = np.flatnonzero(np.convolve(close, np.ones(4), "valid") == 4)
    return slice(runs[0], runs[-1] + 5) if len(runs) else slice(0)


def _between(asked: str, schema: Schema) -> list[str]:
    """Return the columns from one name to another, or else from one wavelength to another."""
    names, families = list(schema.names), _families(schema.names).values()
    pairs = [(asked[:i].strip(), asked[i + 1 :].strip()) for i, c in enumerate(asked) if c == ":"]
    for pair in pairs:
        if set(pair) <= set(names):
            for family in families:
                if set(pair) <= family.keys():  # Sorted as text, wl100 stands between wl1 and wl2.
                    return _within(family, [family[end] for end in pair])
            first, last = sorted(map(names.index, pair))
            return names[first : last + 1]
        bare = schema.named and all(map(_NUMBER.fullmatch, pair))
        if bare and (found := _within(next(iter(families), {}), read_axis(pair))):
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
