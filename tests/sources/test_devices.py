"""PyTorch's settings and failures. Its CPU device is real here, and a GPU's errors are mocked."""

import pytest
from numpy.testing import assert_array_equal
from samples import small, smooth

from imrelm import IMRELMRegressor, RELMRegressor, SoftSensor, load, save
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


@pytest.mark.parametrize("around", [lambda model: model, lambda model: SoftSensor(model, lags=1)])
def test_a_young_stream_from_a_gpu_goes_on_without_one(monkeypatch, tmp_path, around):
    with monkeypatch.context() as gpu:
        gpu.setattr(torch.cuda, "device_count", lambda: 1)
        gpu.setattr(torch.Tensor, "to", lambda tensor, _: tensor)
        gpu.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
        young = around(small(RELMRegressor, device="cuda")).partial_fit(X[:30], Y[:30])
    save(young, tmp_path / "young")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    model = load(tmp_path / "young").partial_fit(X[30:45], Y[30:45]).partial_fit(X[45:], Y[45:])
    assert model.log_[-1]["learnt"] == 15
    assert "device='cuda'" in repr(model)
