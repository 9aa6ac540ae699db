"""FC-IMRELM: a random first layer, then added layers that are fitted to an ideal output.

The paper adds layers until generalisation peaks, which `training.method` measures.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from imrelm.data.cells import Batch
from imrelm.errors import InputError, Remedy
from imrelm.linalg.moments import Moments
from imrelm.methods.paper.first_layer import first_layer
from imrelm.methods.paper.folds import Folds
from imrelm.methods.paper.growing import GrowingChain
from imrelm.network.layers import INVERSES
from imrelm.network.network import Chain
from imrelm.settings import Settings
from imrelm.training.method import Method, Stage, Trained
from imrelm.training.problem import Problem


@dataclass(frozen=True, kw_only=True)
class ChainStage(Stage):
    """A chain, with the choices that a refit repeats."""

    first: Chain
    alphas: tuple[float, ...]  # Of each layer so far.
    moments: Moments  # Of the top layer.


class IMRELM(Method):
    """The incremental multiple-hidden-layer regularised extreme learning machine."""

    defaults: ClassVar[dict[str, Any]] = {"tries_differences": True}

    def checked(self, settings: Settings) -> Settings:
        settings.require("activation", " or ".join(INVERSES), settings.activation in INVERSES)
        return super().checked(settings)

    def grow(
        self, problem: Problem, seed: int, chosen: ChainStage | None = None
    ) -> Iterator[ChainStage]:
        if chosen:
            grown, needs_folds = GrowingChain(problem, chosen.first).solve(chosen.alphas[0]), False
        else:
            grown, needs_folds = first_layer(problem, seed)
        alphas: tuple[float, ...] = ()
        folds, approved = None, True
        while True:
            alphas += (grown.solver.alpha,)
            yield ChainStage(
                grown.chain,
                grown.scores,
                alphas[-1],
                max(grown.correction, float(grown.solver.factor.correction.max())),
                approved=approved,
                first=grown.first,
                alphas=alphas,
                moments=grown.ridge.moments,
            )
            alpha = chosen.alphas[len(alphas)] if chosen else problem.settings.alpha
            if needs_folds:  # Not in the paper: folds choose α, and must confirm the layer.
                folds = folds or Folds(problem, grown.first)
                approved, alpha = folds.add_layer(), folds.error.alpha
            if not grown.add_layer():
                return
            grown.solve(alpha)

    def finish(
        self, problem: Problem, stage: ChainStage, window: Batch | None, seed: int
    ) -> Trained:
        return Trained(stage.network, (stage.moments,), (stage.alpha,), window)


class RELM(IMRELM):
    """The regularised ELM: the first layer alone, so its activation needs no inverse."""

    def checked(self, settings: Settings) -> Settings:
        if settings.n_layers not in ("auto", 1):
            remedy = Remedy(command=f"For {settings.n_layers}, use --method imrelm.")
            raise InputError("The method relm has one layer.", remedy)
        return Method.checked(self, replace(settings, n_layers=1))
