"""One sheet of a workbook, held in memory."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from imrelm.data.spelling import Kind, name_key
from imrelm.errors import InputError, listing
from imrelm.reading.header import HEAD_ROWS, Row, find_header, without_footer
from imrelm.reading.notation import CLUES, readings
from imrelm.reading.options import ReadOptions
from imrelm.reading.table import as_column
from imrelm.reading.typed import HeldTable

_BOOK = "xl/workbook.xml"
_FORMULA = re.compile(rb"[<:]f[ >/]")


class WorkbookTable(HeldTable):
    def __init__(self, path: Path, name: str, options: ReadOptions, expected: Sequence[str]):
        super().__init__(name, options)
        try:
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
                title = self._choose_sheet(book, expected)
                rows = list(_rows(book, title)) if title else []
            cells = _uncalculated(path, title) if title else []
        except (CalamineError, OSError, OverflowError, ElementTree.ParseError) as error:
            raise InputError(f"Cannot read {name} as a workbook: {error}.") from None
        if cells:
            self.warn_once(
                f"In {name}, formulas such as {listing(cells)} have no stored results, so they "
                "are read as gaps or zeros. Recalculate the workbook in a spreadsheet and save "
                "it, or write values in place of the formulas.",
                "formulas",
            )
        header = find_header(self, rows[:HEAD_ROWS], expected)
        rows = without_footer(self, [row for row in rows if row.line >= header.first_line])
        columns = (
            as_column([None if row.cells[i] == "" else row.cells[i] for row in rows])
            for i in header.positions.values()
        )
        self.hold([*header.positions], columns, [row.line for row in rows])
        for column, i in header.positions.items():
            if self.columns[column].dtype == object and _half_converted([r.cells[i] for r in rows]):
                self.warn_once(
                    f"In {name}, {column!r} is partly stored values and partly text. A spreadsheet "
                    "leaves that when it opens another country's file, and swaps day and month or "
                    "drops the decimal mark in the rest. If so, give the original file instead.",
                    "changed notation",
                    column,
                )

    def _choose_sheet(self, book: CalamineWorkbook, expected: Sequence[str]) -> str | None:
        """Name the sheet asked for, or else the first with the most of the expected names."""
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        titles = [sheet.name for sheet in sheets]
        if (wanted := self.options.sheet) is not None:
            keys = {str(i): title for i, title in enumerate(titles, 1)}
            keys |= {name_key(title): title for title in titles}
            if name_key(str(wanted)) not in keys:
                raise InputError(
                    f"{self.name} has no sheet {wanted!r}. Give --sheet one of {listing(titles)}."
                )
            return keys[name_key(str(wanted))]

        visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        if len(visible) <= 1:
            return visible[0] if visible else None
        heads = {title: list(islice(_rows(book, title), HEAD_ROWS)) for title in visible}
        wanted_keys = set(map(name_key, expected))

        def score(title: str) -> tuple[int, bool]:
            rows = [set(map(name_key, row.texts())) - {""} for row in heads[title]]
            found = max((len(row & wanted_keys) for row in rows), default=0)
            return found, sum(len(row) > 1 for row in rows) > 1

        best = max((title for title in visible if heads[title]), key=score, default=visible[0])
        if sum(map(bool, heads.values())) > 1:
            self.note(f"Read sheet {best!r} of {self.name}. Choose another with --sheet.")
        return best


def _rows(book: CalamineWorkbook, title: str) -> Iterator[Row]:
    sheet = book.get_sheet_by_name(title)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=True)
    top, left = sheet.start or (0, 0)
    # A cell that is merged down several rows holds for each of them.
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if first >= top and 0 <= column - left < sheet.width:
            for cells in grid[first - top + 1 : last - top + 1]:
                cells[column - left] = grid[first - top][column - left]
    for line, cells in enumerate(grid, top + 1):
        if any(not isinstance(cell, str) or cell.strip() for cell in cells):
            yield Row(line, cells)


def _half_converted(cells: Sequence[Any]) -> bool:
    """Tell whether the stored cells are just those that the other convention could read too."""
    distinct = set(cells)
    days = [cell.day for cell in distinct if isinstance(cell, date)]
    numbers = [cell for cell in distinct if type(cell) in (int, float)]
    swapped = bool(days) and max(days) <= 12
    grouped = any(abs(x) >= 1000 for x in numbers) and not any(x % 1 for x in numbers)
    kind: Kind = "date" if swapped else "number"
    texts = (cell.strip() for cell in distinct if isinstance(cell, str) and CLUES[kind](cell))
    return (swapped or grouped) and any(len(readings(text, kind)) == 1 for text in texts)


def _uncalculated(path: Path, title: str) -> list[str]:
    """Return each column's first formula that no spreadsheet has calculated, like "C2".

    Only a formula's stored result can be read. Libraries do not calculate: openpyxl stores
    nothing, and XlsxWriter stores 0 and asks for a calculation on opening.
    """
    if not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        if _BOOK not in archive.namelist():
            return []
        book = ElementTree.fromstring(archive.read(_BOOK))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == title)
        key = next(value for name, value in sheet.items() if name.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        member = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
        xml = archive.read({name.lower(): name for name in archive.namelist()}[member.lower()])
    if not _FORMULA.search(xml):  # Parsing takes far longer.
        return []
    asks = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
    empty, zero = dict[str, str](), dict[str, str]()
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.rpartition("}")[2] == "row":
            for cell in (cell for cell in row if cell.find("{*}f") is not None):
                value, place = cell.findtext("{*}v"), cell.get("r", "?")
                # A formula may well give an empty text.
                if value is None or not (value or cell.get("t") == "str"):
                    empty.setdefault(place.rstrip("0123456789"), place)
                elif value == "0":
                    zero.setdefault(place.rstrip("0123456789"), place)
                else:
                    asks = False  # Something has calculated this sheet, so its zeros are real.
            row.clear()
    return list((zero | empty if asks else empty).values())
