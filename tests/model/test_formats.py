"""Files from every format version open, predict as they did, and go on learning.

Each archive in `formats` holds a few small model files, a table, and what each model gave for that
table before and after learning it. When the format changes, add an archive with
`PYTHONPATH=tests python tests/model/test_formats.py`.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import imrelm
from imrelm.cli import app
from imrelm.model import file

FOLDER = Path(__file__).with_name("formats")
TARGETS = {"chain": "grade", "blend": "yield", "young": ["cleaned", "hot"]}


def answers(folder, name):
    model, table = imrelm.load(folder / name), pd.read_csv(folder / "new.csv")
    answer = model.predict_interval if name == "blend" else model.predict_proba
    before = [part.tolist() for part in answer(table)]
    model.partial_fit(table, table[TARGETS[name]])
    return before, [part.tolist() for part in answer(table)]


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("version", range(1, file.VERSION + 1))
def test_old_files_open(version, name, tmp_path):
    with zipfile.ZipFile(FOLDER / f"version-{version}.zip") as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "answers.json").read_text())[name]
    assert_allclose(answers(tmp_path, name), expected, atol=1e-6)


def test_the_newest_archive_has_every_record():
    with zipfile.ZipFile(FOLDER / f"version-{file.VERSION}.zip") as archive:
        content = b"".join(map(archive.read, TARGETS))
    assert [name for name in file._RECORDS if f'"record": "{name}"'.encode() not in content] == []


def write_archive(folder):
    from samples import plant

    table = plant(121).drop(columns="batch").assign(hot=lambda t: t.temperature > 80)
    table[:116].to_csv(folder / "old.csv", index=False)
    table[116:].to_csv(folder / "new.csv", index=False)
    fit = f"fit {folder}/old.csv --window 100 --n-hidden"
    for flags in (
        f"8 --target grade --n-layers 2 --out {folder}/chain",
        f"8 --target yield --n-layers 6 --method guided --out {folder}/blend",
    ):
        app(f"{fit} {flags}".split(), standalone_mode=False)
    young = imrelm.RELMClassifier(n_hidden=8, random_state=0)
    young.partial_fit(table[:116][["temperature", "line"]], table[:116][TARGETS["young"]])
    imrelm.save(young, folder / "young")
    with zipfile.ZipFile(
        FOLDER / f"version-{file.VERSION}.zip", "x", zipfile.ZIP_DEFLATED
    ) as archive:
        archive.writestr("answers.json", json.dumps({n: answers(folder, n) for n in TARGETS}))
        for name in *TARGETS, "new.csv":
            archive.write(folder / name, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_archive(Path(scratch))
