"""Row blocks on all cores.

NumPy's elementwise functions use one core, so a thread for each block, with one BLAS thread each,
beats a threaded BLAS. It also stops the BLAS pools of NumPy and SciPy from fighting for the cores.
"""

import functools
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class _Blas:
    """The process's BLAS thread limit, counted so that overlapping fits restore it correctly."""

    lock = threading.Lock()
    users = 0
    cores = 1
    limit: Any = None
    worker = threading.local()


@functools.cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Only libraries that are loaded can be found.

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Limit BLAS to one thread, and give the number of threads that the user had allowed it."""
    with _Blas.lock:
        if not _Blas.users:
            allowed = [library.num_threads for library in _libraries().lib_controllers]
            _Blas.cores = min(allowed, default=1)
            _Blas.limit = _libraries().limit(limits=1)
        _Blas.users += 1
    try:
        yield 1 if getattr(_Blas.worker, "busy", False) else _Blas.cores
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limit.restore_original_limits()


def as_worker(function: Callable[..., R], *arguments: Any) -> R:
    """Call `function` as one of several parallel tasks, so that it starts no threads itself."""
    before = getattr(_Blas.worker, "busy", False)
    _Blas.worker.busy = True
    try:
        return function(*arguments)
    finally:
        _Blas.worker.busy = before


def map_blocks(function: Callable[[T], R], blocks: Iterable[T]) -> Iterator[R]:
    """Apply `function` to the blocks in threads. Results keep their order, so sums repeat."""
    blocks = iter(blocks)
    first = list(itertools.islice(blocks, 2))
    if len(first) < 2:
        yield from map(function, first)
        return
    with one_blas_thread() as cores, ThreadPoolExecutor(cores) as pool:
        blocks = itertools.chain(first, blocks)
        yield from map(function, blocks) if cores == 1 else map_ahead(pool, function, blocks, cores)


def map_ahead(
    pool: Executor, function: Callable[[T], R], blocks: Iterable[T], workers: int
) -> Iterator[R]:
    """Like `pool.map`, but read only far enough ahead to keep the workers busy."""
    pending: deque[Future[R]] = deque()
    try:
        for block in blocks:
            pending.append(pool.submit(as_worker, function, block))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def split(rows: int, most: int) -> list[slice]:
    """Cut rows into equal blocks of at most `most`. Several come in pairs, to share out evenly."""
    count = -(-rows // most)
    if count > 1:
        count = min(rows, count + count % 2)
    return [slice(rows * i // count, rows * (i + 1) // count) for i in range(count)]


def block_rows(width: int, most: int = 8192) -> int:
    """Return how many rows of `width` numbers make a block of up to 32 MB.

    glibc reuses the memory of such a block, but has the kernel map and clear a larger one afresh.
    """
    return max(128, min(most, 4_000_000 // max(width, 1)))
