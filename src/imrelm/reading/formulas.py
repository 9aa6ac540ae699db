"""Finds the formulas in an .xlsx sheet that no spreadsheet has calculated.

A workbook stores each formula's last result, and that is all that can be read. Libraries do not
calculate: openpyxl stores nothing, and XlsxWriter stores 0 and asks for a calculation on opening.
"""

import io
import posixpath
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

_BOOK = "xl/workbook.xml"
_FORMULA = re.compile(rb"[<:]f[ >/]")


def uncalculated(path: Path, title: str) -> list[str]:
    """Return the first such cell in each column, like "C2"."""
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
