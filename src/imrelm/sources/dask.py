"""Rows in Dask arrays and frames. The work goes to the partitions, and only sums come back."""

import itertools
import operator
import re
import sys
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Schema
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, warn
from imrelm.linalg.threads import as_worker, one_blas_thread
from imrelm.sources.source import Layout, OfRows, Source, T, Watch, add

_FAN_IN = 4  # Sums merged by one task. More means fewer tasks, but more sums in memory at once.
_HEAD_ROWS = 10_000  # Fetched to infer the columns' kinds. More would see rarer cells, slowly.
_SHUFFLE = re.compile("diskshuffle|p2pshuffle|hashjoinp2p")


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def head(X: Any) -> Any:
    """Return enough rows of X, in memory, to tell what its columns hold."""
    if _is_array(X):
        return np.zeros((1, *X.shape[1:]), X.dtype) if X.dtype != object else _first_rows(X)
    types = X.dtypes
    written = [name for name in X.columns if types[name].kind in "OU" and types[name] != "category"]
    return _first_rows(X) if written else X._meta_nonempty


def _first_rows(X: Any) -> Any:
    import dask
    import pandas

    found: list[Any] = []
    for part in _partitions(X):
        found.append(dask.delayed(lambda rows: rows[:_HEAD_ROWS])(part).compute())
        if sum(map(len, found)) >= _HEAD_ROWS:
            break
    return (np.concatenate if _is_array(X) else pandas.concat)(found)[:_HEAD_ROWS]


class DaskSource(Source):
    """`build` makes a local source from a partition of X, of each other column, and its offset."""

    def __init__(
        self, layout: Layout, build: Callable[..., Source], X: Any, others: Sequence[Any]
    ) -> None:
        self.layout, self._build = layout, build
        self._parts, self._lengths = _paired(narrowed(X, layout.schema), others)

    def count(self) -> int:
        return sum(self._lengths)

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        import dask

        build = self._build  # Workers are sent the function, which must not hold the source.
        level = _mapped(lambda *part: build(*part).reduce(function, size), self._parts)
        while len(level) > 1:
            groups = range(0, len(level), _FAN_IN)
            level = [dask.delayed(add)(*level[start : start + _FAN_IN]) for start in groups]
        with one_blas_thread():  # Without a cluster, Dask's threads share this process's cores.
            total = level[0].compute() if level else None
        if watch:
            watch(self.count())
        return total


def _mapped(function: Callable[..., Any], arguments: Iterable[tuple]) -> list[Any]:
    """Return a lazy call for each tuple. The function is one node of the graph, so is sent once."""
    import dask

    task = dask.delayed(lambda *part: as_worker(function, *part), name=f"imrelm-{uuid.uuid4().hex}")
    return [dask.delayed(operator.call)(task, *part) for part in arguments]


def map_rows(function: Callable[[Any], NDArray], X: Any, empty: NDArray) -> Any:
    """Return a lazy array of `function` on each partition. `empty` is its result for no rows."""
    import dask.array as da

    results = _mapped(function, zip(_partitions(X)))
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(results)
    pairs = zip(results, lengths, strict=True)
    return da.concatenate([da.from_delayed(r, (n, *empty.shape[1:]), meta=empty) for r, n in pairs])


def gathered(function: Callable[[Any], NDArray], X: Any, others: Sequence[Any]) -> list[Any]:
    """Compute `function` on X together with the `others`, so that their rows stay paired."""
    import dask

    paired = _paired(X, others)[0]
    results = _mapped(function, (part[:1] for part in paired))
    parts = [(result, *part[1:-1]) for result, part in zip(results, paired, strict=True)]
    with one_blas_thread():
        columns = zip(*dask.compute(*parts), strict=True)
    return [None if column[0] is None else np.concatenate(column) for column in columns]


def narrowed(X: Any, schema: Schema, spare: Collection[str] = ()) -> Any:
    """Keep only the columns that a model needs of a frame, so that Dask reads no others."""
    if _is_array(X) or not schema.named or schema.channels:  # More columns may be a finer grid.
        return X
    wanted = {name_key(name) for name in schema.names if name not in spare}
    keys = {label: name_key(str(label)) for label in X.columns}
    if not (wanted and wanted < set(keys.values())):  # An error should list all of X's columns.
        return X
    return X[[label for label, key in keys.items() if key in wanted]]


def _paired(X: Any, others: Sequence[Any]) -> tuple[list[tuple], list[int]]:
    """Return each partition of X with the same rows of the `others` and its offset, and lengths."""
    given = [values for values in others if values is not None and not np.isscalar(values)]
    if any(_shuffles(values) != _shuffles(X) for values in given):
        warn(
            "X and y, sample_weight or groups do not come from one run of a Dask merge or shuffle, "
            "whose order of rows changes each time, so their rows may be paired wrongly. Pass "
            "columns of one Dask frame, not arrays made from it, or persist that frame first.",
            "row pairing",
        )
    parts = _partitions(X)
    lengths = _lengths(X, parts)
    firsts = np.cumsum([0, *lengths[:-1]]).tolist()
    paired = zip(parts, *(_aligned(values, lengths) for values in others), firsts, strict=True)
    return [part for part, rows in zip(paired, lengths, strict=True) if rows], lengths


def _aligned(values: Any, lengths: list[int]) -> list[Any]:
    """Cut y, the weights or the groups where X is cut."""
    import dask.array

    if values is None or np.isscalar(values):
        return [values] * len(lengths)
    if not is_dask(values):
        values = dask.array.from_array(np.asarray(values), name=False)
    parts = _partitions(values)
    own = _lengths(values, parts)
    if sum(own) != sum(lengths):
        raise InputError(
            f"Found inconsistent numbers of samples: X has {sum(lengths)} rows, but y, "
            f"sample_weight or groups has {sum(own)}."
        )
    if own == lengths:
        return parts
    edges, cut = np.cumsum([0, *own]), []
    for start, stop in itertools.pairwise(np.cumsum([0, *lengths])):
        first, last = np.searchsorted(edges, start, "right") - 1, np.searchsorted(edges, stop)
        rows = slice(int(start - edges[first]), int(stop - edges[first]))
        cut.append(dask.delayed(_joined)(rows, *parts[first:last]))
    return cut


def _joined(rows: slice, *parts: Any) -> NDArray:
    return (np.asarray(parts[0]) if len(parts) == 1 else np.concatenate(parts))[rows]


def _is_array(values: Any) -> bool:
    """A frame has an attribute for each of its columns, so no attribute can tell."""
    import dask.array

    return isinstance(values, dask.array.Array)


def _shuffles(values: Any) -> set[str]:
    """Name the steps behind `values` that order their rows anew each time they run."""
    keys = values.__dask_graph__() if is_dask(values) else ()
    names = {key[0] for key in keys if isinstance(key, tuple)}
    return {name for name in names if _SHUFFLE.match(str(name))}


def _partitions(values: Any) -> list[Any]:
    if not _is_array(values):
        # Simplifying drops unused columns early, which would give X and y a shuffle each. Full
        # optimising would also repeat the other work that they share.
        values = values if _shuffles(values) else values.simplify()
        return list(values.to_delayed(optimize_graph=False))
    if any(len(chunks) > 1 for chunks in values.chunks[1:]):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(values.to_delayed().ravel())


def _lengths(values: Any, parts: list[Any]) -> list[int]:
    import dask

    if _is_array(values) and not np.isnan(values.shape[0]):
        return list(values.chunks[0])
    return list(dask.compute(*map(dask.delayed(len), parts)))
