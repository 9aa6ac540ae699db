"""Each fault ends with status 2 and one message, and loses nothing."""

import io
import sys
from pathlib import Path

import pytest
from samples import plant

GOOD = "a,b,y\n" + "".join(f"{i % 7},{i * i % 11}.5,{i % 2}\n" for i in range(30))
FAULTS = {
    "ragged": (GOOD + "1,2,1,4\n", "32"),
    "header alone": ("a,b,y\n", "no rows"),
    "empty": ("", "empty"),
    "infinite": (GOOD + "1,inf,1\n", "infinite"),
    "missing column": (GOOD.replace("y", "yy"), "Did you mean 'yy'"),
    "stray text": (GOOD + "1,broken,1\n", "'broken'"),
    "no targets": ("a,b,y\n1,2,\n3,4,\n", "No row"),
}


def assert_refused(result, text):
    assert result.status == 2 and not result.out
    assert result.err.count("Error:") == 1 and text in result.err.splitlines()[-1]


@pytest.fixture
def model(fit_once):
    Path("good.csv").write_text(GOOD)
    fit_once("fit good.csv --target y --n-hidden 9", "m")
    content = Path("m").read_bytes()
    yield
    assert Path("m").read_bytes() == content and not list(Path().glob(".*.part"))


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", ["fit bad.csv --target y --out m", "update m bad.csv"])
def test_a_bad_file(imrelm, model, command, fault):
    content, text = FAULTS[fault]
    Path("bad.csv").write_text(content)
    assert_refused(imrelm(command), text)


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("fit good.csv --out m", "--target"),
        ("fit nowhere.csv --target y --out m", "nowhere.csv"),
        ("fit demo:nothing --out m", "digits"),
        ("fit good.csv --target y --out good.csv", "replace an input"),
        ("fit good.csv --target y --out no/m", "does not exist"),
        ("fit good.csv --target y --alpha much --out m", "alpha must be"),
        ("fit good.csv --target y --drop y --out m", "named twice"),
        ("fit good.csv --target y --drop a --drop b --out m", "no column left"),
        ("fit good.csv --target y --n-hidden 99999999999 --out m", "memory"),
        ("fit good.csv --target y --group a --ordered --out m", "--group or --ordered, not both"),
        ("predict good.csv good.csv", "not an imrelm model file"),
        ("predict nothing good.csv", "no model file"),
        ("predict m good.csv --interval 0.9", "for regression"),
        ("predict m good.csv --keep c", "no column 'c'"),
        ("predict m good.csv --out m", "replace an input"),
        ("predict m good.csv --out answers.XLSX", "End its name in .csv"),
        ("predict m good.csv --out answers.xlsm", "End its name in .csv"),
        ("predict m good.csv --out other.imrelm", "End its name in .csv"),
        ("evaluate m good.csv --target a", "already an input"),
        ("update m good.csv --target A", "already an input"),
        ("update m good.csv --weight y", "cannot hold the weights"),
        ("export m good.csv", "End its name in .onnx"),
    ],
)
def test_a_bad_command(imrelm, model, command, text):
    assert_refused(imrelm(command), text)


def test_an_input_is_not_replaced_under_any_name(imrelm, model, monkeypatch):
    Path("folder/year=1").mkdir(parents=True)
    Path("folder/year=1/a.csv").write_text(GOOD)
    Path("folder/year=1/b.csv").symlink_to(Path("good.csv").resolve())
    Path("hard.csv").hardlink_to("good.csv")
    with Path("good.csv").open("rb") as file:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(file))
        for data, out in [
            ("folder", "folder/year=1/a.csv"),
            ("folder", "good.csv"),
            ("-", "good.csv"),
            ("hard.csv", "good.csv"),
        ]:
            assert_refused(imrelm(f"predict m {data} --out {out}"), "replace an input")
    for _ in range(2):  # A model beside its data is no input.
        assert imrelm("fit folder --target y --n-hidden 9 --out folder/m").status == 0


def test_one_class(imrelm, model):
    Path("bad.csv").write_text(GOOD.replace(",0\n", ",1\n"))
    assert_refused(imrelm("fit bad.csv --target y --out m"), "only one class")


def test_a_negative_weight(imrelm, model):
    Path("bad.csv").write_text(GOOD + "-1,2,1\n")
    assert_refused(imrelm("fit bad.csv --target y --weight a --out m"), "row 32 needs a weight")


def test_a_late_fault_leaves_no_partial_predictions(imrelm, model):
    Path("long.csv").write_text("a,b\n" + "1,2.5\n" * 200_000 + "1,oops\n")
    assert_refused(imrelm("predict m long.csv"), "'oops'")
    assert_refused(imrelm("predict m long.csv --out out.csv"), "'oops'")
    assert not Path("out.csv").exists()


def test_an_interrupt_leaves_no_partial_predictions(imrelm, model, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("imrelm.model.model.Model.count_unfamiliar", interrupt)
    assert imrelm("predict m good.csv --out out.csv").status != 0
    assert not Path("out.csv").exists()


def test_a_missing_extra_gives_the_install_command(imrelm, monkeypatch):
    plant().to_csv("plant.csv", index=False)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_refused(imrelm("fit plant.csv --target yield --device cuda"), 'pip install ".[torch]"')
