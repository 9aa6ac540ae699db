"""A spectrometer's own files, as a table with a row for each. Libraries do the parsing."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError, Remedy, counted, listing, require
from imrelm.reading.options import ReadOptions
from imrelm.reading.text import check_not_foreign
from imrelm.reading.typed import HeldTable

# An OPUS file also holds the spectra that its result was made from. These are in order of choice.
_OPUS_BLOCKS = "a", "logr", "atr", "km", "t", "r", "ra", "e", "sm"
_NUMBERS_LINE = re.compile(rb"^[ \t]*(\d+)[-+\d.,;eE\t ]{2,80}\r?$", re.MULTILINE)
# In JCAMP-DX: a plain value after a difference, a repeat of a plain value, or 10 or more repeats.
_MISREAD = re.compile(r"[%J-Rj-r][\d.S-Zs]* *[-+@A-Ia-i]|[ @A-Ia-i+-][\d.]+[S-Zs]|[S-Zs]\d")


class Scan(NamedTuple):
    x: NDArray
    y: NDArray
    quantity: str


def _opus(brukeropus: Any, path: Path) -> list[Scan]:
    file = brukeropus.read_opus(path)
    # Or an earlier stage of the spectrum would be taken in place of one that is lost.
    if max(block["start"] + block["size"] for block in file.directory.toc) > path.stat().st_size:
        raise ValueError("it is cut short")
    blocks = [getattr(file, key) for key in _OPUS_BLOCKS if key in file.data_keys]
    return [Scan(block.x, block.y, block.label) for block in blocks[:1]]


def _jcamp(jcamp: Any, path: Path) -> list[Scan]:
    # The library trips on comments and on DOS's end mark, and overlooks a label like ##Y_FACTOR.
    text = path.read_text("utf-8-sig", "ignore").partition("\x1a")[0]
    text = re.sub(r"(?m)^[ \t]+|[ \t]*\$\$.*", "", text)
    text = re.sub(r"(?m)^##.*?=", lambda label: re.sub("[-_/ ]", "", label[0]).upper(), text)
    text = re.sub(r"(?m)^[-\d.]+(?=[Ee]\d+$)", r"\g<0> ", text)  # A check value, and no exponent.
    tables = re.findall(r"(?m)^##XY(?:DATA|POINTS)=.*([^#]*)", text)
    if len(tables) != 1:  # Of several that no link block joins, it would give only the last.
        raise ValueError(f"it needs one spectrum as XYDATA or XYPOINTS, but has {len(tables)}")
    if _MISREAD.search(tables[0]):
        raise ValueError("the library misreads its form of compression, so choose none")
    with redirect_stdout(io.StringIO()) as printed:  # It only prints the checks that fail.
        file = jcamp.read(text.splitlines())
    blocks = [block for block in (file, *file.get("children", ())) if len(block["y"])]
    if any("end" not in b or b.get("npoints", len(b["x"])) != len(b["y"]) for b in blocks):
        raise ValueError("it is cut short, or has not as many points as it states")
    if "Y-Check failed" in printed.getvalue():
        raise ValueError("its check values do not agree")
    return [Scan(block["x"], block["y"], str(block.get("yunits", ""))) for block in blocks]


def _spc(spc_io: Any, path: Path) -> list[Scan]:
    file = spc_io.SpcRaw.from_bytes_io(io.BytesIO(path.read_bytes()))
    header = file.main_header
    if not header.ftflgs.TMULTI:  # The scale is then the main header's, which the library ignores.
        file.subs[0].header.subexp = header.fexp
    even = np.linspace(header.ffirst, header.flast, header.fnpts)
    axes = (next(x for x in (s.xarray, file.xarray, even) if x is not None) for s in file.subs)
    return [Scan(x, s.yarray, str(header.fytype)) for x, s in zip(axes, file.subs, strict=True)]


_FORMATS = {
    rb"\n\n\xfe\xfe": ("OPUS", "brukeropus", _opus),
    rb"(?i)(\xef\xbb\xbf)?\s*##(TITLE|JCAMP-?DX) ?=": ("JCAMP-DX", "jcamp", _jcamp),
    rb"[^P]K[\0-\x0f].{3}[\0-\x0f]\0": ("SPC", "spc_io", _spc),  # PK begins a zip archive.
}


def _start(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def scan_format(path: Path) -> tuple[str, str, Any] | None:
    """Return the format's name, its library and its reader, if the file is a scan."""
    start = _start(path, 32) if path.is_file() else b""
    return next((f for mark, f in _FORMATS.items() if re.match(mark, start, re.DOTALL)), None)


def _read(path: Path, name: str) -> Scan:
    mend = "Export it again, or move it away."
    if not (found := scan_format(path)):
        raise InputError(f"{name} is named like the scans beside it, but is none. {mend}")
    kind, module, reader = found
    library = require(module, extra="spectra")
    try:
        scans = reader(library, path)
    except Exception as error:  # The libraries have no error class of their own.
        raise InputError(f"Cannot read {name} as {kind}: {str(error)[:200]}. {mend}") from None
    if len(scans) != 1:
        raise InputError(f"{name} holds {len(scans)} spectra, where one is needed. {mend}")
    x, y = (np.asarray(values, dtype=float) for values in scans[0][:2])
    if not len(x) or not np.isfinite([x, y]).all():
        raise InputError(f"{name} has points that are not numbers. {mend}")
    return Scan(np.sort(x), y[np.argsort(x)], scans[0].quantity.casefold())


def _described(scan: Scan) -> str:
    quantity = f" of {scan.quantity[:40]!r}" if scan.quantity else ""
    return f"{len(scan.x):,} points{quantity} from {scan.x[0]:.8g} to {scan.x[-1]:.8g}"


class ScanTable(HeldTable):
    """The file's name, and a column for each wavelength. `files` has their names in messages."""

    samples: str = "file"

    def __init__(self, files: dict[str, Path], name: str, options: ReadOptions) -> None:
        from imrelm.spectra.channels import snapped  # A CSV file should not wait for SciPy.

        super().__init__(name, options)
        scans = {called: _read(path, called) for called, path in files.items()}
        forms = Counter(map(_described, scans.values()))
        model, usual = max(scans.items(), key=lambda item: forms[_described(item[1])])
        odd = [
            called
            for called, (x, _, quantity) in scans.items()
            if quantity != usual.quantity or not np.array_equal(snapped(x, usual.x), usual.x)
        ]
        if odd:
            raise InputError(
                f"The scans must have one wavelength grid and one quantity, but {odd[0]} has "
                f"{_described(scans[odd[0]])}, and {model} has {_described(usual)}. Export these "
                f"like the others, or move them away: {listing([Path(o).name for o in odd])}."
            )
        channels = [f"{x:.8g}" for x in usual.x]
        names = np.array([Path(called).name for called in files], object)
        values = np.array([scan.y for scan in scans.values()])
        self.hold([self.samples, *channels], [names, *values.T], range(1, len(scans) + 1))
        self.stated = dict.fromkeys(channels, "number")
        self.note(f"Read {counted(len(scans), 'scan')} with {_described(usual)}.")


def refuse_other_scans(folder: Path, paths: Sequence[Path]) -> None:
    """Name the format or the layout, if most of a folder's files are scans that are not read."""
    files = [path for path in paths if path.is_file()]
    suffix = mode([path.suffix for path in files] or [""])
    usual = [path for path in files if path.suffix == suffix]
    if len(usual) < 2:
        return
    pair = usual[len(usual) // 2 - 1 :][:2]  # The first and the last may be something else.
    starts = [_start(path, 2**20) for path in pair]
    if not suffix.lower().endswith(("parquet", "pq", "xlsx")):
        check_not_foreign(str(pair[0]), starts[0])
    # Rows begin with the same run of wavelengths in each file. Numbers from 0 or 1 only count rows.
    one, other = ([int(n) for n in _NUMBERS_LINE.findall(start)] for start in starts)
    run = one[-50:]
    ordered = len(set(run)) >= 8 and sorted(run) in (run, run[::-1])
    if ordered and min(one) > 1 and run == other[-50:]:
        raise InputError(
            f"{folder} seems to hold a text file for each scan, with a row for each wavelength. "
            "That layout is not read. Export the scans as JCAMP-DX.",
            Remedy(command="Or put them side by side in one table, and pass --transposed."),
        )
