"""A table whose columns are all in memory."""

from collections.abc import Collection, Iterator, Sequence

from numpy.typing import NDArray

from imrelm.reading.columns import Chunk, chunk_rows
from imrelm.reading.typed import TypedTable


class HeldTable(TypedTable):
    columns: dict[str, NDArray]
    lines: NDArray

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size = chunk_rows(len(names))
        for at in range(0, len(self.lines), size):
            columns = {name: self.columns[name][at : at + size].copy() for name in names}
            yield Chunk(columns, self.lines[at : at + size], f"{self.name}, row")
