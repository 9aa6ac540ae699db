"""A file whose blocks are read here and worked on by a running Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from imrelm.data.cells import Rows
from imrelm.errors import InputError, require
from imrelm.linalg.threads import map_ahead
from imrelm.sources.source import HeldRows, LocalSource, OfRows, Source, T, Watch, total

_WAIT_SECONDS = 30  # Long enough for workers to start, short enough not to look like a hang.


@contextmanager
def on_cluster(source: Source, address: str | None) -> Iterator[Source]:
    if address is None:
        yield source
        return
    assert isinstance(source, LocalSource)
    distributed = require("distributed", extra="dask")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_SECONDS)
        except TimeoutError:
            raise InputError(f"The cluster at {address} has no workers. Start one.") from None
        yield _ClusterSource(source, client)


class _ClusterSource(Source):
    def __init__(self, source: LocalSource, client: Any) -> None:
        self.source, self.client, self.layout = source, client, source.layout

    def places(self, index: NDArray) -> list[str]:
        return self.source.places(index)

    def reduce(self, function: OfRows[T], size: int, watch: Watch | None = None) -> T | None:
        layout = self.layout

        def of_block(rows: Rows) -> tuple[int, T | None]:
            return len(rows), HeldRows(layout, rows).reduce(function, size)

        pool, threads = self.client.get_executor(pure=False), sum(self.client.nthreads().values())
        return total(map_ahead(pool, of_block, self.source.read(), max(threads, 1)), watch)
