"""Weka's ARFF files, held in memory."""

import re
from itertools import chain, count, takewhile

import numpy as np

from imrelm.errors import InputError
from imrelm.reading.columns import NoRowsError, as_column
from imrelm.reading.held import HeldTable
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import checked_names
from imrelm.reading.text import TextFile

_ATTRIBUTE = re.compile(r"""(?i)@attribute\s+('(?:\\.|[^'])*'|"[^"]*"|[^\s{]+)\s*(.*)""")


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
        types = [kind for _, kind in found["attributes"]]
        self.names = checked_names(self.name, names)
        self.lines = np.arange(len(found["data"])) + 1
        columns = map(as_column, zip(*found["data"], strict=True))
        self.columns = dict(zip(self.names, columns, strict=True))
        levels = (name for name, of in zip(self.names, types, strict=True) if isinstance(of, list))
        self.stated = dict.fromkeys(levels, "category")


def _declaration(line: str, place: int) -> str:
    """Put a header line in the reader's terms. It trips on quoted names, dates and integers."""
    if line.lower().startswith("@relation"):
        return "@relation data"
    if not (parts := _ATTRIBUTE.fullmatch(line)):
        return line
    kind = re.sub(r"(?i)^(integer|real|numeric)\b.*", "numeric", parts[2])
    return f"@attribute {place} {re.sub('(?i)^date.*', 'string', kind)}"
