"""Where the passes over the rows run: in NumPy, or on a PyTorch device."""

import re
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from imrelm.errors import InputError, Remedy, require
from imrelm.linalg.arrays import map_arrays

_NO_MEMORY = re.compile("out of memory|ALLOC_FAILED|can't allocate memory")


def check_device(device: str) -> None:
    if device == "cpu":
        return
    torch = require("torch", extra="torch")
    if device.startswith("cuda"):
        found = torch.cuda.device_count()
        if int(device.partition(":")[2] or 0) >= found:
            raise InputError(
                f"device is {device!r}, but PyTorch finds {found} CUDA GPUs. Use device 'cpu', "
                "or install a GPU driver and a CUDA build of PyTorch."
            )


def on_device(value: Any, device: str) -> Any:
    """Copy the arrays in `value` to the device, if they are not there yet."""
    if device == "cpu":
        return value
    import torch

    place = device.removeprefix("torch:")
    return map_arrays(lambda array: torch.from_numpy(np.array(array)).to(place), value)


@contextmanager
def working_on(device: str) -> Iterator[None]:
    """Multiply at full precision, whatever the user's own networks use, and name a full device."""
    if device == "cpu":
        yield
        return
    import torch

    kind = torch.device(device.removeprefix("torch:")).type
    try:
        with _full_precision(torch), torch.autocast(kind, enabled=False):
            yield
    except RuntimeError as error:
        if not _NO_MEMORY.search(str(error)):
            raise
        python = "lower n_hidden, or use device='cpu'."
        remedy = Remedy(python, "lower --n-hidden, or use --device cpu.")
        problem = f"The device {device!r} is out of memory. Free some of it,"
        raise InputError(problem, remedy) from None


class _Precision:
    """PyTorch has one setting for all threads, so the last to leave puts the user's back."""

    lock, threads, undo = threading.Lock(), 0, ExitStack()


@contextmanager
def _full_precision(torch: Any) -> Iterator[None]:
    with _Precision.lock:
        if not _Precision.threads:
            # Newer versions have a setting for each backend too. The common one overwrites them,
            # and cannot be read if they disagree with it.
            for backend in torch.backends.cuda, torch.backends.mkldnn:
                with suppress(AttributeError):
                    before = backend.matmul.fp32_precision
                    _Precision.undo.callback(setattr, backend.matmul, "fp32_precision", before)
                    backend.matmul.fp32_precision = "ieee"
            common = torch.get_float32_matmul_precision()
            _Precision.undo.callback(torch.set_float32_matmul_precision, common)
            torch.set_float32_matmul_precision("highest")
        _Precision.threads += 1
    try:
        yield
    finally:
        with _Precision.lock:
            _Precision.threads -= 1
            if not _Precision.threads:
                _Precision.undo.close()
