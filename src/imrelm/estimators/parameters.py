"""Describes each parameter once, for the docstrings of all the classes that take it."""

import inspect
from typing import TypeVar

import numpy as np

Seed = int | np.random.RandomState | np.random.Generator | None
Class = TypeVar("Class", bound=type)

_MEANINGS = {
    "n_hidden": "Nodes in each hidden layer.",
    "alpha": 'The ridge penalty, 1/C in the paper. "auto" picks one for each layer.',
    "layer_alpha": "The penalty on an added layer's weights. None takes the read-out's.",
    "activation": '"sigmoid" or "tanh". A single layer also takes "relu".',
    "n_layers": 'The number of hidden layers, or "auto" to grow while the error falls.',
    "max_layers": 'The most layers that "auto" tries.',
    "patience": "Growth stops after this many layers without a gain.",
    "tol": "The share by which the squared error must fall to count as a gain.",
    "class_weight": '"balanced", or a weight for each class.',
    "ordered": "Rows are in time order: validate on the last fifth, then train on all.",
    "forgetting": "Each new row multiplies the weight of all earlier rows by this factor.",
    "window": "Count only this many of the latest rows, which the model then stores.",
    "standardize": "Scale numeric inputs robustly, and bound them softly.",
    "dtype": '"float64", or "float32" for about twice the speed.',
    "device": 'Where the passes over the data run: "cpu", "cuda", "cuda:N" or "torch:cpu".',
    "random_state": "Seeds the random nodes and the choice of probe rows.",
    "verbose": "Show progress on standard error.",
}


def documented(estimator: Class) -> Class:
    entries = [
        f"{name} : default={parameter.default!r}\n    {_MEANINGS[name]}\n"
        for name, parameter in inspect.signature(estimator).parameters.items()
    ]
    section = "\n\nParameters\n----------\n" + "".join(entries)
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "") + section
    return estimator
