"""The guided layer rule: layers side by side, blended by their scores for left-out rows."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.network.blend import Blend
from imrelm.training.growth import Stage
from imrelm.training.guided.background import in_background
from imrelm.training.guided.blending import Member, blend, mean_weights
from imrelm.training.guided.grids import PENALTY
from imrelm.training.guided.guide import Guide
from imrelm.training.guided.sharp import HEAD_START, Sharp
from imrelm.training.guided.smooth import Kind, Smooth, Weights
from imrelm.training.problem import Problem

GRIDS: Final = None  # The one kind that is grown rather than drawn.
_LINEAR_KINDS = (Guide.linear, Guide.linear_in_units)
KINDS: tuple[Kind | None, ...] = (
    Guide.smooth_radial,
    GRIDS,
    Guide.sharp_radial,
    Guide.dense,
    Guide.smooth_radial,
)
_SMOOTH_KINDS = len(set(KINDS) - {GRIDS})


class _Choice(NamedTuple):
    """What the rated rows settled for one layer, beside its penalty."""

    size: int | None
    guidance: Weights
    weights: NDArray
    bias: NDArray


def guided_rule(
    problem: Problem, rng: np.random.Generator, chosen: Stage | None
) -> Iterator[Stage]:
    sharp = Sharp(problem, rng)
    members, choices = [sharp.additive()], list[_Choice]()
    if not problem.probe.x.shape[1]:  # With no input, the additive layer is the mean.
        network = Blend((members[0].layer,), (members[0].readouts,), ((1.0,),))
        yield Stage(network, (), (), (PENALTY,), members[0].scores, 0.0, relevance=np.empty(0))
        return
    smooth, scales = Smooth(problem, rng), list[float]()
    for member in _members(problem, sharp, smooth, int(rng.integers(2**62)), chosen):
        members.append(member)
        if member.straight:
            continue
        if chosen:
            choices.append(chosen.choices[len(choices)])
        else:
            blended = blend(problem.coder.task.loss, members, problem.rated, scales)
            choices.append(_Choice(member.size, member.guidance, *blended))
        weights, bias = choices[-1][2:]
        scores = np.tensordot(weights, [member.scores for member in members], axes=1) + bias
        yield Stage(
            _network(problem, members, choices),
            (),
            (),
            tuple(member.alpha for member in members),
            scores,
            members[-1].correction,
            tuple(choices),
            chosen.relevance if chosen else _relevance(members, weights, smooth),
        )
        # From here on kinds only repeat, which is no use if none of the smooth ones has counted.
        drawn = weights[[each.saved is None and not each.straight for each in members]]
        if problem.settings.n_layers == "auto" and len(drawn) >= _SMOOTH_KINDS and not drawn.any():
            return


def _members(
    problem: Problem, sharp: Sharp, smooth: Smooth, seed: int, chosen: Stage | None
) -> Iterator[Member]:
    """Give the layers in order. While grids grow on one core, the others draw smooth layers."""
    settings = problem.settings
    depth = settings.n_layers if isinstance(settings.n_layers, int) else settings.max_layers
    kinds = [*itertools.islice(itertools.cycle(KINDS), len(chosen.choices) if chosen else depth)]
    # Smooth layers cannot read codes, which may be all that there is.
    lines = _LINEAR_KINDS if len(problem.coder.encoder.standard) else ()
    kinds = kinds if lines else [GRIDS]

    def grids(at: int) -> Member:
        return sharp.grids(seed + at, chosen.choices[at].size if chosen else None)

    def drawn() -> Iterator[Member]:
        errors, rated = list[NDArray](), problem.rated
        for at, kind in enumerate([*lines, *kinds], start=-len(lines)):
            if kind is GRIDS:
                continue
            weights: Weights = ()  # A straight line is too poor a guide.
            if at > 0:
                weights = (
                    chosen.choices[at].guidance if chosen else mean_weights(errors, rated.weight)
                )
            alpha = chosen.alphas[1 + len(lines) + at] if chosen else settings.alpha
            member = smooth.add(kind, seed + len(lines) + at, weights, alpha)
            errors.append(member.scores - rated.target)
            yield replace(member, straight=at < 0)

    first = kinds.index(GRIDS) if GRIDS in kinds else None
    growing = None if first is None else in_background(partial(grids, first))
    later, ready = drawn(), deque[Member]()
    for at, kind in enumerate([*lines, *kinds], start=-len(lines)):
        if kind is not GRIDS:
            yield ready.popleft() if ready else next(later)
        elif at == first and growing:
            while not growing.done() and (member := next(later, None)):
                ready.append(member)
            yield growing.result()
        else:
            yield grids(at)


def _network(problem: Problem, members: list[Member], choices: list[_Choice]) -> Blend:
    def of_layers(weights: NDArray) -> tuple[float, ...]:
        """The scores of grids include their head start, which the additive layer must give."""
        grids = sum(
            w for w, member in zip(weights, members, strict=False) if member.size is not None
        )
        return (float(weights[0] + HEAD_START * grids), *weights[1:].tolist())

    return Blend(
        tuple(member.layer for member in members),
        tuple(member.readouts for member in members),
        tuple(of_layers(choice.weights) for choice in choices),
        problem.cast(tuple(choice.bias for choice in choices)),
    )


def _relevance(members: list[Member], weights: NDArray, smooth: Smooth) -> NDArray:
    """Share each layer's part in the scores among the inputs: by loss saved, or by slope."""
    slopes = smooth.squared_slopes(weights[[member.saved is None for member in members]])
    relevance = np.zeros(len(slopes))
    for member, weight in zip(members, weights, strict=True):
        shares = slopes if member.saved is None else member.saved
        relevance += weight * np.std(member.scores, axis=0).sum() * shares / (shares.sum() or 1.0)
    return relevance
