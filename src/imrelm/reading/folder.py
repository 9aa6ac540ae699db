"""Several files with the same columns, read as one table."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from imrelm.errors import InputError
from imrelm.reading.columns import Chunk
from imrelm.reading.options import ReadOptions
from imrelm.reading.typed import TypedTable

_KINDS = (".csv", ".tsv", ".parquet", ".pq", ".arff", ".libsvm", ".svm")
_SUFFIXES = tuple(kind + packing for kind in _KINDS for packing in ("", ".gz", ".bz2", ".xz"))


def entries(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yield what a folder and its `key=value` subfolders hold, and whether each is read."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "_")):  # Markers and checksums of the tool that wrote it.
            continue
        if path.is_dir() and "=" in path.name:
            yield from entries(path)
        else:
            yield path, path.is_file() and path.name.lower().endswith(_SUFFIXES)


class FolderTable(TypedTable):
    def __init__(self, files: Mapping[Path, TypedTable], folder: Path, options: ReadOptions):
        super().__init__(str(folder), options)
        self._parts = [(part, _partition(path, folder, part)) for path, part in files.items()]
        first, keys = self._parts[0]
        self.sep, self.nested, self.targets = first.sep, first.nested, first.targets
        self.names, self.samples = (*first.names, *keys), first.samples
        if self.targets:  # In LIBSVM, each file may leave out other features.
            features = {name for part in files.values() for name in part.names[:-1]}
            self.complete(sorted(features, key=int), named=True)
        for part, own in self._parts:
            if own.keys() != keys.keys():
                raise InputError(
                    f"{part.name} and {first.name} are not in subfolders with the same keys. "
                    "Move one of them, or give a single subfolder."
                )
            for one, other in (part, first), (first, part):
                one.expect(other.names)
                for name in other.names:
                    one.find(name)
            self.notes += [note for note in part.notes if note not in self.notes]
            self.usual_mark = self.usual_mark and part.usual_mark
            self.trained = {k: v for k, v in self.trained.items() if k in part.trained}
            part.notes, part.conventions = self.notes, self.conventions
        for name in first.names:
            kinds = {part.stated_kind(part.find(name)) for part in files.values()}
            if len(kinds) == 1 and (kind := kinds.pop()):
                self.stated[name] = kind

    def complete(self, names: Sequence[str], named: bool) -> None:
        for part, _ in self._parts:
            part.complete(names, named)
        self.names = (*self._parts[0][0].names, *self._parts[0][1])

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        for part, keys in self._parts:
            own = {name: part.find(name) for name in names if name not in keys}
            wanted = list(own.values()) or part.names[:1]
            for chunk in part.chunks(wanted, {own[name] for name in exact if name in own}):
                columns = {name: chunk.columns[own[name]] for name in own}
                for name in keys.keys() & set(names):
                    columns[name] = np.full(len(chunk.lines), keys[name], dtype=object)
                yield Chunk(columns, chunk.lines, chunk.origin, [*map(self.find, chunk.zoned)])
        # A decimal comma in one file would turn another's 1.250 into thousands.
        mixed = {",", ";"} <= {part.sep for part, _ in self._parts}
        if mixed and self.conventions.get("number") == "," and not self.options.decimal:
            raise InputError(
                f"Some files in {self.name} have commas between cells, and others semicolons and "
                "decimal commas. Write them all one way, or if all have decimal commas, pass "
                '--decimal ",".'
            )


def _partition(path: Path, folder: Path, table: TypedTable) -> dict[str, str]:
    """Return the columns that are only in the names of a file's subfolders."""
    steps = (step.partition("=") for step in path.relative_to(folder).parts[:-1])
    keys = {unquote(key): unquote(value) for key, _, value in steps if key not in table.names}
    return {key: value.replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in keys.items()}
