"""The guided layer rule: layers side by side, blended by their scores for left-out rows."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.network.blend import Blend
from imrelm.training.growth import Stage
from imrelm.training.guided.blending import Member, blend, mean_weights
from imrelm.training.guided.grids import PENALTY
from imrelm.training.guided.guide import Guide
from imrelm.training.guided.sharp import HEAD_START, Sharp
from imrelm.training.guided.smooth import Kind, Smooth
from imrelm.training.problem import Problem

GRIDS = None  # The one kind that is grown rather than drawn.
_LINEAR_KINDS = (Guide.linear, Guide.linear_in_units)
KINDS: tuple[Kind | None, ...] = (
    Guide.smooth_radial,
    GRIDS,
    Guide.sharp_radial,
    Guide.dense,
    Guide.smooth_radial,
)


class _Choice(NamedTuple):
    """What the rated rows settled for one layer, beside its penalty."""

    size: int | None
    guidance: NDArray  # The weights of the smooth layers that aim the next.
    weights: NDArray
    bias: NDArray


def guided_rule(
    problem: Problem, rng: np.random.Generator, chosen: Stage | None
) -> Iterator[Stage]:
    settings, rated = problem.settings, problem.rated
    sharp = Sharp(problem, rng)
    members, choices = [sharp.additive()], list[_Choice]()
    if not problem.probe.x.shape[1]:  # With no input, the additive layer is the mean.
        network = Blend((members[0].layer,), (members[0].readouts,), ((1.0,),))
        yield Stage(network, (), (), (PENALTY,), members[0].scores, 0.0, relevance=np.empty(0))
        return
    smooth = Smooth(problem, rng)
    kinds = itertools.chain(_LINEAR_KINDS, itertools.cycle(KINDS))
    # Smooth layers cannot read codes, which may be all that there is.
    for kind in kinds if len(problem.coder.encoder.standard) else [GRIDS]:
        seed, earlier = int(rng.integers(2**63)), chosen and chosen.choices[len(choices)]
        if kind is None:
            members.append(sharp.grids(seed, earlier.size if earlier else None))
        else:
            alpha = chosen.alphas[len(members)] if chosen else settings.alpha
            member = smooth.add(kind, seed, choices[-1].guidance if choices else (), alpha)
            members.append(replace(member, straight=kind in _LINEAR_KINDS))
        if members[-1].straight:
            continue  # A straight line is too poor a guide.
        if earlier:
            choices.append(earlier)
        else:
            errors = [member.scores - rated.target for member in members if member.saved is None]
            guidance = mean_weights(errors, rated.weight) if errors else np.empty(0)
            blended = blend(problem.coder.task.loss, members, rated)
            choices.append(_Choice(members[-1].size, guidance, *blended))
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
