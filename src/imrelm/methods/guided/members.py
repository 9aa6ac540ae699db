"""The members of the stack, and the recipes that fit them.

A recipe leaves some choices "auto". The member that it fits carries the recipe with those choices
made, so to refit on other rows is to fit each member's recipe again.
"""

import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.guided.additive import fit_additive
from imrelm.methods.guided.boosting import PENALTY, Boosting, BoostingFolds, Ranking, boost_trees
from imrelm.methods.guided.kernel_ridge import Draw, MetricLearner, Weights
from imrelm.methods.guided.sample import Sample
from imrelm.methods.guided.tree_inputs import fit_tree_inputs
from imrelm.network.layers import Linear, outputs
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem
from imrelm.validation.splitter import FOLDS

_PAIR_GAIN = 0.7  # With its many values, a pair of inputs can fit noise, so it must win clearly.
_MOST_VALUES = 30_000  # Trees in a fold times outputs, which bounds the time and the model's size.


class Context:
    """What the members of one fit have in common."""

    def __init__(self, problem: Problem, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.problem, self.sample = problem, Sample.of(problem, rng)
        self.additive = fit_additive(self.sample)
        self.metric, self.seed = MetricLearner(problem, rng), int(rng.integers(2**62))
        # Ctrl-C reaches only the main thread, so it tells the others.
        self.ended = threading.Event()


@dataclass(frozen=True)
class Member:
    """A fitted layer, with what stacking needs to know of it."""

    recipe: "Recipe"
    layer: Guided
    readouts: tuple[Linear, ...]
    scores: NDArray  # For the validation rows, which it has not learnt.
    alpha: float = PENALTY
    correction: float = 0.0  # The most that a forced factorisation added to a diagonal.
    gains: NDArray = field(default_factory=lambda: np.empty(0))  # The loss that each input saves.


@dataclass(frozen=True, kw_only=True)
class Recipe(ABC):
    """How to fit one member."""

    place: int = 0  # It varies the seed. Members that add depth count from 0, the others up to −1.

    adds_depth: ClassVar[bool] = True  # False if it only joins the stacks of those after it.
    least_squares: ClassVar[bool] = False  # True if it minimises squared error, whatever the loss.
    offset: ClassVar[float] = 0.0  # The share of the additive model's scores that its own include.

    @property
    def is_kernel(self) -> bool:
        return self.least_squares and self.adds_depth

    @abstractmethod
    def fit(self, context: Context) -> Member: ...

    def _widened(self, context: Context, layer: Guided, scores: NDArray, bias: NDArray) -> Member:
        """Make a member of a layer whose scores have the sample's columns."""
        widening = context.sample.widening
        layer, readout = context.problem.cast((layer, Linear(widening, bias @ widening)))
        return Member(self, layer, (readout,), scores @ widening)


class AdditiveModel(Recipe):
    """A generalised additive model. Its penalties come from the evidence, not from validation."""

    adds_depth = False

    def fit(self, context: Context) -> Member:
        node, by_fold, gains = context.additive
        left_out = context.sample.out_of_fold(by_fold)[context.sample.in_subsample]
        scores = context.problem.on_validation(lambda x: outputs([node], x), left_out)
        layer, bias = Guided(None, None, (node,)), np.zeros(scores.shape[1])
        return replace(self._widened(context, layer, scores, bias), gains=gains)


@dataclass(frozen=True)
class BoostedTrees(Recipe):
    """Gradient-boosted oblivious trees: the mean of five folds, with early stopping."""

    trees: int | Literal["auto"] = "auto"  # The most in each fold.

    # From all of the additive model's scores the trees cannot undo its errors, and from none they
    # are spent on what it knows.
    offset = 0.5

    def fit(self, context: Context) -> Member:
        problem, sample, additive = context.problem, context.sample, context.additive
        rng = np.random.default_rng(context.seed + self.place)
        view, columns, owners = fit_tree_inputs(sample, sample.out_of_fold(additive.by_fold), rng)
        view, ranking = problem.cast(view), Ranking.of([column[:, 0] for column in columns])
        bias, ranks = (1 - self.offset) * sample.constant, ranking(columns)
        start = self.offset * additive.by_fold + bias
        folds = BoostingFolds.of(sample.folds, ranks, sample.target, start, sample.weight)
        if rows := problem.held_out:
            target = problem.coder.task.loss.narrowed(rows.target)[1]
            start = self.offset * outputs([additive.node], rows.x) + bias
            folds = folds.validated_on(ranking(view(rows.x).T), target, start, rows.weight)
        most = min(2 * problem.settings.width, _MOST_VALUES // len(bias))
        factors = np.where(owners[:, 0] == owners[:, 1], 1.0, _PAIR_GAIN)
        options = Boosting(most if self.trees == "auto" else self.trees, factors)
        if sample.signs.any():
            options = options._replace(signs=sample.signs[owners[:, 0]])
        trees, by_fold = boost_trees(sample.loss, folds, options, rng, context.ended.is_set)

        left_out = sample.out_of_fold(by_fold)[sample.in_subsample]
        scores = problem.on_validation(lambda _: by_fold[:, len(sample.x) :].mean(axis=0), left_out)
        gains = additive.gains * (1 - (1 - self.offset) ** 2)  # Its share of a quadratic loss.
        for tree in trees:
            np.add.at(gains, owners[tree.columns], tree.gains[..., None] / FOLDS)
        layer = Guided(view, None, (ranking.ensemble(trees, len(bias)),))
        member = replace(self, trees=len(trees) // FOLDS)._widened(context, layer, scores, bias)
        return replace(member, gains=gains)


@dataclass(frozen=True)
class KernelRidge(Recipe):
    """Ridge regression on kernel or random features, under a metric from the earlier ones."""

    draw: Draw
    alpha: float | str = "auto"
    metric: Weights | Literal["auto"] = "auto"  # The weight in it of each earlier ridge member.
    costly: bool = False  # True if a trial must show that it adds to the other kernel members.

    least_squares = True

    def fit(self, context: Context) -> Member:
        return self.fit_under(context.metric, context.seed)

    def fit_under(self, learner: MetricLearner, seed: int) -> Member:
        metric = self.metric
        if metric == "auto":  # The first has only straight lines before it: too poor a guide.
            metric = learner.best_weights() if self.place > 0 else ()
        alpha = learner.problem.settings.alpha if self.alpha == "auto" else self.alpha
        fit = learner.add(self.draw, seed + self.place + 2, metric, alpha)
        return Member(replace(self, alpha=fit.alpha, metric=metric), *fit)


class LinearRidge(KernelRidge):
    """Plain ridge regression."""

    adds_depth = False
