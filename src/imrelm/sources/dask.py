"""Rows in Dask arrays and frames. The work goes to the partitions, and only sums come back."""

import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.features.cells import Rows
from imrelm.linalg.threads import as_worker, one_blas_thread
from imrelm.sources.source import Layout, Source, Watch, add

T = TypeVar("T")

_FAN_IN = 4
_HEAD_ROWS = 10_000


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def head(X: Any) -> Any:
    """Return enough rows of X, in memory, to tell what its columns hold."""
    if hasattr(X, "chunks"):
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
    return (np.concatenate if hasattr(X, "chunks") else pandas.concat)(found)[:_HEAD_ROWS]


class DaskSource(Source):
    """`build` makes a local source from a partition of X, of each other column, and its offset."""

    def __init__(
        self, layout: Layout, build: Callable[..., Source], X: Any, others: Sequence[Any]
    ) -> None:
        self.layout, self._build, self._lengths = layout, build, _lengths(X)
        columns = [_partitions(X), *(self._aligned(other) for other in others)]
        firsts = np.cumsum([0, *self._lengths[:-1]]).tolist()
        parts = zip(*columns, firsts, strict=True)
        self._parts = [part for part, rows in zip(parts, self._lengths, strict=True) if rows]

    def _aligned(self, values: Any) -> list[Any]:
        """Cut y, the weights or the groups where X is cut."""
        import dask.array

        if values is None or np.isscalar(values):
            return [values] * len(self._lengths)
        if not is_dask(values):
            values = dask.array.from_array(np.asarray(values), name=False)
        lengths = _lengths(values)
        if sum(lengths) != self.count():
            raise InputError(
                f"Found inconsistent numbers of samples: X has {self.count()} rows, but y, "
                f"sample_weight or groups has {sum(lengths)}."
            )
        if lengths == self._lengths:
            return _partitions(values)
        if hasattr(values, "chunks"):
            values = values.compute_chunk_sizes() if np.isnan(values.shape[0]) else values
        else:
            values = values.to_dask_array(lengths=lengths)
        ends = np.cumsum(self._lengths).tolist()
        return [values[end - rows : end] for end, rows in zip(ends, self._lengths, strict=True)]

    def count(self) -> int:
        return sum(self._lengths)

    def reduce(
        self, function: Callable[[Rows], T | None], size: int, watch: Watch | None = None
    ) -> T | None:
        import dask

        build = self._build

        def of_part(*part: Any) -> T | None:
            return as_worker(build(*part).reduce, function, size)

        task = dask.delayed(of_part, name=f"imrelm-{uuid.uuid4().hex}", traverse=False)
        level = [dask.delayed(_call)(task, *part) for part in self._parts]
        while len(level) > 1:
            groups = range(0, len(level), _FAN_IN)
            level = [dask.delayed(add)(*level[start : start + _FAN_IN]) for start in groups]
        with one_blas_thread():  # Without a cluster, Dask's threads share this process's cores.
            total = level[0].compute() if level else None
        if watch:
            watch(self.count())
        return total


def _call(function: Callable[..., T], *arguments: Any) -> T:
    return function(*arguments)


def map_rows(function: Callable[[Any], NDArray], X: Any, empty: NDArray) -> Any:
    """Return a lazy array of `function` on each partition. `empty` is its result for no rows."""
    import dask
    import dask.array

    parts = _partitions(X)
    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(parts)
    task = dask.delayed(lambda part: as_worker(function, part), name=f"imrelm-{uuid.uuid4().hex}")
    return dask.array.concatenate(
        [
            dask.array.from_delayed(
                dask.delayed(_call)(task, part), (rows, *empty.shape[1:]), meta=empty
            )
            for part, rows in zip(parts, lengths, strict=True)
        ]
    )


def _partitions(values: Any) -> list[Any]:
    if not hasattr(values, "chunks"):
        return list(values.to_delayed(optimize_graph=False))
    if any(len(chunks) > 1 for chunks in values.chunks[1:]):
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    return list(values.to_delayed().ravel())


def _lengths(values: Any) -> list[int]:
    import dask

    if hasattr(values, "chunks") and not np.isnan(values.shape[0]):
        return list(values.chunks[0])
    return list(dask.compute(*map(dask.delayed(len), _partitions(values))))
