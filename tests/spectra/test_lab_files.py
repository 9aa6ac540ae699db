"""A calibration from the files that a lab has: scans, a table of references, samples in columns."""

import io
import struct
import sys
from pathlib import Path

import jcamp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from imrelm import RELMRegressor, load
from imrelm.errors import InputError
from imrelm.reading.files import open_table
from imrelm.reading.options import ReadOptions

GRID = np.linspace(1001.01532, 1074.3, 20)
SMALL = "--target fat --spectra auto --method relm --n-hidden 9 --out m.imrelm"
JOINED = f"{SMALL} --lab lab.csv --on sample"
RNG = np.random.default_rng(0)
FAT = RNG.uniform(1, 2, 12).round(3)
X = FAT[:, None] * np.sin(np.linspace(0, 3, 20)) + RNG.normal(0, 0.03, (12, 20))
X = X.round(4)
NAMES = [f"S{i}" for i in range(12)]
WHOLE = pd.DataFrame(X, columns=[f"{w:.8g}" for w in GRID]).assign(fat=FAT)
SPECTRA = WHOLE.drop(columns="fat").set_axis(pd.Index(NAMES, name="sample"))
LAB = pd.DataFrame({"sample": NAMES, "fat": FAT})


def write_jcamp(path, x, y, units="ABSORBANCE"):
    jcamp.writefile(path, {"title": "a scan", "yunits": units, "x": x, "y": y})


def write_opus(path, x, y):
    """A header, a directory, and the sample's single channel and absorbance, each with its axis."""
    axis = struct.pack("<4s2hi", b"NPT", 0, 2, len(x))
    for key, value in (b"FXV", x[-1]), (b"LXV", x[0]), (b"CSF", 1.0):
        axis += struct.pack("<4s2hd", key, 1, 4, value)
    blocks = {}
    for code, values in (0x407, np.exp(-y)), (0x100F, y):
        blocks |= {code + 0x10: axis, code: values[::-1].astype("<f4").tobytes()}
    start, directory = 24 + 12 * len(blocks), b""
    for code, block in blocks.items():
        directory += struct.pack("<3i", code, len(block) // 4, start)
        start += len(block)
    header = struct.pack("<4sd3i", b"\n\n\xfe\xfe", 920622.0, 24, len(blocks), len(blocks))
    Path(path).write_bytes(header + directory + b"".join(blocks.values()))


def write_spc(path, x, y, quantity=2):
    """Whole numbers, whose scale is in the main header, and differs between files."""
    power = int(np.log2(y.max())) + 2
    header = struct.pack("<3BbI2dIxB", 0, 0x4B, 0, power, len(x), x[0], x[-1], 1, quantity)
    values = (y * 2.0 ** (32 - power)).astype("<i4")
    Path(path).write_bytes(header.ljust(512 + 32, b"\0") + values.tobytes())


def folder(write, suffix, rows=12):
    Path("scans").mkdir(exist_ok=True)
    for name, y in zip(NAMES[:rows], X, strict=False):
        write(f"scans/{name}{suffix}", GRID, y)
    LAB.to_csv("lab.csv", index=False)


def predicted(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def one_table(imrelm, table=WHOLE, flags=""):
    """Return the description of a fit on one plain table, and that model's predictions."""
    table.to_csv("whole.csv", index=False)
    fitted = imrelm(f"fit whole.csv {SMALL} --json {flags}").json
    return fitted, predicted(imrelm("predict m.imrelm whole.csv")).fat


@pytest.mark.parametrize(
    ("write", "suffix"), [(write_opus, ".0"), (write_jcamp, ".DX"), (write_spc, ".spc")]
)
def test_a_folder_of_scans_is_a_table(imrelm, write, suffix):
    folder(write, suffix)
    LAB.to_csv("scans/references.csv")
    table = open_table("scans", ReadOptions())
    order = np.argsort(NAMES)
    assert table.names == ("file", *SPECTRA)
    assert_allclose(np.transpose([table.columns[c] for c in SPECTRA]), X[order], atol=1e-6)

    expected = one_table(imrelm, WHOLE.iloc[order])[1]
    assert "not a scan in scans: 'references.csv'" in imrelm(f"fit scans {JOINED}").err
    found = predicted(imrelm("predict m.imrelm scans"))
    assert list(found.file) == [NAMES[i] + suffix for i in order]
    assert_allclose(found.fat, expected, rtol=1e-4)
    assert_allclose(predicted(imrelm(f"predict m.imrelm scans/S0{suffix}")).fat, found.fat[0])
    assert "replace an input" in imrelm(f"predict m.imrelm scans --out scans/S0{suffix}").err


def test_joining_by_name_equals_one_table(imrelm):
    fitted, expected = one_table(imrelm)
    spelt = [f" s {i}.spc" if i % 2 else f"S{i}" for i in range(12)] + ["blank"]
    SPECTRA.iloc[[*range(12), 0]].set_axis(pd.Index(spelt, name="Sample")).to_csv("x.csv")
    lab = pd.concat([LAB, LAB[:1], pd.DataFrame({"sample": ["lost"], "fat": [9.5]})])
    lab[::-1].assign(ash=0.5).to_csv("lab.csv", sep=";", decimal=",", index=False)
    plain = imrelm("evaluate m.imrelm x.csv --lab lab.csv --on sample --json").json
    result = imrelm(f"fit x.csv {JOINED} --json")
    assert result.json["error"] == pytest.approx(fitted["error"])
    assert "1 name in x.csv: 'blank'" in result.err and "1 name in lab.csv: 'lost'" in result.err
    found = predicted(imrelm("predict m.imrelm x.csv"))
    assert list(found) == ["Sample", "fat"]
    assert_allclose(found.fat[:12], expected)

    scores = imrelm("evaluate m.imrelm x.csv --lab lab.csv --json").json
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((expected - FAT) ** 2)))
    assert scores["rmse"] == pytest.approx(plain["rmse"])
    assert "pass --lab" in imrelm("evaluate m.imrelm x.csv").err
    assert imrelm("report m.imrelm x.csv --lab lab.csv").status == 0
    assert imrelm("update m.imrelm x.csv --lab lab.csv --json").json["rows"] == 12
    compared = imrelm("compare x.csv --lab lab.csv --on sample --target fat --models ridge --json")
    assert compared.json["rows"] == 12


@pytest.mark.parametrize("on", ["sample", "file"])
def test_scans_of_one_sample_are_left_out_together(imrelm, on):
    folder(write_opus, ".0")
    folder(lambda path, x, y: write_opus(path, x, y + y[::-1] ** 2 / 99), ".1")
    rows = np.repeat(np.argsort(NAMES), 2)
    x = X[rows] + np.tile([[0], [1]], (12, 1)) * X[rows, ::-1] ** 2 / 99
    twice = pd.DataFrame(x, columns=SPECTRA.columns).assign(fat=FAT[rows])
    grouped = one_table(imrelm, twice.assign(sample=np.take(NAMES, rows)), "--group sample")[0]
    if on == "file":
        files = [f"{NAMES[row]}.{i % 2}" for i, row in enumerate(rows)]
        pd.DataFrame({"file": files, "fat": FAT[rows]}).to_csv("lab.csv", index=False)
    result = imrelm(f"fit scans {SMALL} --lab lab.csv --on {on} --json")
    assert "24 matched scans are of 12 samples" in result.err
    assert result.json["error"] == pytest.approx(grouped["error"], rel=1e-3)
    assert one_table(imrelm, twice)[0]["error"] != pytest.approx(grouped["error"], rel=1e-2)


def test_a_decimal_in_a_name_is_no_replicate(imrelm):
    SPECTRA.rename({"S0": "S1.5", "S3": "S2.5"}).to_csv("x.csv")
    LAB.replace("S3", "S2.5").to_csv("lab.csv", index=False)
    assert "1 name in x.csv: 'S1.5'" in imrelm(f"fit x.csv {JOINED}").err


@pytest.mark.parametrize(
    ("lab", "flags", "words"),
    [
        (LAB.replace("S4", "s 1"), JOINED, "'S1' has different references in rows 3, 6"),
        (LAB.assign(sample=range(12)), JOINED, "No name in scans, such as 'S0.0'"),
        (LAB, f"{SMALL} --lab lab.csv", "--time or --on"),
        (LAB, f"{SMALL} --on sample", "given with --lab"),
        (LAB, SMALL, "hold no target. Name the references' table with --lab"),
    ],
)
def test_references_that_cannot_be_joined_are_refused(imrelm, lab, flags, words):
    folder(write_opus, ".0")
    lab.to_csv("lab.csv", index=False)
    result = imrelm(f"fit scans {flags}")
    assert result.status and words in result.err


def cut(write):
    def damaged(path, x, y):
        write(path, x, y)
        Path(path).write_bytes(Path(path).read_bytes()[:-20])

    return damaged


@pytest.mark.parametrize(
    ("write", "spoil", "words"),
    [
        (write_opus, lambda p, x, y: write_opus(p, x + 1, y), "S0.0 has 20 points .* from 1002"),
        (write_opus, lambda p, x, y: write_opus(p, x[1:], y[1:]), "S0.0 has 19 points"),
        (write_jcamp, lambda *a: write_jcamp(*a, "TRANSMITTANCE"), "S0.0 has .* 'transmittance'"),
        (write_spc, lambda *a: write_spc(*a, 128), "S0.0 has .* 'ytrans'"),
        (write_opus, lambda p, x, y: write_opus(p, x, y * np.nan), "S0.0 has points that are not"),
        (write_opus, lambda p, x, y: Path(p).write_text(""), "S0.0 is named like the scans"),
        (write_opus, cut(write_opus), "S0.0 as OPUS: it is cut short"),
        (write_jcamp, cut(write_jcamp), "S0.0 as JCAMP-DX: it is cut short"),
        (write_spc, cut(write_spc), "S0.0 as SPC"),
    ],
)
def test_an_odd_scan_is_named(imrelm, write, spoil, words):
    folder(write, ".0", rows=3)
    spoil("scans/S0.0", GRID, X[0])
    with pytest.raises(InputError, match=words):
        open_table("scans", ReadOptions())


JCAMP = """##TITLE=a scan
##FIRSTX=8
##LASTX=5
##NPOINTS=4
##YFACTOR=0.5
##XYDATA=(X++(Y..Y))
8 10 12 14 20
##END=
"""
PLAIN_LINE = "8 10 12 14 20"
PEAKS = "##TITLE=peaks\n##NPOINTS=1\n##PEAK TABLE=(XY..XY)\n5,10\n##END=\n"


@pytest.mark.parametrize(
    "text",
    [
        JCAMP.replace("YFACTOR", "Y_Factor"),
        JCAMP.replace("0.5", "0.5 $$ scale").replace(" 20", " 20 $$ last"),
        JCAMP.replace("##", " ##"),
        JCAMP.replace("\n", "\r"),
        JCAMP + "\x1a",
        JCAMP.replace(PLAIN_LINE, "8A0KT\n6A4O\n5B0"),
        JCAMP.replace(PLAIN_LINE, "8B5NNJ5\n5E0").replace("0.5", "0.2"),
        f"##TITLE=both\n##DATA TYPE=LINK\n{JCAMP}{PEAKS}##END=\n",
    ],
)
def test_jcamp_as_instruments_write_it(tmp_path, text):
    (tmp_path / "a.dx").write_bytes(text.encode())
    table = open_table(str(tmp_path), ReadOptions())
    assert [table.columns[x][0] for x in "5678"] == pytest.approx([10, 7, 6, 5])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (2 * JCAMP, "one spectrum .* but has 2"),
        (JCAMP.replace(PLAIN_LINE, "8A0KA4B0"), "compression"),
        (JCAMP.replace(PLAIN_LINE, "8A0TA4B0"), "compression"),
        (JCAMP.replace(PLAIN_LINE, "8A0KS1").replace("=4", "=12"), "compression"),
    ],
)
def test_jcamp_that_the_library_would_misread_is_refused(tmp_path, text, words):
    (tmp_path / "a.dx").write_text(text)
    with pytest.raises(InputError, match=words):
        open_table(str(tmp_path), ReadOptions())


def test_a_missing_extra_is_named(imrelm, monkeypatch):
    folder(write_opus, ".0", rows=1)
    monkeypatch.setitem(sys.modules, "brukeropus", None)
    assert 'pip install ".[spectra]"' in imrelm(f"fit scans {JOINED}").err


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
@pytest.mark.parametrize("top", ["", "nm,absorbance\n", "Date,2024-03-01\nAverages,32\n\n"])
@pytest.mark.parametrize("flags", [SMALL, JOINED])
def test_a_text_file_for_each_scan_is_named_as_such(imrelm, suffix, top, flags):
    def write(path, x, y):
        np.savetxt(path, np.transpose([x, y]), "%.4f", ",", header=top.strip(), comments="")

    folder(write, suffix, rows=3)
    if suffix == ".txt":
        LAB[["sample"]].to_csv("scans/samples.csv")
    assert "a text file for each scan" in imrelm(f"fit scans {flags}").err


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet"])
def test_samples_in_columns_equal_samples_in_rows(imrelm, form):
    fitted, expected = one_table(imrelm)
    turned = WHOLE.set_axis(range(101, 113)).rename(str).T.reset_index(names="name")
    {"csv": turned.to_csv, "xlsx": turned.to_excel, "parquet": turned.to_parquet}[form](
        f"t.{form}", index=False
    )
    assert "pass --transposed" in imrelm(f"fit t.{form} {SMALL}").err
    assert "pass --transposed" in imrelm(f"predict m.imrelm t.{form}").err
    assert_allclose(predicted(imrelm(f"predict m.imrelm t.{form} --transposed")).fat, expected)
    again = imrelm(f"fit t.{form} {SMALL} --transposed --json").json
    assert again["error"] == pytest.approx(fitted["error"])
    found = predicted(imrelm(f"predict m.imrelm t.{form}"))
    assert list(found["name"]) == list(range(101, 113))
    assert_allclose(found.fat, expected)
    assert_allclose(predicted(imrelm("predict m.imrelm whole.csv")).fat, expected)


@pytest.mark.parametrize("lab", [LAB.set_index("sample"), LAB.set_index("sample").T])
def test_samples_in_columns_are_joined_by_their_headings(imrelm, lab):
    fitted = one_table(imrelm)[0]
    SPECTRA.T.to_csv("t.csv", index_label="wavelength", sep=";", decimal=",")
    lab.to_csv("lab.csv", index_label="sample")
    assert "pass --transposed" in imrelm(f"fit t.csv {JOINED}").err
    again = imrelm(f"fit t.csv {JOINED} --transposed --json").json
    assert again["error"] == pytest.approx(fitted["error"])


def test_a_title_above_samples_in_columns_is_refused(imrelm):
    Path("t.csv").write_text("Batch 7" + 12 * "," + "\n" + WHOLE.T.to_csv(index_label="name"))
    assert "Remove the title 'Batch 7'" in imrelm(f"fit t.csv {SMALL} --transposed").err


def test_rounding_is_the_same_grid_and_a_shift_is_not(imrelm):
    expected = one_table(imrelm)[1]
    for names in [*(GRID.round(places) for places in (5, 4, 1, 0)), GRID.astype(np.float32)]:
        assert_allclose(load("m.imrelm").predict(pd.DataFrame(X, columns=names)), expected)
    whole = np.arange(1100, 1140, 2)
    model = RELMRegressor(n_hidden=9, spectra="auto").fit(pd.DataFrame(X, columns=whole), FAT)
    for names in whole + 0.3, np.linspace(1099.3, 1138.7, 20):
        with pytest.raises(InputError, match="another wavelength grid"):
            model.predict(pd.DataFrame(X, columns=names))


def test_validation_rows_are_joined_to_the_same_references(imrelm):
    WHOLE[8:].to_csv("later.csv", index=False)
    fitted = one_table(imrelm, WHOLE[:8], "--validation later.csv")[0]
    SPECTRA[:8].to_csv("x.csv")
    SPECTRA[8:].to_csv("later.csv")
    LAB.to_csv("lab.csv", index=False)
    again = imrelm(f"fit x.csv {JOINED} --validation later.csv --json").json
    assert again["error"] == pytest.approx(fitted["error"])
