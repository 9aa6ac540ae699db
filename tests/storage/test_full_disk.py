"""A full disk gets a message that names what was being written. A limit on size stands for it."""

import tempfile
from contextlib import contextmanager

import numpy as np
import pytest

from imrelm.series import timeline
from imrelm.storage.atomic import replacing

resource = pytest.importorskip("resource")


@contextmanager
def little_room():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [2000, 200_000])  # Within the buffer, and beyond it.
def test_the_file_is_named_and_left_as_it_was(size, tmp_path):
    (path := tmp_path / "model.imrelm").write_text("old")
    named = pytest.raises(OSError, match=r"^Cannot write .*model\.imrelm: File too large")
    with named, little_room(), replacing(path) as file:
        file.write(bytes(size))
    assert [own.read_text() for own in tmp_path.iterdir()] == ["old"]


def test_a_temporary_file_is_not_mistaken_for_the_output(tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "_MEMORY_BYTES", 100)
    tempfile.gettempdir()
    named = pytest.raises(OSError, match=r"^Cannot write a temporary file in .*TMPDIR")
    with named, little_room(), replacing(tmp_path / "out.csv"):
        timeline.Spool(10).append(np.ones((10_000, 10)))
