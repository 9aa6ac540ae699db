"""Grows a stack one member at a time, and weighs all members again after each."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from imrelm.data.cells import Batch, Cells
from imrelm.data.encoder import Encoder
from imrelm.errors import InputError
from imrelm.linalg.memory import check_memory
from imrelm.linalg.moments import Moments, MomentsList
from imrelm.linalg.threads import map_blocks, one_blas_thread, split
from imrelm.methods.guided.members import (
    AdditiveModel,
    BoostedTrees,
    Context,
    KernelRidge,
    LinearRidge,
    Member,
    Recipe,
)
from imrelm.methods.guided.random_features import FeatureSampler, dense_layer
from imrelm.methods.guided.sample import with_raw_columns
from imrelm.methods.guided.stacking import Stack, Stacker, Trial, needs_trial
from imrelm.network.layers import draw_weights
from imrelm.network.stacked import Adapted, Stacked
from imrelm.settings import Settings
from imrelm.training.method import Method, Stage, Trained
from imrelm.training.problem import Problem, window_moments
from imrelm.training.survey import fading

# Members take turns among several kinds, and one that does not help says little of the next.
GUIDED_DEFAULTS: dict[str, Any] = {"n_hidden": 500, "max_layers": 5, "patience": 4, "text": "auto"}
LINEAR = LinearRidge(FeatureSampler.linear), LinearRidge(FeatureSampler.linear_in_units)
KINDS: tuple[Recipe, ...] = (  # One for each depth, and then round again.
    KernelRidge(FeatureSampler.laplace_kernel),
    BoostedTrees(),
    KernelRidge(FeatureSampler.step_kernel, costly=True),
    KernelRidge(FeatureSampler.tanh_features),
    KernelRidge(FeatureSampler.laplace_kernel),
)
_MOST_FOR_SPARSE = 4 * 2**30  # Nobody expects a small sparse matrix to take more bytes than this.
_SAMPLE_ROWS, _SAMPLE_NUMBERS = 50_000, 4_000_000  # More would cost the trees time and memory.
_PRIOR_ROWS = 2500  # More would cover the inputs better, at a prediction each.
_ALPHA_PER_NODE = 0.002  # The errors to come are unknown, so the penalty cannot be validated.

T = TypeVar("T")
Weigh = Callable[[Sequence[Member]], Stack]


@dataclass(frozen=True, kw_only=True)
class StackedStage(Stage):
    """A stage with all that a refit repeats."""

    members: tuple[Member, ...]
    stacks: tuple[Stack, ...]  # One for each depth.
    relevance: NDArray
    weigher: Callable[[Batch], Weigh]  # To stack the members on other validation rows.


class GuidedMethod(Method):
    """Stacks an additive model, boosted trees and kernel ridge regressions with learnt metrics."""

    defaults = GUIDED_DEFAULTS
    linked = True
    reads_text = True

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
        # Kernel members keep whole rows as centres, and every ridge member keeps its gradients.
        for_inputs = inputs * (5 * held + 2 * nodes + 10 * min(2 * held, 16 * nodes))
        if 8 * for_inputs > _MOST_FOR_SPARSE and not isinstance(subsample.numbers, np.ndarray):
            raise InputError(
                f"Guided layers keep dense copies of rows, so these {subsample.numbers.shape[1]:,} "
                f"sparse columns would need about {8 * for_inputs / 2**30:,.1f} GiB of memory. Use "
                "RELM or IMRELM, or reduce the columns first, as with TruncatedSVD. To go ahead "
                "anyway, make X dense."
            )
        # It has no dual form, and keeps every layer's moments.
        for_nodes = 24 * nodes**2 + nodes * (5 * held + 64 * outputs)
        # The trees keep scores and gradients for each fold, and stacking every member's scores.
        sampled = min(rows, max(held, self.sample_rows(inputs + outputs)))
        check_memory(for_nodes, nodes, for_inputs, outputs * (35 * sampled + 20 * held))

    def grow(
        self, problem: Problem, seed: int, chosen: StackedStage | None = None
    ) -> Iterator[StackedStage]:
        recipes = [member.recipe for member in chosen.members] if chosen else plan(problem)
        tries = not chosen and needs_trial(problem, recipes)
        started = tries and _in_background(partial(Trial, problem, recipes, seed))
        context, fitted = Context(problem, seed), dict[Recipe, Member]()
        if tries:
            fitted = {recipe: recipe.fit(context) for recipe in recipes if not recipe.is_kernel}
            trial = started.result() if started else Trial(problem, recipes, seed)
            passed = trial.promising(list(fitted.values()))
            recipes = [recipe for recipe in recipes if recipe in fitted or recipe.place in passed]
        # A refit repeats its choices, and a trial has seen every kind already.
        may_end = problem.settings.n_layers == "auto" and not chosen and not tries
        members, stacks, weigher = list[Member](), list[Stack](), partial(_weigher, problem)
        weigh = (lambda _: chosen.stacks[len(stacks)]) if chosen else weigher(problem.validation)
        try:
            for member in _fit_members(recipes, context, fitted):
                members.append(member)
                if not member.recipe.adds_depth and len(members) < len(recipes):
                    continue
                stacks.append(stack := weigh(members))
                yield StackedStage(
                    network(problem, members, stacks),
                    stack.scores(members),
                    member.alpha,
                    member.correction,
                    members=tuple(members),
                    weigher=weigher,
                    stacks=tuple(stacks),
                    relevance=chosen.relevance if chosen else _relevance(context, members, stack),
                )
                # From here on kinds only repeat, which is no use if no kernel has any weight.
                repeats = member.recipe.place + 1 >= len(set(KINDS))
                useless = not stack.weights[[each.recipe.is_kernel for each in members]].any()
                if may_end and repeats and useless:
                    return
        finally:
            context.ended.set()

    def pooled(
        self, stages: list[StackedStage], folds: Sequence[tuple[StackedStage, Batch]]
    ) -> list[StackedStage]:
        """Stack again on all folds' validation rows, as one stretch of a series may mislead.

        The stages' networks are left as they are, since the members will be refitted on all rows.
        """
        each = zip(*(stage.members for stage, _ in folds), strict=True)
        members = [replace(own[-1], scores=np.vstack([one.scores for one in own])) for own in each]
        weigh = stages[0].weigher(Batch.join([rows for _, rows in folds]))
        stacks, restacked = list[Stack](), []
        for stage in stages:
            stacks.append(stack := weigh(so_far := members[: len(stage.members)]))
            restacked.append(replace(stage, scores=stack.scores(so_far), stacks=tuple(stacks)))
        return restacked

    def finish(
        self, problem: Problem, stage: StackedStage, window: Batch | None, seed: int
    ) -> Trained:
        """Freeze the stack, and add a random layer whose read-out will learn its errors online.

        That ridge regression starts from pseudo-observations: inputs from the fit or its window,
        each with a residual of zero, which together weigh as much as the rows of the fit. So it
        stays near zero until new rows outnumber those, or those fade.
        """
        settings, encoder = problem.settings, problem.coder.encoder
        loss, inputs = problem.coder.task.loss, encoder.free
        assert isinstance(stage.network, Stacked)
        frozen = stage.network.compacted()
        drawn = draw_weights(np.random.default_rng(seed), len(inputs), settings.width)
        layer = dense_layer(drawn, "sigmoid", problem.subsample.x[:, inputs])
        adapted = Adapted(frozen, loss, problem.cast(replace(layer, inputs=inputs)))
        if len(bound := np.setdiff1d(encoder.standard, inputs)):
            adapted = replace(adapted, bound=bound, signs=encoder.signs[bound])

        if window is None:
            moments = _prior(problem, adapted)
        else:
            scores = map_blocks(frozen, [window.x[part] for part in split(len(window), 1024)])
            window = replace(window, target=loss.mean(np.concatenate(list(scores), dtype=float)))
            moments = window_moments(adapted, window, settings.forgetting, problem.seen)
        weight, alpha = problem.subsample.weight, settings.alpha
        if isinstance(alpha, str):
            alpha = _ALPHA_PER_NODE * settings.width * float(weight / weight.sum() @ weight)
            unfaded = weight / fading(settings, problem.seen, problem.subsample.index)
            adapted = replace(adapted, row_weight=float(weight / weight.sum() @ unfaded))
        return Trained(adapted, moments, (alpha,), window, stage.relevance)


def plan(problem: Problem) -> list[Recipe]:
    """Return the recipes of a first fit, in order."""
    if not problem.subsample.x.shape[1]:  # With no input, the additive model is the mean.
        return [AdditiveModel()]
    if not len(problem.coder.encoder.free):  # Ridge members cannot read categories' codes.
        return [AdditiveModel(), BoostedTrees()]
    settings = problem.settings
    depth = settings.n_layers if isinstance(settings.n_layers, int) else settings.max_layers
    kinds = [AdditiveModel(), *LINEAR, *itertools.islice(itertools.cycle(KINDS), depth)]
    return [replace(kind, place=place) for place, kind in enumerate(kinds, depth - len(kinds))]


def _weigher(problem: Problem, rows: Batch) -> Weigh:
    """Layers that were asked for by number need not show a significant gain."""
    stacker = Stacker(rows, problem.coder.task.loss)
    return stacker.significant if problem.settings.n_layers == "auto" else stacker


def _fit_members(
    recipes: Sequence[Recipe], context: Context, fitted: dict[Recipe, Member]
) -> Iterator[Member]:
    """Yield the members in order. While the first trees grow on one core, the others work ahead."""
    trees = next((own for own in recipes if isinstance(own, BoostedTrees)), None)
    growing = trees and trees not in fitted and _in_background(partial(trees.fit, context))
    for i, recipe in enumerate(recipes):
        if growing and recipe is trees:
            fitted |= {own: own.fit(context) for own in recipes[i + 1 :] if not growing.done()}
            fitted[recipe] = growing.result()
        yield fitted.get(recipe) or recipe.fit(context)


def _in_background(job: Callable[[], T]) -> Future[T] | None:
    """Start a long job beside the caller's work, unless there is only one core to use."""
    with one_blas_thread() as cores:
        if cores == 1:
            return None
    future = Future[T]()

    def work() -> None:
        try:
            with one_blas_thread():
                result = job()
            future.set_result(result)
        except BaseException as error:
            future.set_exception(error)

    # Unlike a pool's thread, this one does not keep an interrupted program from ending.
    threading.Thread(target=work, daemon=True).start()
    return future


def network(problem: Problem, members: Sequence[Member], stacks: Sequence[Stack]) -> Stacked:
    """Put the members side by side. The first, the additive model, also supplies their offsets."""
    offsets = np.array([member.recipe.offset for member in members])
    return Stacked(
        tuple(member.layer for member in members),
        tuple(member.readouts for member in members),
        tuple((float(w[0] + w @ offsets[: len(w)]), *w[1:].tolist()) for w, _ in stacks),
        problem.cast(tuple(stack.bias for stack in stacks)),
    )


def _relevance(context: Context, members: list[Member], stack: Stack) -> NDArray:
    """Share each member's part in the scores among the inputs: by gain, or by squared gradient."""
    ridges = [member.recipe.least_squares for member in members]
    gradients = context.metric.diagonal(tuple(stack.weights[ridges]))
    relevance = np.zeros(len(gradients))
    for member, weight in zip(members, stack.weights, strict=True):
        shares = gradients if member.recipe.least_squares else member.gains
        relevance += weight * np.std(member.scores, axis=0).sum() * shares / (shares.sum() or 1.0)
    return relevance


def _prior(problem: Problem, network: Adapted) -> MomentsList:
    """Return the moments of pseudo-observations, at evenly spaced rows of the subsample."""
    step = -(-len(problem.subsample) // _PRIOR_ROWS)
    x, weight = problem.subsample.x[::step], problem.importance[::step]
    weight = weight * (problem.importance.sum() / weight.sum())

    def measure(rows: slice) -> Moments:
        scores = network.frozen(x[rows]).astype(float)  # As updates sum in float64.
        features, target = network.features_at(x[rows], scores), network.loss.mean(scores)
        few = len(scores) < features.values.shape[1]
        return features.moments(target, weight[rows], "rows" if few else "square")

    return MomentsList([reduce(Moments.__add__, map_blocks(measure, split(len(x), 2048)))])
