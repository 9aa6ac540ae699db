"""What differs on Windows. The system's name is mocked, and no Windows shell is run."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from imrelm import load
from imrelm.cli import run
from imrelm.errors import shell_word


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr("imrelm.errors.sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
    monkeypatch.setattr("typer.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Bad", "Bad"),
        ("-9999", "-9999"),
        (">100", '">100"'),
        ("a&b|c^", '"a&b|c^"'),
        ("I/O Timeout", '"I/O Timeout"'),
        ("it's", '"it\'s"'),
        ('<5"', '"<5"""'),
        ("n\\a\\", '"n\\a\\\\"'),
    ],
)
def test_a_word_is_quoted_for_cmd(windows, text, word):
    assert shell_word(text) == word


def write(path, first="x", odd="7"):
    rows = [f"{odd if i == 3 else i / 7},{i * i / 3}" for i in range(30)]
    Path(path).write_text("\n".join([f"{first},y", *rows]))


def test_arguments_are_taken_as_typed(windows, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write("run[1].csv", "meant", odd="***")
    write("run1.csv", "other")
    words = "imrelm fit run[1].csv --na *** --target y --method relm --n-hidden 5 --out m.imrelm"
    monkeypatch.setattr(sys, "argv", words.split())
    with pytest.raises(SystemExit) as stop:
        run()
    assert stop.value.code == 0
    assert load("m.imrelm").feature_names_in_.tolist() == ["meant"]


@pytest.mark.parametrize(("odd", "hint"), [(">100", '--na ">100"'), ("-999.25", '--na="-999.25"')])
def test_hints_are_quoted_for_cmd(windows, imrelm, odd, hint):
    write("a.csv", odd=odd)
    assert hint in imrelm("fit a.csv --target y --method relm --n-hidden 5").err
