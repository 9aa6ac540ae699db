import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from samples import plant

from imrelm import load

NEW = plant(50, seed=1)


@pytest.fixture(autouse=True)
def model(fit_once):
    plant().to_csv("plant.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    fading = "--forgetting 0.99 --window 200"
    fit_once(f"fit plant.csv --target yield --drop grade --n-hidden 30 {fading}", "m")


def test_update_scores_first_and_then_learns(imrelm):
    before = imrelm("evaluate m new.csv --json").json
    expected = load("m").partial_fit(NEW, NEW["yield"])
    assert imrelm("update m new.csv --json").json["rmse"] == before["rmse"]
    assert_allclose(load("m").predict(NEW), expected.predict(NEW))
    assert "Still good" in imrelm("update m new.csv --out other").out
    assert imrelm("evaluate m new.csv --json").json["rmse"] < before["rmse"]
    assert "window 200, forgetting 0.99" in imrelm("inspect m").out


def test_update_weighs_rows_by_the_column_that_fit_did(imrelm):
    plant().assign(tonnes=1000).to_csv("plant.csv", index=False)
    imrelm("fit plant.csv --target yield --drop grade --n-hidden 30 --out m --weight tonnes")
    refused = imrelm("update m new.csv")
    assert refused.status == 2 and "'tonnes'" in refused.err and "--weight" in refused.err
    expected = load("m").partial_fit(NEW, NEW["yield"], sample_weight=500)
    NEW.assign(tonnes=500).to_csv("new.csv", index=False)
    imrelm("update m new.csv")
    assert_allclose(load("m").predict(NEW), expected.predict(NEW))


def test_updates_at_once_all_count(imrelm):
    # The pause between reading and writing would lose updates if nothing kept them apart.
    program = (
        "import time, imrelm.storage.file as file; from imrelm.cli import main;"
        "write = file.write_model;"
        "file.write_model = lambda *a: (time.sleep(0.7), write(*a)); main()"
    )
    command = [sys.executable, "-c", program, "update", "m", "new.csv"]
    running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in running] == [0, 0]
    assert imrelm("inspect m --json").json["rows"] == 200 + 2 * 50


def test_a_killed_update_leaves_the_old_model(imrelm):
    old = Path("m").read_bytes()
    program = (
        "import os, numpy; from imrelm.cli import main;"
        "numpy.lib.format.write_array = lambda *a, **k: os._exit(9); main()"
    )
    assert subprocess.run([sys.executable, "-c", program, "update", "m", "new.csv"]).returncode == 9
    assert Path("m").read_bytes() == old
    assert imrelm("update m new.csv").status == 0


def test_out_leaves_the_model_as_it_is(imrelm):
    old = Path("m").read_bytes()
    assert "Updated copy" in imrelm("update m new.csv --out copy").out
    assert Path("m").read_bytes() == old
    assert imrelm("update m new.csv --out m").status == 0
    assert Path("m").read_bytes() != old
    assert_allclose(load("m").predict(NEW), load("copy").predict(NEW), rtol=0)
    assert "would replace an input" in imrelm("update m new.csv --out new.csv").err


def test_an_outlying_target_is_left_out_unless_it_is_accepted(imrelm):
    NEW.assign(**{"yield": NEW["yield"].mask(NEW.index == 9, 1e9)}).to_csv("wild.csv", index=False)
    NEW.drop(index=9).to_csv("clean.csv", index=False)
    result = imrelm("update m wild.csv --out left")
    assert result.err.count("Warning") == 1 and "1e+09 in row 11." in result.err
    assert "--accept-wild" in result.err
    imrelm("update m clean.csv --out clean")
    assert_allclose(load("left").predict(NEW), load("clean").predict(NEW))
    accepted = imrelm("update m wild.csv --accept-wild --json")
    assert accepted.json["total_rows"] == 250 and "Warning" not in accepted.err


def test_a_new_level_needs_accepting_only_once(imrelm):
    NEW.assign(**{"yield": NEW["yield"] + 500}).to_csv("new.csv", index=False)
    old = load("m").predict(NEW)
    assert "No row was learnt" in imrelm("update m new.csv").out
    assert_allclose(load("m").predict(NEW), old, rtol=0)
    imrelm("update m new.csv --accept-wild")
    assert imrelm("update m new.csv --json").json["total_rows"] == 300


def test_the_gap_code_that_fit_names_can_be_pasted(imrelm):
    plant().fillna({"flow": -9999}).to_csv("plant.csv", index=False)
    fit = "fit plant.csv --target yield --n-hidden 9"
    assert "Warning: -9999 in 'flow'" in (told := imrelm(fit).err) and "--na=-9999" in told
    mended = imrelm(f"{fit} --na=-9999")
    assert mended.status == 0 and "Warning" not in mended.err


def test_the_models_own_targets_may_be_named_in_any_order(imrelm):
    imrelm("fit plant.csv --target yield --target temperature --n-hidden 9 --out two")
    expected = imrelm("update two new.csv --out u --json").json
    named = imrelm("update two new.csv --target temperature --target yield --out u --json")
    assert named.json == expected


@pytest.mark.parametrize(("old", "new"), [(bool, int), (int, bool)])
def test_true_and_false_are_one_and_zero(imrelm, old, new):
    high = NEW["yield"] > NEW["yield"].median()
    for kind in old, new:
        NEW.assign(**{"yield": high.astype(kind)}).to_csv(f"{kind.__name__}.csv", index=False)
    imrelm(f"fit {old.__name__}.csv --target yield --n-hidden 9 --out c")
    expected = imrelm(f"update c {old.__name__}.csv --out d --json").json
    assert imrelm(f"update c {new.__name__}.csv --json").json == expected


def test_the_model_as_it_was_is_kept_until_more_is_learnt(imrelm):
    Path("m").rename(file := Path("m.imrelm"))
    file.chmod(0o600)
    old, copy = file.read_bytes(), Path("m.previous.imrelm")
    imrelm("update m.imrelm new.csv --out other")
    assert not list(Path().glob("*previous*"))
    assert copy.name in imrelm("update m.imrelm new.csv").err
    NEW.assign(**{"yield": 1e9}).to_csv("wild.csv", index=False)
    assert copy.name not in imrelm("update m.imrelm wild.csv").err
    assert copy.read_bytes() == old != file.read_bytes()
    assert copy.stat().st_mode == file.stat().st_mode
