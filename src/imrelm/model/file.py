"""The model file: an uncompressed .npz of arrays, with a JSON manifest that says how they fit.

Nothing in it is code. The manifest can name only the records in `_RECORDS`, and a record's fields
are the format: to change one, raise VERSION and migrate the older manifests in `read_model`.
"""

import dataclasses
import hashlib
import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import InputError
from imrelm.linalg.moments import Moments
from imrelm.model.atomic import PathLike, replacing
from imrelm.model.calibration import Calibration, Outcomes
from imrelm.model.model import Batch, Model, Origin, UpdateState
from imrelm.model.settings import Settings
from imrelm.model.targets import Classes, Tags, Values
from imrelm.network.blend import Blend, Centres, Guided
from imrelm.network.layers import Dense, Linear
from imrelm.network.network import Chain
from imrelm.network.nodes import Gates, Router, Stairs, Unbent
from imrelm.tables.cells import Cells, Rows, Schema
from imrelm.tables.encoder import Cycles, Encoder, Gaps, Levels, Scaled

VERSION = 1
MAX_BYTES = 16 * 2**30
_MAX_MANIFEST_BYTES = 256 * 2**20
_MANIFEST = "manifest.json"

_RECORDS: dict[str, Any] = {
    record.__name__: record
    for group in (
        (Model, Origin, Settings, Calibration, Outcomes, Values, Classes, Tags),
        (Encoder, Schema, Scaled, Gaps, Cycles, Levels),
        (Chain, Dense, Linear, Blend, Guided, Centres, Gates, Router, Stairs, Unbent),
        (UpdateState, Moments, Batch, Rows, Cells),
    )
    for record in group
}


def write_model(model: Model, path: PathLike) -> None:
    arrays: list[NDArray] = []
    tree = _flatten(model, arrays)
    if (size := sum(array.nbytes for array in arrays)) > MAX_BYTES - _MAX_MANIFEST_BYTES:
        raise InputError(
            f"The model takes {size / 2**30:.0f} GiB, too much for a model file. "
            "Save it with updatable=False."
        )
    manifest = {"format": "imrelm", "version": VERSION, "sha256": _digest(tree, arrays)}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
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
    file = check_model_file(path)
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                return _read(archive, file)
        except _Newer:
            raise
        except Exception as error:  # A damaged archive can fail in almost any way.
            raise InputError(
                f"{path} is not an imrelm model file, or it was cut short or altered ({error}). "
                "Copy it again from its source, or fit the model again."
            ) from error


class _Newer(InputError):
    pass


def _read(archive: zipfile.ZipFile, file: Path) -> Model:
    members = archive.infolist()
    packed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
    if packed or sum(member.file_size for member in members) > file.stat().st_size:
        raise ValueError("its contents are compressed, or larger than the file")
    if archive.getinfo(_MANIFEST).file_size > _MAX_MANIFEST_BYTES:
        raise ValueError("its manifest is too large")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] != "imrelm" or manifest["version"] < 1:
        raise ValueError("it is in another format")
    if manifest["version"] > VERSION:
        raise _Newer(
            f"{file} is in format version {manifest['version']}, from a newer imrelm; this one "
            f"reads up to version {VERSION}. Upgrade imrelm."
        )
    arrays = [_read_array(archive.read(f"{i}.npy")) for i in range(len(members) - 1)]
    if _digest(manifest["model"], arrays) != manifest["sha256"]:
        raise ValueError("its checksum is wrong")
    model: Model = _build(manifest["model"], arrays)
    # Parts that do not fit together should fail here, not later.
    model.targets.predict(model.scores(Cells.of_gaps(model.encoder.schema, 1)))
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


def _flatten(value: Any, arrays: list[NDArray]) -> Any:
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
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if _RECORDS.get(type(value).__name__) is not type(value):
        raise InputError(f"Cannot save {value!r}: labels must be text, numbers or booleans.")
    saved = [field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True)]
    fields = {name: _flatten(getattr(value, name), arrays) for name in saved}
    return {"record": type(value).__name__, "fields": fields}


def _build(tree: Any, arrays: list[NDArray]) -> Any:
    match tree:
        case list():
            return tuple(_build(item, arrays) for item in tree)
        case {"float": text}:
            return float(text)
        case {"pairs": pairs}:
            return dict(_build(pairs, arrays))
        case {"objects": items, "shape": shape}:
            return np.array(items, dtype=object).reshape(shape)
        case {"array": place}:
            return arrays[place]
        case {"record": name, "fields": fields}:
            return _RECORDS[name](**{key: _build(item, arrays) for key, item in fields.items()})
    return tree
