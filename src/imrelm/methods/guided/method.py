"""The guided layer rule: layers side by side, blended by their scores for left-out rows."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Cells
from imrelm.data.encoder import Encoder
from imrelm.errors import InputError
from imrelm.methods.guided.background import in_background
from imrelm.methods.guided.correction import with_correction
from imrelm.methods.guided.guide import Guide
from imrelm.methods.guided.pooling import reblended
from imrelm.methods.guided.raw import with_raw_columns
from imrelm.methods.guided.sharp import HEAD_START, Sharp
from imrelm.methods.guided.smooth import Kind, Smooth, Weights
from imrelm.methods.guided.stacking import Member, blend, mean_weights
from imrelm.methods.guided.trees import PENALTY
from imrelm.network.stacked import Stacked
from imrelm.settings import Settings
from imrelm.training.method import Method, Stage, Trained, check_fit_memory
from imrelm.training.problem import Problem

# Guided layers take turns among several kinds, and one that does not help says little of the next.
GUIDED_DEFAULTS: dict[str, Any] = {"n_hidden": 500, "max_layers": 5, "patience": 4}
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


_MOST_FOR_SPARSE = 4 * 2**30
_SAMPLE_ROWS, _SAMPLE_NUMBERS = 50_000, 4_000_000


@dataclass(frozen=True, kw_only=True)
class StackedStage(Stage):
    alphas: tuple[float, ...]
    choices: tuple[_Choice, ...]
    relevance: NDArray
    linked: bool = False


class GuidedMethod(Method):
    defaults = GUIDED_DEFAULTS
    linked = True

    def checked(self, settings: Settings) -> Settings:
        settings.require("n_hidden", "a whole number of at least 1", settings.n_hidden != "auto")
        return settings

    def chooses(self, settings: Settings) -> bool:
        return True

    def sample_rows(self, columns: int) -> int:
        return min(_SAMPLE_ROWS, _SAMPLE_NUMBERS // columns)

    def encoder(self, standard: Encoder, sample: Cells) -> Encoder:
        return with_raw_columns(standard, sample)

    def check_memory(
        self, settings: Settings, rows: int, subsample: Cells, inputs: int, outputs: int
    ) -> None:
        nodes, held = settings.width, len(subsample)
        # Radial layers keep whole rows as centres, and every layer keeps its slopes.
        for_inputs = inputs * (5 * held + 2 * nodes + 10 * min(2 * held, 16 * nodes))
        _check_sparse(subsample, 8 * for_inputs)
        # It has no dual form, and keeps every layer's moments.
        check_fit_memory(nodes, 24 * nodes**2 + nodes * (5 * held + 64 * outputs), for_inputs)

    def grow(
        self, problem: Problem, seed: int, chosen: StackedStage | None = None
    ) -> Iterator[StackedStage]:
        return guided_rule(problem, np.random.default_rng(seed), chosen)

    def pooled(
        self, stages: list[StackedStage], folds: Sequence[tuple[StackedStage, Batch]]
    ) -> list[StackedStage]:
        return reblended(stages, folds) if stages[0].choices and not stages[0].linked else stages

    def finish(
        self, problem: Problem, stage: StackedStage, window: Batch | None, seed: int
    ) -> Trained:
        trained = with_correction(problem, stage, window, seed)
        return replace(trained, relevance=stage.relevance)


def _check_sparse(subsample: Cells, needed: int) -> None:
    """Nobody expects a small sparse matrix to take gigabytes, even where they are free."""
    if needed > _MOST_FOR_SPARSE and not isinstance(subsample.numbers, np.ndarray):
        raise InputError(
            f"Guided layers keep dense copies of rows, so these {subsample.numbers.shape[1]:,} sparse "
            f"columns would need about {needed / 2**30:,.1f} GiB of memory. Use RELM or IMRELM, or "
            "reduce the columns first, as with TruncatedSVD. To go ahead anyway, make X dense."
        )


def guided_rule(
    problem: Problem, rng: np.random.Generator, chosen: StackedStage | None
) -> Iterator[StackedStage]:
    sharp = Sharp(problem, rng)
    members, choices = [sharp.additive()], list[_Choice]()
    if not problem.subsample.x.shape[1]:  # With no input, the additive layer is the mean.
        network = Stacked((members[0].layer,), (members[0].readouts,), ((1.0,),))
        yield StackedStage(
            network,
            members[0].scores,
            PENALTY,
            alphas=(PENALTY,),
            choices=(),
            relevance=np.empty(0),
        )
        return
    smooth, scales = Smooth(problem, rng), list[float]()
    for member in _members(problem, sharp, smooth, int(rng.integers(2**62)), chosen):
        members.append(member)
        if member.straight:
            continue
        if chosen:
            choices.append(chosen.choices[len(choices)])
        else:
            blended = blend(problem.coder.task.loss, members, problem.validation, scales)
            choices.append(_Choice(member.size, member.guidance, *blended))
        weights, bias = choices[-1][2:]
        scores = np.tensordot(weights, [member.scores for member in members], axes=1) + bias
        yield StackedStage(
            _network(problem, members, choices),
            scores,
            members[-1].alpha,
            members[-1].correction,
            alphas=tuple(member.alpha for member in members),
            choices=tuple(choices),
            relevance=chosen.relevance if chosen else _relevance(members, weights, smooth),
            linked=problem.coder.task.loss.linked,
        )
        # From here on kinds only repeat, which is no use if none of the smooth ones has counted.
        drawn = weights[[each.saved is None and not each.straight for each in members]]
        if problem.settings.n_layers == "auto" and len(drawn) >= _SMOOTH_KINDS and not drawn.any():
            return


def _members(
    problem: Problem, sharp: Sharp, smooth: Smooth, seed: int, chosen: StackedStage | None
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
        errors, rated = list[NDArray](), problem.validation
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


def _network(problem: Problem, members: list[Member], choices: list[_Choice]) -> Stacked:
    def of_layers(weights: NDArray) -> tuple[float, ...]:
        """The scores of grids include their head start, which the additive layer must give."""
        grids = sum(
            w for w, member in zip(weights, members, strict=False) if member.size is not None
        )
        return (float(weights[0] + HEAD_START * grids), *weights[1:].tolist())

    return Stacked(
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
