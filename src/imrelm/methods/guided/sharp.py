"""The layers for sharp effects: the additive one, and grids that start from its scores."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from imrelm.methods.guided.additive import fit_additive
from imrelm.methods.guided.sample import FOLDS, Sample
from imrelm.methods.guided.stacking import Member
from imrelm.methods.guided.trees import PENALTY, GridNode, Pace, Ranking, boost_trees
from imrelm.methods.guided.views import fit_view
from imrelm.network.layers import Linear, outputs
from imrelm.network.stacked import Guided
from imrelm.training.problem import Problem

# Grids start from this share of the additive layer's scores. From all of it they cannot undo its
# errors, and from none they spend their nodes on what it knows.
HEAD_START = 0.5
_PAIR_TRUST = 0.7  # With its many values, a pair can fit noise, so it must win clearly.
_MOST_VALUES = 30_000  # Nodes in a fold times outputs, which bounds the time and the model.


class Sharp:
    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.sample = problem, Sample.of(problem, rng)
        self.layer, self.by_fold, self.saved = fit_additive(self.sample)
        self.left_out = self.by_fold[self.sample.folds, np.arange(len(self.sample.x))]

    def additive(self) -> Member:
        validation = self.problem.held_out
        if validation is None:
            scores = self.left_out[self.sample.in_subsample]
        else:
            scores = outputs([self.layer], validation.x)
        return self._member(
            Guided(None, None, (self.layer,)), scores, self.saved, np.zeros(scores.shape[1])
        )

    def grids(self, seed: int, size: int | None) -> Member:
        """Grow grids on each fold, until its left-out rows or the validation rows stop gaining.

        With a `size`, grow that many nodes in each instead.
        """
        sample, validation = self.sample, self.problem.held_out
        rng = np.random.default_rng(seed)
        view, seen, owners = fit_view(sample, self.left_out, rng)
        view, ranking = self.problem.cast(view), Ranking.of([column[:, 0] for column in seen])
        ranks, target, start = ranking(seen, FOLDS), sample.target, self.by_fold
        left_out = sample.folds == np.arange(FOLDS)[:, None]
        weight, held = sample.weight * ~left_out, sample.weight * left_out
        if validation is not None:  # Its rows follow the sample's, and every fold holds them.
            x, shape = validation.x, (FOLDS, len(validation))
            ranks = np.dstack([ranks, ranking(view(x).T, FOLDS)])
            target = np.vstack(
                [target, self.problem.coder.task.loss.narrowed(validation.target)[1]]
            )
            start = np.hstack([start, np.tile(outputs([self.layer], x), (FOLDS, 1, 1))])
            weight = np.hstack([weight, np.zeros(shape)])
            held = np.hstack([0 * held, np.broadcast_to(validation.weight, shape)])
        level = sample.loss.link(np.average(sample.target, axis=0, weights=sample.weight))
        start, width = HEAD_START * start + (1 - HEAD_START) * level, target.shape[1]
        most = min(2 * self.problem.settings.width, _MOST_VALUES // width)
        most = most if size is None else size
        trust = np.where(owners[:, 0] == owners[:, 1], 1.0, _PAIR_TRUST)
        nodes, scores = boost_trees(
            sample.loss, ranks, trust, target, start, weight, held, most, rng, Pace()
        )
        if validation is None:
            scores = scores[sample.folds[sample.in_subsample], sample.in_subsample]
        else:
            scores = scores[:, len(sample.x) :].mean(axis=0)
        saved = self.saved * (1 - (1 - HEAD_START) ** 2)
        for node in nodes:
            np.add.at(saved, owners[node.columns], node.gains[..., None] / FOLDS)
        first = np.zeros((1, 1), int)
        idle = GridNode(first, first, np.zeros((1, 2, width)), np.zeros((1, 1)))
        layer = Guided(view, None, (ranking.grids(nodes or [idle]),))
        member = self._member(layer, scores, saved, (1 - HEAD_START) * level)
        return replace(member, size=len(nodes))

    def _member(self, layer: Guided, scores: NDArray, saved: NDArray, bias: NDArray) -> Member:
        widening = self.sample.widening
        layer, readout = self.problem.cast((layer, Linear(widening, bias @ widening)))
        return Member(layer, (readout,), scores @ widening, PENALTY, 0.0, saved)
