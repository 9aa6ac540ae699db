"""LIBSVM files, held in memory as a sparse matrix. A feature's name is its number."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from imrelm.data.spelling import Kind
from imrelm.errors import InputError
from imrelm.reading.columns import Chunk, chunk_rows
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import check_width
from imrelm.reading.text import TextFile
from imrelm.reading.typed import TypedTable

_ROW = re.compile(r"([-+.,\de]+(\s+|$))?(qid:\d+\s*)?(\d+:[^\s:,;]+(\s+|$))*", re.IGNORECASE)


def is_libsvm(file: TextFile) -> bool:
    rows = [row for line in file.head[:20] if (row := line.partition("#")[0].strip())]
    # A row of zeros is a bare label, so only its file's name can tell.
    shown = any(":" in row for row in rows) or file.name.endswith((".svm", ".libsvm"))
    return bool(rows) and shown and all(map(_ROW.fullmatch, rows))


class LibsvmTable(TypedTable):
    targets = ("target",)

    def __init__(self, file: TextFile, options: ReadOptions) -> None:
        from sklearn.datasets import load_svmlight_file

        super().__init__(file.name, options)
        with file.bytes() as stream:
            try:  # Left to guess the first number, it would go by the rows at hand.
                self._x, self._y = load_svmlight_file(stream, zero_based=True)
            except (ValueError, OverflowError) as error:
                raise InputError(
                    f"Cannot read {self.name} as LIBSVM: {error}. Each line needs one label (any "
                    "number, for prediction), then index:value pairs in rising order."
                ) from None
        self._from = 0 if (self._x.indices == 0).any() else 1
        check_width(self.name, self._x.shape[1] - self._from)
        self.names = (*map(str, range(self._from, self._x.shape[1])), *self.targets)

    def complete(self, names: Sequence[str], named: bool) -> None:
        features, wanted = self.names[:-1], names
        if not named:  # Matched by position, so it matters where the numbers start.
            wanted = tuple(str(self._from + i) for i in range(len(wanted)))
            if self._from and wanted[-1] not in features:
                self.warn_once(
                    f"Took the features of {self.name} to be numbered from 1, not from 0."
                )
        self.names = (*dict.fromkeys([*features, *filter(str.isdecimal, wanted)]), *self.targets)

    def stated_kind(self, name: str) -> Kind:
        return "number"

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        size, count = chunk_rows(len(self.names)), len(self._y)
        for at in range(0, count, size):
            x, y = self._x[at : at + size].toarray(order="F"), self._y[at : at + size]
            found = {str(i): column for i, column in enumerate(x.T)} | {self.targets[0]: y}
            columns = {name: found[name] if name in found else np.zeros(len(y)) for name in names}
            yield Chunk(columns, np.arange(at, at + len(y)) + 1, f"{self.name}, row")
