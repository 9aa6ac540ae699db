"""Several files with the same columns, read as one table."""

from collections.abc import Collection, Iterator, Sequence

from imrelm.errors import InputError
from imrelm.features.spelling import Kind
from imrelm.reading.columns import Chunk
from imrelm.reading.options import ReadOptions
from imrelm.reading.typed import TypedTable


class FolderTable(TypedTable):
    def __init__(self, parts: Sequence[TypedTable], name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._parts, self.names = parts, parts[0].names
        for part in parts:
            for column in self.names:
                part.find(column)
            for column in part.names:
                parts[0].find(column)
            for note in part.notes:
                self.note(note)
            if part.usual_mark is None:
                self.usual_mark = None
            for kind, choice in part.conventions.items():
                if self.conventions.setdefault(kind, choice) != choice:
                    raise InputError(f"{part.name} has another decimal mark than earlier files.")
            part.notes, part.conventions = self.notes, self.conventions

    def stated_kind(self, name: str) -> Kind | None:
        kinds = {part.stated_kind(part.find(name)) for part in self._parts}
        return kinds.pop() if len(kinds) == 1 else None

    def chunks(self, names: Sequence[str], exact: Collection[str]) -> Iterator[Chunk]:
        for part in self._parts:
            own = {name: part.find(name) for name in names}
            for chunk in part.chunks(list(own.values()), {own[name] for name in exact}):
                columns = {name: chunk.columns[own[name]] for name in names}
                yield Chunk(columns, chunk.lines, chunk.origin)
