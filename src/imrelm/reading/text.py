"""A text file, compressed or not, and the other formats that must not be taken for one."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from imrelm.errors import InputError

_HEAD_LINES = 100
# A byte-order mark states its file's encoding, while a flag may be meant for another file.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
# A zip that is encrypted, or packed in an unknown way, gives a RuntimeError.
_FAULTS = OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile

_PANDAS = "In Python, pandas.{}.to_csv('data.csv', index=False) converts it."
_ARRAY = "In Python, load its matrix with {}, then write it with numpy.savetxt(..., delimiter=',')."
_EXPORT = "Export it as CSV."
_JCAMP = "Export it as JCAMP-DX."
# Formats that are not read, each known by its first bytes, with the way to convert it.
_FOREIGN = {
    rb"MATLAB \d": ("a MATLAB", _ARRAY.format("scipy.io.loadmat (h5py for version 7.3)")),
    rb"\x93NUMPY": ("a NumPy", _ARRAY.format("numpy.load")),
    rb"(.{512})?\x89HDF": ("an HDF5", _ARRAY.format("h5py or pandas.read_hdf")),
    rb"CDF[\x01\x02\x05]": ("a NetCDF", "Convert it with xarray's to_dataframe().to_csv()."),
    rb"ARROW1\0|FEA1[\0-\x08]": ("a Feather (Arrow)", _PANDAS.format("read_feather(FILE)")),
    rb"\xff{4}..\0\0": ("an Arrow stream", "Read it with pyarrow.ipc, and save it as Parquet."),
    rb"ORC[\0-\x1f]": ("an ORC", _PANDAS.format("read_orc(FILE)")),
    rb"\$FL[23]@": ("an SPSS", _PANDAS.format("read_spss(FILE)")),
    rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0": ("a Stata", _PANDAS.format("read_stata(FILE)")),
    rb"\0{12}\xc2\xea\x81|HEADER RECORD\*": ("a SAS", _PANDAS.format("read_sas(FILE)")),
    rb"\x80[\x02-\x05]": ("a pickle", "If you trust it, load it in Python and save it as CSV."),
    rb"RD[AX]\d\n|X\n\0\0\0": ("an R data", "In R, load it and call write.csv."),
    rb"SQLite format 3": ("an SQLite", "Export its table as CSV."),
    rb"TDSm.\0": ("a LabVIEW TDMS", _EXPORT),
    rb'"TOB[123]",': ("a Campbell binary", "Convert it to TOA5 with CardConvert."),
    rb".M.[\0\xff]\0": ("an old SPC", _JCAMP),
    rb"Spectral (Data|Exte) File": ("an OMNIC", _JCAMP),
    rb"PEPE2D": ("a PerkinElmer", _JCAMP),
    rb"##TITLE=|\n\n\xfe\xfe": ("a packed JCAMP-DX or OPUS", "Unpack it first."),
    rb"%PDF-": ("a PDF", "Export the table as CSV from its source."),
    rb"(?i:(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table))": ("an XML or HTML", _EXPORT),
    rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])': (
        "a JSON",
        _PANDAS.format("read_json(FILE)") + " JSON Lines needs lines=True.",
    ),
    rb"\x28\xb5\x2f\xfd": ("a Zstandard", "Unpack it first, with unzstd."),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": ("an archive", "Unpack it first."),
    rb"PAR1[\0-\x1f]|PK\x03\x04|\xd0\xcf\x11\xe0": ("a doubly packed", "Unpack it first."),
}


def zip_members(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name]


def _unzip(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        return archive.open(zip_members(path)[0])


_OPENERS = {b"\x1f\x8b": gzip.open, b"BZh.1AY": bz2.open, b"\xfd7zXZ": lzma.open, b"PK\3\4": _unzip}


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str | None, start: bytes) -> None:
        self.name, self._path, self._encoding = name, path, encoding or "utf-8"
        self._opener: Any = next((f for mark, f in _OPENERS.items() if re.match(mark, start)), open)
        with self.bytes() as file:
            check_not_foreign(name, start := file.read(1024))
        self._encoding = next((e for mark, e in _MARKS if start.startswith(mark)), self._encoding)
        with self.lines() as lines:
            self.head = list(islice(lines, _HEAD_LINES))
            if "\0" in self.head[0]:  # UTF-16 without a byte-order mark decodes, as nonsense.
                raise UnicodeError

    @contextmanager
    def bytes(self) -> Iterator[Any]:
        try:
            with self._opener(self._path, "rb") as file:
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.name} is not {self._encoding} text. Name its encoding with --encoding, "
                "such as utf-8, cp1252 or utf-16."
            ) from None
        except _FAULTS as error:
            raise InputError(f"Cannot read {self.name}: {error}.") from None

    @contextmanager
    def lines(self) -> Iterator[Iterator[str]]:
        with self.bytes() as raw, io.TextIOWrapper(raw, self._encoding) as file:
            yield chain([file.readline().removeprefix("\ufeff")], file)


def check_not_foreign(name: str, start: bytes) -> None:
    for signature, (kind, way) in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{name} is {kind} file, which is not read. {way}")
