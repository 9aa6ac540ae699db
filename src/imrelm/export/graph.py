"""Traces array operations into an ONNX graph, so that the export has no copy of the maths.

The model's own forward pass runs on `Value`s, whose array namespace is a `Graph`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imrelm.errors import require
from imrelm.storage.file import Distinct
from imrelm.version import __version__

_OPSETS = {"": 18, "ai.onnx.ml": 2}
_IR_VERSION = 8  # The oldest that has these operator sets, so that older runtimes load the file.
_TABLES = {"i": np.int64, "u": np.int64, "U": object}  # The types that labels are given as.


def _operator(name: str, dtype: Any = None) -> Callable[..., "Value"]:
    """Return the method of `Value` that adds this ONNX operator."""
    return lambda x, *others: x.namespace.node(name, x, *others, dtype=dtype)


@dataclass(frozen=True, eq=False)
class Value:
    """Stands in for a matrix of rows. It never changes: `z += 1` rebinds `z`."""

    namespace: "Graph"
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # Makes NumPy leave mixed operations to this class.

    T = property(_operator("Transpose"))
    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __matmul__ = _operator("MatMul")
    __gt__ = _operator("Greater", bool)

    def __getitem__(self, key: slice | tuple[slice, Any]) -> "Value":
        """Pick rows, as in `x[start:stop]`, or columns, as in `x[:, columns]`."""
        if isinstance(key, slice):
            return self.namespace.take(self, np.arange(key.start, key.stop), axis=0)
        return self.namespace.take(self, key[1], axis=1)


class Graph:
    """Offers the NumPy functions that the encoder and the layers use."""

    def __init__(self, dtype: str) -> None:
        self.onnx = require("onnx", extra="onnx")
        self._helper, self.real = self.onnx.helper, np.dtype(dtype)
        self._nodes: list[Any] = []
        self.constants: list[Any] = []
        self._distinct, self._values = Distinct(), dict[int, Value]()
        self._ports: dict[str, list[Any]] = {"input": [], "output": []}
        self.signature: list[tuple[str, str, str, str]] = []  # Each of those, in words.

    def input(self, name: str, dtype: Any, shape: Sequence[int]) -> Value:
        return self._declared("input", Value(self, name, np.dtype(dtype)), shape)

    def output(self, name: str, value: Value, shape: Sequence[int]) -> None:
        self._declared("output", self.node("Identity", value, name=name), shape)

    def _declared(self, role: str, value: Value, shape: Sequence[int]) -> Value:
        type_name, sizes = "string" if value.dtype == object else value.dtype.name, ["rows", *shape]
        self.signature.append((role, value.name, type_name, ", ".join(map(str, sizes))))
        kind = self._helper.np_dtype_to_tensor_dtype(value.dtype)
        self._ports[role].append(self._helper.make_tensor_value_info(value.name, kind, sizes))
        return value

    def constant(self, values: Any, dtype: Any) -> Value:
        array = np.asarray(values, dtype)
        if array.dtype == object:
            return self._stored(array)
        place = self._distinct.place(array.copy("C"))
        if place not in self._values:  # Runtimes widen a constant once, when they load the graph.
            narrow = self._stored(self._distinct.arrays[place])
            self._values[place] = self.astype(narrow, array.dtype)
        return self._values[place]

    def _stored(self, array: NDArray) -> Value:
        value = Value(self, f"imrelm:constant:{len(self.constants)}", array.dtype)
        self.constants.append(self.onnx.numpy_helper.from_array(array, value.name))
        return value

    def node(
        self, operator: str, *inputs: Any, dtype: Any = None, name: str = "", **attributes: Any
    ) -> Value:
        """Add an operation. Plain numbers and arrays take the type of the first input."""
        attributes.pop("out", None)  # A graph never works in place.
        first = inputs[0].dtype
        names = [(x if isinstance(x, Value) else self.constant(x, first)).name for x in inputs]
        own = f"imrelm:{operator}:{len(self._nodes)}"  # Before 1.21, ONNX Runtime needs node names.
        node = self._helper.make_node(operator, names, [name or own], own, **attributes)
        self._nodes.append(node)
        return Value(self, name or own, np.dtype(dtype or first))

    def model(self, properties: dict[str, str]) -> Any:
        helper, nodes = self._helper, self._nodes
        graph = helper.make_graph(nodes, "imrelm", *self._ports.values(), self.constants)
        domains = {node.domain for node in nodes}
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid(name, _OPSETS[name]) for name in sorted(domains)],
            ir_version=_IR_VERSION,
            producer_name="imrelm",
            producer_version=__version__,
        )
        helper.set_model_props(model, properties)
        return model

    def astype(self, x: Value, dtype: Any) -> Value:
        dtype = np.int32 if dtype is np.uint8 else dtype  # Runtimes cannot add bytes.
        kind = self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return x if x.dtype == dtype else self.node("Cast", x, dtype=dtype, to=kind)

    def argmax(self, x: Value, axis: int) -> Value:
        return self.node("ArgMax", x, dtype=np.int64, axis=axis, keepdims=0)

    def take(self, x: Any, places: Any, axis: int, mode: str = "") -> Value:
        if not isinstance(x, Value):
            x = self.constant(x, _TABLES.get(x.dtype.kind, x.dtype))
        places = places if isinstance(places, Value) else self.constant(places, np.int64)
        return self.node("Gather", x, places, axis=axis)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        return self.node("Concat", *parts, axis=axis)

    def where(self, condition: Value, yes: Any, no: Any) -> Value:
        dtype = next((x.dtype for x in (yes, no) if isinstance(x, Value)), self.real)
        yes, no = (x if isinstance(x, Value) else self.constant(x, dtype) for x in (yes, no))
        return self.node("Where", condition, yes, no, dtype=dtype)

    def clip(self, x: Value, low: float, high: float | None, out: Any = None) -> Value:
        return self.node("Clip", x, low, *([] if high is None else [high]))

    def max(self, x: Value, axis: int, keepdims: bool) -> Value:
        return self.node("ReduceMax", x, self.constant([axis], np.int64), keepdims=keepdims)

    def sum(self, x: Value, axis: int, keepdims: bool) -> Value:
        return self.node("ReduceSum", x, self.constant([axis], np.int64), keepdims=keepdims)

    minimum = partialmethod(node, "Min")
    maximum = partialmethod(node, "Max")
    equal = partialmethod(node, "Equal", dtype=bool)
    isnan = partialmethod(node, "IsNaN", dtype=bool)
    sigmoid = partialmethod(node, "Sigmoid")
    tanh = partialmethod(node, "Tanh")
    exp = partialmethod(node, "Exp")
    log = partialmethod(node, "Log")
    sqrt = partialmethod(node, "Sqrt")
    sin = partialmethod(node, "Sin")
    floor = partialmethod(node, "Floor")
