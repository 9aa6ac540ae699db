"""PyTorch's settings and failures. Its CPU device is real here, and a GPU's errors are mocked."""

import pytest
from numpy.testing import assert_array_equal
from samples import small, smooth

from imrelm import IMRELMRegressor
from imrelm.errors import InputError

torch = pytest.importorskip("torch")
X, Y = smooth(60)


def fitted():
    return small(IMRELMRegressor, n_layers=2, device="torch:cpu", dtype="float32").fit(X, Y)


@pytest.mark.parametrize(
    ("holder", "name", "value"),
    [
        (torch.backends.cuda.matmul, "allow_tf32", True),
        (torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        (torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_products_have_full_precision_and_the_setting_comes_back(monkeypatch, holder, name, value):
    if not hasattr(holder, name):
        pytest.skip("This PyTorch lacks that setting.")
    multiply, seen = torch.Tensor.__matmul__, set()

    def spy(a, b):
        seen.add((torch.get_float32_matmul_precision(), torch.backends.cuda.matmul.allow_tf32))
        return multiply(a, b)

    monkeypatch.setattr(torch.Tensor, "__matmul__", spy)
    before = getattr(holder, name)
    setattr(holder, name, value)
    try:
        fitted()
        assert seen == {("highest", False)}
        assert getattr(holder, name) == value
    finally:
        setattr(holder, name, before)
        torch.set_float32_matmul_precision("highest")


def test_autocast_changes_nothing():
    with torch.autocast("cpu"):
        model = fitted()
    assert_array_equal(model.predict(X), fitted().predict(X))


@pytest.mark.parametrize("step", ["to", "__matmul__"])
@pytest.mark.parametrize("text", ["CUDA out of memory.", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_full_device_gets_one_message(monkeypatch, step, text):
    def fail(*_):
        raise RuntimeError(text)

    monkeypatch.setattr(torch.Tensor, step, fail)
    with pytest.raises(InputError, match=r"'torch:cpu' is out of memory.*lower n_hidden"):
        fitted()
