"""Checks arrays from Python, and names the place of what is wrong."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.threads import block_rows, split

MAX_WEIGHT = 1e100  # Far beyond any real weight, while the square of a sum of them is finite.


def as_array(values: Any) -> NDArray:
    """Keep gaps, which NumPy would unmask, or among texts would turn into the text "nan"."""
    array = values.toarray() if hasattr(type(values), "toarray") else np.asarray(values)
    if np.ma.is_masked(values):
        if array.dtype.kind in "mM":
            return np.ma.filled(values, array.dtype.type("NaT"))
        return np.ma.filled(values.astype(float if array.dtype.kind in "biuf" else object), np.nan)
    if isinstance(values, list | tuple) and array.dtype.kind == "U":
        cells = np.asarray(values, object)
        return cells if (cells != cells).any() else array
    return array


def check_finite(matrix: Any, name: str, first: int = 0, gaps: bool = True) -> None:
    """Refuse an infinite value, and NaN too unless `gaps`, naming its place."""
    sparse = not isinstance(matrix, np.ndarray)
    if matrix.dtype.kind != "f":
        return
    for rows in split(matrix.shape[0], block_rows(1 if sparse else 64 * matrix.shape[1])):
        part = matrix[rows].tocoo() if sparse else matrix[rows]
        values = part.data if sparse else part
        wrong = np.isinf(values) if gaps else ~np.isfinite(values)
        if wrong.any():
            place = np.argwhere(wrong)[0]
            row, column = (part.row[place[0]], part.col[place[0]]) if sparse else place
            found = "NaN" if np.isnan(values[tuple(place)]) else "infinity"
            mend = "Mend it, or make it NaN if it is missing." if gaps else "Mend or drop that row."
            raise InputError(
                f"{name} contains {found} in row {first + rows.start + row}, column {column} "
                f"(counting from 0). {mend}"
            )


def as_numbers(values: NDArray, name: str, first: int) -> NDArray:
    if values.dtype.kind in "cMm":
        raise InputError(f"{name} must hold real numbers, not {values.dtype}.")
    try:
        values = values.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        hint = " Classes need a classifier, and one column." if name == "y" else ""
        raise InputError(f"{name} must hold numbers, with no gaps: {error}.{hint}") from None
    check_finite(values.reshape(len(values), -1), name, first, gaps=False)
    return values


def as_labels(values: NDArray, name: str, first: int) -> NDArray:
    if values.dtype.kind in "OST":
        values = values.astype(object, copy=False)
        items = values.tolist()
        kinds = [issubclass(kind, str) for kind in set(map(type, items))]
        if not all(kinds):
            for row, item in enumerate(items):
                if isinstance(item, bytes):  # Predictions of text would never equal them.
                    raise InputError(
                        f"{name} holds bytes, such as {item!r} in row {first + row}. Decode them "
                        f"to text, as with [label.decode() for label in {name}]."
                    )
                if not isinstance(item, str if any(kinds) else Real | np.bool_):
                    raise InputError(
                        f"{name} holds {item!r} in row {first + row}. Labels must be all text or "
                        "all numbers, with no gaps: convert them, or mend or drop that row."
                    )
            values = np.array(items)
    if values.dtype.kind not in "biufUO":
        raise InputError(f"Unknown label type: {values.dtype}. Make {name} text or numbers.")
    check_finite(values[:, None], name, first, gaps=False)
    return values
