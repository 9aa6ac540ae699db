"""What differs on Windows. The system's name is mocked, and no Windows shell is run."""

import os
import sys
from types import SimpleNamespace

import pytest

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
