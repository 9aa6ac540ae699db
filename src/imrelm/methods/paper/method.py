"""FC-IMRELM: a random first layer, then layers solved to match an ideal output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from imrelm.data.cells import Batch
from imrelm.errors import InputError, Remedy
from imrelm.linalg.moments import Moments
from imrelm.methods.paper.first_layer import first_layer
from imrelm.methods.paper.folds import Folds
from imrelm.methods.paper.growing import First, GrowingChain
from imrelm.network.activations import INVERSES
from imrelm.settings import Settings
from imrelm.training.method import Method, Stage, Trained
from imrelm.training.problem import Problem


@dataclass(frozen=True, kw_only=True)
class ChainStage(Stage):
    first: First
    alphas: tuple[float, ...]  # Of each layer so far.
    moments: Moments  # Of the top layer.


class IMRELM(Method):
    def checked(self, settings: Settings) -> Settings:
        settings.require("activation", " or ".join(INVERSES), settings.activation in INVERSES)
        return super().checked(settings)

    def grow(
        self, problem: Problem, seed: int, chosen: ChainStage | None = None
    ) -> Iterator[ChainStage]:
        if chosen:
            stack, doubted = GrowingChain(problem, chosen.first).solve(chosen.alphas[0]), False
        else:
            stack, doubted = first_layer(problem, np.random.default_rng(seed))
        alphas: tuple[float, ...] = ()
        folds, approved = None, True
        while True:
            alphas += (stack.solver.alpha,)
            yield ChainStage(
                stack.chain,
                stack.scores,
                alphas[-1],
                max(stack.correction, float(stack.solver.factor.correction.max())),
                approved=approved,
                first=stack.first,
                alphas=alphas,
                moments=stack.ridge.moments,
            )
            alpha = chosen.alphas[len(alphas)] if chosen else problem.settings.alpha
            if doubted:
                folds = folds or Folds(problem, stack.first)
                approved, alpha = folds.deepen(), folds.rating.alpha
            if not stack.deepen():
                return
            stack.solve(alpha)

    def finish(
        self, problem: Problem, stage: ChainStage, window: Batch | None, seed: int
    ) -> Trained:
        return Trained(stage.network, (stage.moments,), (stage.alpha,), window)


class RELM(IMRELM):
    """The first layer alone, so its activation needs no inverse."""

    def checked(self, settings: Settings) -> Settings:
        if settings.n_layers not in ("auto", 1):
            remedy = Remedy(command=f"For {settings.n_layers}, use --method imrelm.")
            raise InputError("The method relm has one layer.", remedy)
        return Method.checked(self, replace(settings, n_layers=1))
