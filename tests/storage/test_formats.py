"""Files from every release open, predict as they did, and go on learning as they did."""

import io
import json
import re
import zipfile
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from storage.pinning import answers

import imrelm
from imrelm.records import RECORDS
from imrelm.storage.file import VERSION

FOLDER = Path(__file__).with_name("formats")
FIRST = FOLDER / "version-1.zip"  # Its answers have a layout of their own.
LATEST = max(int(path.stem.split("-")[1]) for path in FOLDER.glob("*.json"))
RELEASED = json.loads((FOLDER / f"version-{LATEST}.json").read_text())
PINNED = {
    f"{path.stem} {name}": (path, name, *case)
    for path in sorted(set(FOLDER.glob("*.zip")) - {FIRST})
    for name, case in json.loads(zipfile.Path(path, "answers.json").read_text()).items()
}


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def into_the_folder(path):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(tmp_path)

    monkeypatch.chdir(tmp_path)
    return into_the_folder


def close_to(expected, tolerance):
    if isinstance(expected, dict):
        return {key: close_to(item, tolerance) for key, item in expected.items()}
    if isinstance(expected, list):
        return [close_to(item, tolerance) for item in expected]
    return pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected


@pytest.mark.parametrize("case", PINNED)
def test_pinned_files_answer_as_they_did(case, unpack):
    path, name, arguments, expected = PINNED[case]
    unpack(path)
    tolerance = 1e-3 if getattr(imrelm.load(name), "dtype", "") == "float32" else 1e-6
    imrelm.save(imrelm.load(name), "again")
    for copy in name, "again":
        assert answers(copy, *arguments) == close_to(expected, tolerance)


@pytest.mark.parametrize(
    ("name", "targets"), [("chain", "grade"), ("blend", "yield"), ("young", ["cleaned", "hot"])]
)
def test_the_first_archive(name, targets, unpack):
    unpack(FIRST)
    model, table = imrelm.load(name), pd.read_csv("new.csv")
    before, after = json.loads(Path("answers.json").read_text())[name]
    answer = model.predict_interval if name == "blend" else model.predict_proba
    assert_allclose(answer(table), before, atol=1e-6)
    model.partial_fit(table, table[targets])
    assert_allclose(answer(table), after, atol=1e-6)


def test_format_1_has_one_width_and_asks_for_a_new_fit(unpack):
    unpack(FIRST)
    model, table = imrelm.load("blend"), pd.read_csv("new.csv")
    assert_allclose(model.predict_quantiles(table, [0.05, 0.95]).T, model.predict_interval(table))
    for answer in model.check, model.explain:
        with pytest.raises(ValueError, match="Fit it again"):
            answer(table)


def test_a_released_format_changes_only_on_purpose():
    """A record's stored name and fields are the format. See CONTRIBUTING.md to change them."""
    declared = {
        name: " ".join(f.name for f in fields(record) if f.metadata.get("saved", True))
        for name, record in RECORDS.items()
        if record.__module__.startswith("imrelm.")
    }
    if LATEST == VERSION:
        assert declared == RELEASED
    for name, own in RELEASED.items():
        assert set(own.split()) <= set(declared[name].split())


def test_every_released_record_is_in_a_pinned_file():
    found = set()
    for path, name, *_ in PINNED.values():
        manifest = zipfile.Path(io.BytesIO(zipfile.Path(path, name).read_bytes()), "manifest.json")
        found |= {name.lower() for name in re.findall(r'"record": "(.*?)"', manifest.read_text())}
    assert set(RELEASED) - found == set()
