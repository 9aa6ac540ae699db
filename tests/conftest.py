import os

# Tests run in parallel on small data, where the threads of BLAS, boosted trees and PyTorch only
# get in each other's way. The `threads` fixture turns them back on.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import json
import random
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from imrelm.cli import run

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def fixed_entropy(monkeypatch):
    """Give code without a seed, such as the manual's examples, the same draws on every run."""
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)
    monkeypatch.setattr("numpy.random.bit_generator.randbits", random.Random(1).getrandbits)
    np.random.seed(0)  # noqa: NPY002  scikit-learn draws from this one.


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def imrelm(capsys, tmp_path, monkeypatch):
    """Run the command line in an empty folder. Words in a string are split at spaces."""
    monkeypatch.chdir(tmp_path)

    def call(words, *more):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            run([*words.split(), *map(str, more)])
        return Result(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def threads():
    """Run as on a user's machine: with a pool of threads, and with threaded BLAS outside it."""
    import scipy.linalg  # noqa: F401  Only libraries that are loaded can be limited.

    with threadpool_limits(2, "blas"):
        yield


@pytest.fixture
def small_subsample(monkeypatch):
    """Make a few hundred rows take the path of data that is larger than the subsample."""
    monkeypatch.setattr("imrelm.training.survey.SUBSAMPLE_ROWS", 200)
    monkeypatch.setattr("imrelm.training.survey.SMALL_SUBSAMPLE_ROWS", 100)
