"""A table whose columns are made from another's."""

from imrelm.reading.typed import TypedTable


class DerivedTable(TypedTable):
    """It is written as its source is, and shares the source's notes."""

    def __init__(self, source: TypedTable) -> None:
        super().__init__(source.name, source.options)
        self.source, self.notes, self.nested = source, source.notes, source.nested
        self.sep, self.usual_mark = source.sep, source.usual_mark
        self.conventions, self.trained = source.conventions, source.trained
