"""Monotonic constraints in a fit: the columns that they bind, and what they cost.

The guarantee is that a non-negative sum of monotone parts is monotone. Each part that reads a
constrained number keeps to `Encoder.signs`, and all others read only `Encoder.free`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Schema
from imrelm.data.spelling import name_key
from imrelm.errors import InputError, Remedy, listing, warn
from imrelm.methods import METHODS
from imrelm.methods.guided.additive import contrary_effects
from imrelm.methods.guided.sample import Sample
from imrelm.series.timing import Series
from imrelm.settings import Settings
from imrelm.training.method import Growth, cross_validate
from imrelm.training.problem import Coder, Problem
from imrelm.training.progress import Progress

_NOTABLE = 0.02  # The share of the error that is worth a warning, and a second fit to measure it.


def constrained(coder: Coder, settings: Settings, series: Series | None) -> Coder:
    """Give the encoder each column's direction. A sensor's windows take that of their input."""
    encoder, task = coder.encoder, coder.task
    if settings.monotonic_cst is None:
        return coder
    schema = series.schema if series else encoder.schema
    if not (directions := _directions(settings.monotonic_cst, schema)).any():
        return coder
    for place in np.flatnonzero(directions):
        name = schema.names[place]
        kind = "channel" if name in encoder.schema.channels else schema.kinds[place]
        if kind != "number":
            raise InputError(f"Only numbers take monotonic constraints, but {name!r} is a {kind}.")
    if not (task.has_intervals or (task.labels is not None and task.width <= 2)):
        outputs = listing(task.outputs)
        raise InputError(f"Monotonic constraints are for quantities or two classes, not {outputs}.")
    if series:
        directions = np.pad(directions, (0, len(series.targets)))[series.owners]
    return replace(coder, encoder=replace(encoder, directions=directions))


def _directions(asked: dict | tuple, schema: Schema) -> NDArray:
    labels = schema.labels or schema.names
    if not isinstance(asked, dict):
        if len(asked) != len(labels):
            wanted = f"one for each of the {len(labels)} columns, {listing(labels)}"
            raise InputError(f"There are {len(asked)} monotonic constraints. Give {wanted}.")
        asked = dict(zip(labels, asked, strict=True))
    elif asked and not schema.named:
        remedy = Remedy("Give an array with −1, 0 or 1 for each.")
        raise InputError("The columns have no names for the constraints to go by.", remedy)
    signs: dict[str, int] = {}
    for name, sign in asked.items():
        key = name_key(str(name))
        alike = [name] if name in labels else [n for n in labels if name_key(n) == key]
        if len(alike) != 1:
            raise InputError(f"No input is named {name!r}. Constrain one of {listing(labels)}.")
        if signs.setdefault(alike[0], sign) != sign:
            raise InputError(f"{name!r} has two monotonic constraints. Give it one.")
    return np.array([signs.get(n, 0) for n in (schema.labelled if schema.labels else labels)], int)


def warn_of_cost(
    folds: Sequence[Problem], growth: Growth, seed: int, series: Series | None
) -> None:
    """If an additive model goes against a constraint, compare with a fit that has none."""
    problem, encoder = folds[-1], folds[-1].coder.encoder
    if not encoder.signs.any():
        return
    free = list(map(_freed, folds))
    owners = series.owners[encoder.owners] if series else encoder.owners
    sample = Sample.of(free[-1], np.random.default_rng(seed))
    sizes = contrary_effects(sample, encoder.signs, owners)
    if not (names := [encoder.schema.names[own] for own in sizes if sizes[own] > _NOTABLE]):
        return
    problem.progress.say("Fitting without the monotonic constraints, to see what they cost.")
    other = cross_validate(METHODS[problem.settings.method], free, seed, "")
    error, least = (own.history[own.depth - 1]["error"] for own in (growth, other))
    measure = problem.coder.task.scorer.error_name
    if error > (1 + _NOTABLE) * least:
        warn(
            f"The data go against the direction given for {listing(names)}. The constraints raise "
            f"the validation {measure} from {least:.4g} to {error:.4g}. Check "
            "the direction. If it is right, the data may show how people react to the target.",
            "costly constraint",
            names,
        )


def _freed(problem: Problem) -> Problem:
    coder = replace(problem.coder, encoder=replace(problem.coder.encoder, directions=None))
    return replace(problem, coder=coder, progress=Progress())
