"""Where the passes over the rows run: in NumPy, or on a PyTorch device."""

from typing import Any

import numpy as np

from imrelm.errors import InputError, require
from imrelm.linalg.arrays import map_arrays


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
