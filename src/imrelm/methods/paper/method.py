"""FC-IMRELM: a random first layer, then added layers that are fitted to an ideal output.

The paper adds layers until generalisation peaks, which `training.method` measures.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from imrelm.data.cells import Batch
from imrelm.errors import InputError, Remedy
from imrelm.linalg.moments import Moments
from imrelm.methods.paper.choices import Additions, first_layer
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
            grown = GrowingChain(problem, chosen.first).solve(chosen.alphas[0])
            additions: Additions = ((alpha, True) for alpha in chosen.alphas[1:])
        else:
            grown, additions = first_layer(problem, seed)

        yield _stage(grown, approved=True)
        for alpha, approved in additions:
            if not grown.add_layer():
                return
            yield _stage(grown.solve(alpha), approved)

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


def _stage(grown: GrowingChain, approved: bool) -> ChainStage:
    layer = grown.chain, grown.scores, grown.solver.alpha, grown.correction
    first, moments = grown.first, grown.ridge.moments
    return ChainStage(*layer, approved=approved, first=first, alphas=grown.alphas, moments=moments)
