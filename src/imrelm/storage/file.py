"""The model file: an uncompressed .npz of arrays, with a JSON manifest that says how they fit.

Nothing in it is code. The manifest can name only the records that are declared with `@stored`.
"""

import dataclasses
import hashlib
import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Cells
from imrelm.errors import InputError
from imrelm.model.model import Model
from imrelm.records import RECORDS
from imrelm.storage.atomic import PathLike, replacing
from imrelm.storage.migrations import MIGRATIONS

# isort: split
# A record is declared by importing it, and `Model` does not import these.
from imrelm.network import radial, stacked, trees, univariate  # noqa: F401
from imrelm.spectra import treatments  # noqa: F401
from imrelm.tasks import classification, regression  # noqa: F401
from imrelm.text import readout  # noqa: F401

VERSION = len(MIGRATIONS) + 1
MAX_BYTES = 16 * 2**30
_MAX_MANIFEST_BYTES = 256 * 2**20
_MANIFEST = "manifest.json"
_LEAST_SIZE = 256  # A smaller array is not worth the words that say how to widen it.


def write_model(model: Model, path: PathLike) -> None:
    with replacing(path, wait=True) as stream:
        dump(model, stream)


def dump(model: Model, stream: BinaryIO) -> None:
    distinct = Distinct()
    tree, arrays = _flatten(model, distinct), distinct.arrays
    if (size := sum(array.nbytes for array in arrays)) > MAX_BYTES - _MAX_MANIFEST_BYTES:
        raise InputError(
            f"The model takes {size / 2**30:.0f} GiB, too much for a model file. "
            "Save it with updatable=False."
        )
    manifest = {"format": "imrelm", "version": VERSION, "sha256": _digest(tree, arrays)}
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest | {"model": tree}))
        for i, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{i}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def check_model_file(path: PathLike) -> Path:
    file = Path(path)
    if not file.is_file():
        raise InputError(f"There is no model file {path}.")
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is too large to be a model file: the limit is 16 GiB.")
    return file


def read_model(path: PathLike) -> Model:
    with check_model_file(path).open("rb") as stream:
        return restore(stream, str(path))


def restore(stream: BinaryIO, name: str) -> Model:
    try:
        with zipfile.ZipFile(stream) as archive:
            return _read(archive, stream.seek(0, io.SEEK_END), name)
    except (_Newer, MemoryError):
        raise
    except Exception as error:  # A damaged archive can fail in almost any way.
        raise InputError(
            f"{name} is not an imrelm model file, or it was cut short or altered ({error}). "
            "Copy it again from its source, or fit the model again."
        ) from error


class _Newer(InputError):
    pass


def _read(archive: zipfile.ZipFile, size: int, name: str) -> Model:
    members = archive.infolist()
    packed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
    if packed or sum(member.file_size for member in members) > size:
        raise ValueError("its contents are compressed, or larger than the file")
    if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
        raise ValueError("its manifest is too large")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "imrelm" or manifest["version"] < 1:
        raise ValueError("it is in another format")
    if manifest["version"] > VERSION:
        raise _Newer(
            f"{name} is in format version {manifest['version']}, from a newer imrelm; this one "
            f"reads up to version {VERSION}. Upgrade imrelm."
        )
    arrays = [_read_array(archive.read(f"{i}.npy")) for i in range(len(members) - 1)]
    if _digest(manifest["model"], arrays) != manifest["sha256"]:
        raise ValueError("its checksum is wrong")
    model: Model = _build(manifest["model"], arrays, manifest["version"])
    # Parts that do not fit together should fail here, not later.
    model.predict(Cells.of_gaps(model.encoder.schema, 1)).values()
    return model


def _read_array(content: bytes) -> NDArray:
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError("an array is not of its stated size")
    return np.load(io.BytesIO(content), allow_pickle=False)


def _digest(tree: Any, arrays: list[NDArray]) -> str:
    digest = hashlib.sha256(json.dumps(tree).encode())
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.ravel(order="A").view(np.uint8).data)
    return digest.hexdigest()


class Distinct:
    """Keeps each array once, in the narrowest type that loses nothing."""

    def __init__(self) -> None:
        self.arrays: list[NDArray] = []
        self._places: dict[tuple, int] = {}
        self._met: dict[int, tuple[NDArray, int]] = {}  # Holding an array keeps its id its own.

    def place(self, array: NDArray) -> int:
        """Return where among `arrays` this one is, adding it if it is new."""
        if id(array) not in self._met:
            content = hashlib.sha256(array.ravel(order="A").view(np.uint8).data).digest()
            key = array.dtype, array.shape, np.isfortran(array), content
            if (place := self._places.setdefault(key, len(self.arrays))) == len(self.arrays):
                self.arrays.append(_narrowed(array))
            self._met[id(array)] = array, place
        return self._met[id(array)][1]


def _narrowed(array: NDArray) -> NDArray:
    if array.size >= _LEAST_SIZE and array.dtype in (np.int64, np.float64):
        for dtype in (np.int16, np.int32) if array.dtype.kind == "i" else (np.float32,):
            with np.errstate(over="ignore"):
                narrow = array.astype(dtype, order="A")
            if np.array_equal(narrow, array, equal_nan=True):
                return narrow
    return array


def _flatten(value: Any, arrays: Distinct) -> Any:
    """Return `value` as JSON, with its numeric arrays moved to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [_flatten(item, arrays) for item in value]
    if isinstance(value, dict):
        return {"pairs": _flatten(list(value.items()), arrays)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _flatten(value.ravel().tolist(), arrays), "shape": list(value.shape)}
    if isinstance(value, np.ndarray):
        place = arrays.place(value)
        narrow = arrays.arrays[place].dtype != value.dtype
        return {"array": place} | ({"dtype": value.dtype.str} if narrow else {})
    name = next((name for name, record in RECORDS.items() if record is type(value)), None)
    if name is None:
        raise InputError(f"Cannot save {value!r}: labels must be text, numbers or booleans.")
    saved = [field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True)]
    return {"record": name, "fields": {key: _flatten(getattr(value, key), arrays) for key in saved}}


def _build(tree: Any, arrays: list[NDArray], version: int) -> Any:
    match tree:
        case list():
            return tuple(_build(item, arrays, version) for item in tree)
        case {"float": text}:
            return float(text)
        case {"pairs": pairs}:
            return dict(_build(pairs, arrays, version))
        case {"objects": items, "shape": shape}:
            return np.array(items, dtype=object).reshape(shape)
        case {"array": place, "dtype": dtype}:
            if np.dtype(dtype).kind not in "if":  # Wide text could take any amount of memory.
                raise ValueError("an array is not of numbers")
            arrays[place] = arrays[place].astype(dtype, copy=False)
            return arrays[place]
        case {"array": place}:
            return arrays[place]
        case {"record": name, "fields": fields}:
            fields = {key: _build(item, arrays, version) for key, item in fields.items()}
            for migration in MIGRATIONS[version - 1 :]:
                name, fields = migration(name, fields)
            return RECORDS[name](**fields)
    return tree
