"""Formats that are not read, each known by its first bytes, with the way to convert it."""

import re

from imrelm.errors import InputError

_PANDAS = "In Python, pandas.{}.to_csv('data.csv', index=False) converts it."
_ARRAY = "In Python, load its matrix with {}, then write it with numpy.savetxt(..., delimiter=',')."
_EXPORT = "Export it as CSV."
_JCAMP = "Export it as JCAMP-DX."
_FORMATS = {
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


def check_not_foreign(name: str, start: bytes) -> None:
    for signature, (kind, way) in _FORMATS.items():
        if re.match(signature, start, re.DOTALL):
            raise InputError(f"{name} is {kind} file, which is not read. {way}")
