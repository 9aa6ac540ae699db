"""Rows in Dask arrays and frames. The work goes to the partitions, and only sums come back."""

import functools
import itertools
import operator
import re
import sys
import uuid
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Schema
from imrelm.data.checks import as_array
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, warn
from imrelm.linalg.threads import as_worker, one_blas_thread, split
from imrelm.reading.frames import is_frame
from imrelm.sources.source import Layout, OfRows, Source, T, Watch, add

_FAN_IN = 4  # Sums merged by one task. More means fewer tasks, but more sums in memory at once.
_HEAD_ROWS = 10_000  # Fetched to infer the columns' kinds. More would see rarer cells, slowly.
_SHUFFLE = re.compile("diskshuffle|p2pshuffle|hashjoinp2p")


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def computed(value: Any) -> Any:
    return value.compute() if is_dask(value) else value


def warn_of_order(name: str) -> None:
    warn(
        f"The index of {name} is that of X in another order, but rows are paired by position. To "
        f"pair them by index, pass {name}.loc[X.index], or with Dask, columns of one frame.",
        "row pairing",
    )


def head(X: Any) -> Any:
    """Return enough rows of X, in memory, to tell what its columns hold."""
    if _is_array(X) and X.dtype.kind in "biufc":
        return np.zeros((1, *X.shape[1:]), X.dtype)
    if not _is_array(X) and not any(t.kind in "OU" and t != "category" for t in X.dtypes):
        return X._meta_nonempty
    found: list[Any] = []
    for part in _mapped(lambda rows: rows[:_HEAD_ROWS], zip(_partitions(X))):
        found.append(part.compute())
        if sum(map(len, found)) >= _HEAD_ROWS:
            break
    return _joined(slice(_HEAD_ROWS), *found)


class DaskSource(Source):
    """`build` makes a local source from a partition of X, of each other column, and its offset."""

    def __init__(
        self, layout: Layout, build: Callable[..., Source], X: Any, others: Mapping[str, Any]
    ) -> None:
        self.layout, self._build = layout, build
        self._parts, self._lengths = _paired(narrowed(X, layout.schema), others)

    def count(self) -> int:
        return sum(self._lengths)

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        build = self._build  # Workers are sent the function, which must not hold the source.
        level = _mapped(lambda *part: build(*part).reduce(function, size), self._parts)
        while len(level) > 1:
            level = _mapped(add, (level[group] for group in split(len(level), _FAN_IN)))
        with one_blas_thread():  # Without a cluster, Dask's threads share this process's cores.
            total = level[0].compute() if level else None
        if watch:
            watch(self.count())
        return total


def _mapped(function: Callable[..., Any], arguments: Iterable[Iterable[Any]]) -> list[Any]:
    """Return lazy calls. The function is one node of the graph, so it is sent only once."""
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


def gathered(function: Callable[[Any], NDArray], X: Any, others: Mapping[str, Any]) -> list[Any]:
    """Compute `function` on X together with the `others`, so that their rows stay paired."""
    import dask

    paired = _paired(X, others)[0]
    results = _mapped(function, (part[:1] for part in paired))
    places = enumerate(others.items(), 1)
    lazy = {name: [part[i] for part in paired] for i, (name, values) in places if is_dask(values)}
    with one_blas_thread():
        results, found = dask.compute(results, lazy)
    whole = dict(others) | {name: _joined(slice(None), *parts) for name, parts in found.items()}
    return [np.concatenate(results), *whole.values()]


def narrowed(X: Any, schema: Schema, spare: Collection[str] = ()) -> Any:
    """Keep only the columns that a model needs of a frame, so that Dask reads no others."""
    if _is_array(X) or not schema.named or schema.channels:  # More columns may be a finer grid.
        return X
    wanted = {name_key(name) for name in schema.names if name not in spare}
    keys = {label: name_key(str(label)) for label in X.columns}
    if not (wanted and wanted < set(keys.values())):  # An error should list all of X's columns.
        return X
    return X[[label for label, key in keys.items() if key in wanted]]


class _Extent(NamedTuple):
    """A count of rows, and hashes of their index, which compare orders without gathering them."""

    rows: int
    labels: int = 0  # The sum of the labels' hashes, or 0 without an index.
    order: int = 0  # The same, with each multiplied by its position.

    @classmethod
    def of(cls, part: Any) -> "_Extent":
        if not is_pandas(part):
            return cls(len(part))
        hashes = sys.modules["pandas"].util.hash_pandas_object(part.index).to_numpy()
        return cls(len(part), int(hashes.sum()), int(hashes @ np.arange(len(part), dtype="u8")))

    def then(self, other: "_Extent") -> "_Extent":
        order = self.order + other.order + self.rows * other.labels
        return _Extent(self.rows + other.rows, (self.labels + other.labels) % 2**64, order % 2**64)


def _paired(X: Any, others: Mapping[str, Any]) -> tuple[list[tuple], list[int]]:
    """Return each partition of X with the same rows of the `others` and its offset, and lengths."""
    import dask

    given = {"X": X} | {name: v for name, v in others.items() if not (v is None or np.isscalar(v))}
    parts = {name: _partitions(values) for name, values in given.items()}
    # In one computation, so that columns of one frame see the same order of rows.
    [extents] = dask.compute({name: _extents(given[name], parts[name]) for name in given})
    wholes = {name: functools.reduce(_Extent.then, extents[name], _Extent(0)) for name in given}
    _check_pairing(given, wholes)
    lengths = {name: [extent.rows for extent in extents[name]] for name in given}
    own = lengths["X"]
    columns = [
        _aligned(parts[name], lengths[name], own) if name in given else [values] * len(own)
        for name, values in others.items()
    ]
    paired = zip(parts["X"], *columns, np.cumsum([0, *own[:-1]]).tolist(), strict=True)
    return [part for part, rows in zip(paired, own, strict=True) if rows], own


def _check_pairing(given: Mapping[str, Any], wholes: Mapping[str, _Extent]) -> None:
    X, ours = given["X"], wholes["X"]
    for name, theirs in wholes.items():
        if theirs.rows != ours.rows:
            raise InputError(
                f"Found inconsistent numbers of samples: X has {ours.rows} rows, but {name} has "
                f"{theirs.rows}."
            )
    if any(_shuffles(values) != _shuffles(X) for values in given.values()):
        warn(
            "X and y, sample_weight or groups do not come from one run of a Dask merge or shuffle, "
            "whose order of rows changes each time, so their rows may be paired wrongly. Pass "
            "columns of one Dask frame, not arrays made from it, or persist that frame first.",
            "row pairing",
        )
        return
    for name, theirs in wholes.items():
        if theirs.labels == ours.labels and theirs.order != ours.order:
            warn_of_order(name)
        elif ours.labels not in (0, theirs.labels) and not is_dask(given[name]) and _was_sorted(X):
            warn(
                f"Dask's from_pandas has sorted the rows of X by their index, but {name} is paired "
                f"with them by position. Unless {name} is sorted too, pass sort=False there.",
                "row pairing",
            )


def _was_sorted(X: Any) -> bool:
    from dask.dataframe.dask_expr.io import FromPandas

    origins = X.expr.find_operations(FromPandas)
    return any(o.sort and not o.operand("frame").index.is_monotonic_increasing for o in origins)


def _aligned(parts: list[Any], own: list[int], lengths: list[int]) -> list[Any]:
    """Cut the parts of y, the weights or the groups, whose lengths are `own`, where X is cut."""
    if own == lengths:
        return parts
    cuts = itertools.pairwise(np.cumsum([0, *lengths]).tolist())
    if not is_dask(parts[0]):  # A worker is sent only its own rows.
        return [_joined(slice(start, stop), *parts) for start, stop in cuts]
    edges, pieces = np.cumsum([0, *own]).tolist(), []
    for start, stop in cuts:
        first, last = bisect_right(edges, start) - 1, bisect_left(edges, stop)
        pieces.append((slice(start - edges[first], stop - edges[first]), *parts[first:last]))
    return _mapped(_joined, pieces)


def _joined(rows: slice, *parts: Any) -> Any:
    """Return some rows of consecutive parts, with the names and the gaps that they had."""
    if is_pandas(parts[0]):
        return (sys.modules["pandas"].concat(parts) if parts[1:] else parts[0]).iloc[rows]
    return (np.concatenate(list(map(as_array, parts))) if parts[1:] else parts[0])[rows]


def is_pandas(values: Any) -> bool:
    return nw.dependencies.is_pandas_dataframe(values) or nw.dependencies.is_pandas_series(values)


def _is_array(values: Any) -> bool:
    """A frame has an attribute for each of its columns, so no attribute can tell."""
    return "dask.array" in sys.modules and isinstance(values, sys.modules["dask.array"].Array)


def _shuffles(values: Any) -> set[str]:
    """Name the steps behind `values` that order their rows anew each time they run."""
    keys = values.__dask_graph__() if is_dask(values) else ()
    names = {key[0] for key in keys if isinstance(key, tuple)}
    return {name for name in names if _SHUFFLE.match(str(name))}


def _partitions(values: Any) -> list[Any]:
    if not is_dask(values):
        return [values if is_pandas(values) or is_frame(values) else as_array(values)]
    if not _is_array(values):
        # Simplifying drops unused columns early, which would give X and y a shuffle each. Full
        # optimising would also repeat the other work that they share.
        values = values if _shuffles(values) else values.simplify()
        return list(values.to_delayed(optimize_graph=False))
    if any(len(chunks) > 1 for chunks in values.chunks[1:]):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(values.to_delayed().ravel())


def _extents(values: Any, parts: list[Any]) -> list[Any]:
    if not is_dask(values):
        return [_Extent.of(*parts)]
    if _is_array(values) and not np.isnan(values.shape[0]):
        return list(map(_Extent, values.chunks[0]))
    return _mapped(_Extent.of, zip(parts))
