from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def model_files():
    return {}


@pytest.fixture
def fit_once(imrelm, model_files):
    """Put a command's model at `out`. A module's tests share the fit, and each gets a copy."""

    def fit(command, out):
        if command not in model_files:
            assert imrelm(command, "--out", out).status == 0
            model_files[command] = Path(out).read_bytes()
        Path(out).write_bytes(model_files[command])

    return fit
