import json
import pickle
import re
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from samples import CLASSIFIERS, ESTIMATORS, classes, data_for, outputs, plant, small, smooth

from imrelm import GuidedELMRegressor, IMRELMRegressor, RELMClassifier, load, save
from imrelm.storage import file

pytestmark = pytest.mark.filterwarnings("ignore:Columns left out")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.imrelm"
    save(small(IMRELMRegressor, n_hidden=5, n_layers=2).fit(*smooth(30)), path)
    return path


def rewritten(path, folder, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(folder / "new", "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return folder / "new"


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("updatable", [True, False])
def test_loaded_equals_saved(kind, dtype, updatable, tmp_path):
    frame = plant()
    X, y = frame.iloc[:, :6], frame["grade" if kind in CLASSIFIERS else "yield"]
    model = small(kind, dtype=dtype).fit(X, y)
    save(model, tmp_path / "m", updatable=updatable)
    loaded = load(tmp_path / "m")
    assert type(loaded) is kind and loaded.get_params() == model.get_params()
    assert loaded.history_ == model.history_
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    extra = "predict_proba" if kind in CLASSIFIERS else "predict_interval"
    assert_array_equal(getattr(loaded, extra)(X), getattr(model, extra)(X))


@pytest.mark.parametrize(
    "labels", [[5, -1, 2], ["é", "b", "B"], [1.0, 2.0, 3.0], [True, False, True]]
)
def test_labels_keep_their_type(labels, tmp_path):
    X, y = classes(60)
    model = small(RELMClassifier, class_weight={labels[0]: 2}).fit(X, np.array(labels)[y])
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X), model.predict(X), strict=True)
    assert load(tmp_path / "m").class_weight == {labels[0]: 2}


def test_the_file_is_plain_npz(saved):
    with np.load(saved, allow_pickle=False) as content:
        assert json.loads(content["manifest.json"])["version"] == file.VERSION
        assert all(content[name].dtype != object for name in content.files[1:])


@given(st.data())
def test_damage_is_never_silent(saved, data):
    content, path = saved.read_bytes(), saved.with_name("damaged")
    place = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:place])
    with pytest.raises(ValueError, match="cut short or altered"):
        load(path)
    path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
    try:
        model = load(path)  # Some bytes of a zip archive, such as its dates, mean nothing.
    except ValueError:
        return
    assert_array_equal(model.predict(np.eye(4)), load(saved).predict(np.eye(4)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": %d' % file.VERSION, b'"version": 99', "version 99, from a newer imrelm"),
        (b'"sigmoid"', b'"tanh"', "checksum"),
        (b"'shape': (5,), }         ", b"'shape': (5000000000,), }", "stated size"),
    ],
)
def test_an_edited_file_is_refused(saved, tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(rewritten(saved, tmp_path, lambda _, content: content.replace(old, new)))


def test_oversized_files_are_refused_unread(saved, tmp_path, monkeypatch):
    bomb = rewritten(
        saved, tmp_path, lambda _, content: content + bytes(10**5), zipfile.ZIP_DEFLATED
    )
    with pytest.raises(ValueError, match="larger than the file"):
        load(bomb)
    monkeypatch.setattr(file, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="too large"):
        load(saved)


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    model, path = load(saved), tmp_path / "m"
    path.write_text("old")

    def full_disk(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        save(model, path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_only_fitted_estimators_are_saved(tmp_path):
    with pytest.raises(ValueError, match="not fitted"):
        save(RELMClassifier(), tmp_path / "m")
    with pytest.raises(TypeError, match="one of imrelm's estimators"):
        save(tmp_path / "m", RELMClassifier())


@pytest.mark.parametrize("rows", [300, 900])  # One region, and several.
def test_loaded_equals_saved_whatever_the_threads(rows, threads, tmp_path):
    X, y = smooth(rows)
    model = GuidedELMRegressor(n_layers=1, random_state=0).fit(X, y)
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_pickle_is_the_model_file(kind, tmp_path):
    X, y = data_for(kind, 200)
    model = small(kind).fit(X[:150], y[:150]).partial_fit(X[150:], y[150:])
    save(model, tmp_path / "m")
    content = pickle.dumps(model)
    assert len(content) < (tmp_path / "m").stat().st_size + 1000
    assert re.findall(rb"imrelm\.\w+", content) == [b"imrelm.estimators"]
    assert_array_equal(outputs(pickle.loads(content), X), outputs(model, X))
