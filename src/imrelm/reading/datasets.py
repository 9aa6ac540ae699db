"""Data sets that scikit-learn reads into memory: ARFF files, LIBSVM files, and its own."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count, takewhile

import numpy as np

from imrelm.data.spelling import Kind
from imrelm.errors import InputError
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import Chunk, NoRowsError, as_column, check_width, chunk_rows
from imrelm.reading.text import TextFile
from imrelm.reading.typed import HeldTable, TypedTable

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('(?:\\.|[^'])*'|"[^"]*"|[^\s{]+)\s*(.*)""")
_LIBSVM_ROW = re.compile(r"(?i)([-+.,\de]+(\s+|$))?(qid:\d+\s*)?(\d+:[^\s:,;]+(\s+|$))*")
_DEMOS = ("breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine")


def is_arff(file: TextFile) -> bool:
    with file.lines() as lines:
        first = next((line for line in map(str.strip, lines) if line and line[0] != "%"), "")
    return first.lower().startswith("@relation")


class ArffTable(HeldTable):
    def __init__(self, file: TextFile, options: ReadOptions) -> None:
        # The reader behind fetch_openml. SciPy's refuses strings, sparse rows and accents.
        from sklearn.externals import _arff

        super().__init__(file.name, options)
        with file.lines() as lines:
            starts = (line.strip() for line in lines)
            header = list(takewhile(lambda line: not line.lower().startswith("@data"), starts))
            try:
                found = _arff.load(chain(map(_declaration, header, count()), ["@data"], lines))
            except _arff.ArffException as error:
                reason = error.message.replace("%d", str(error.line))  # str() trips on a "%".
                raise InputError(f"Cannot read {self.name} as ARFF: {reason}") from None
        if not found["data"]:
            raise NoRowsError(f"There are no rows in {self.name}.")
        names = [parts[1].strip("'\"") for parts in map(_ATTRIBUTE.fullmatch, header) if parts]
        rows = found["data"]
        self.hold(names, map(as_column, zip(*rows, strict=True)), range(1, len(rows) + 1))
        for name, (_, kind) in zip(self.names, found["attributes"], strict=True):
            if isinstance(kind, list):  # Of its levels.
                self.stated[name] = "category"


def _declaration(line: str, place: int) -> str:
    """Put a header line in the reader's terms. It trips on quoted names, dates and integers."""
    if line.lower().startswith("@relation"):
        return "@relation data"
    if not (parts := _ATTRIBUTE.fullmatch(line)):
        return line
    kind = re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", parts[2])
    return f"@attribute {place} {re.sub('(?i)^date.*', 'string', kind)}"


def is_libsvm(file: TextFile) -> bool:
    rows = [row for line in file.head[:20] if (row := line.partition("#")[0].strip())]
    # A row of zeros is a bare label, so only its file's name can tell.
    shown = any(":" in row for row in rows) or file.name.endswith((".svm", ".libsvm"))
    return bool(rows) and shown and all(map(_LIBSVM_ROW.fullmatch, rows))


class LibsvmTable(TypedTable):
    """A sparse matrix, in which a feature's name is its number."""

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


class DemoTable(HeldTable):
    """demo:NAME is a whole set, demo:NAME:test every fourth row and demo:NAME:train the rest."""

    def __init__(self, data: str) -> None:
        super().__init__(data, ReadOptions())
        name, _, part = data.removeprefix("demo:").partition(":")
        if name not in _DEMOS or part not in ("", "train", "test"):
            raise InputError(
                f"There is no {data}. The demos are {', '.join(_DEMOS)}, each also with :train or "
                ":test after its name."
            )
        from sklearn import datasets

        bunch = getattr(datasets, f"load_{name}")()
        y = bunch.target
        self.targets = list(bunch.target_names) if y.ndim == 2 else ["target"]
        if y.ndim == 1 and "target_names" in bunch:
            y = np.array([str(label) for label in bunch.target_names], dtype=object)[y]
        lines = np.arange(1, len(y) + 1)
        lines = lines[(lines % 4 == 0) == (part == "test")] if part else lines
        columns = (column[lines - 1] for column in (*bunch.data.T, *y.reshape(len(y), -1).T))
        self.hold([*map(str, bunch.feature_names), *self.targets], columns, lines)
